"""A face followed from look to look."""

from dataclasses import dataclass, field

from facemill.pipelines.faces.embedder import Embedder
from facemill.pipelines.faces.face import Face, Floats, Image, iou
from facemill.pipelines.video.looks import Look
from facemill.pipelines.video.pixels import JUMP, Region, Thumb, region_around
from facemill.storage.sample import Sample

_REGION_HOLDS = 0.75


@dataclass(frozen=True, slots=True)
class Sighting:
    time_s: float
    face: Face
    luma: Image
    """Its thumb."""
    likeness: float
    """To the sighting before."""
    blended: bool

    def in_doubt(self, below: float) -> bool:
        return self.blended or self.likeness < below


@dataclass(slots=True)
class Pick:
    """A frame chosen from a track."""

    sighting: int
    time_s: float
    aligned_bgr: Image
    samples: list[Sample]
    _vector: Floats | None = None

    def vector(self, embedder: Embedder) -> Floats:
        if self._vector is None:
            self._vector = embedder.embed(self.aligned_bgr)
        return self._vector


@dataclass(eq=False)
class Track:
    shot: int
    sightings: list[Sighting] = field(default_factory=list)
    picks: list[Pick] = field(default_factory=list)
    landings: set[float] = field(default_factory=set)
    """The times at which it was taken up again after a skip. Closer samples make up for what was passed over."""
    expected: tuple[float, Face] | None = None
    """When and where a look ahead found this face."""
    stayed: int = 0
    """Looks in a row at which the pixels alone placed it."""
    thumb: Thumb | None = None
    region: Region = (0, 0, 0, 0)
    _region_face: Face | None = None
    candidates: list[tuple[float, int, Look]] = field(default_factory=list)
    """The merit, sighting and look of the best frames in the window that is open."""
    picked_thumb: Thumb | None = None
    window_start_s: float = 0

    @property
    def last(self) -> Sighting:
        return self.sightings[-1]

    def box_at(self, look: Look) -> Floats:
        """Where to expect the face."""
        return (self.expected[1] if self.expected and self.expected[0] == look.time_s else self.last.face).box_xyxy

    def smooth_sightings(self, most: int) -> list[Sighting]:
        """The latest sightings, newest first, as far back as the picture changed smoothly."""
        recent = self.sightings[: -most - 1 : -1]
        return recent[: next((n + 1 for n, s in enumerate(recent) if s.in_doubt(JUMP)), most)]

    def jumps_at(self, sighting: Sighting) -> bool:
        """A skip is no jump: the face after it was checked."""
        return sighting.in_doubt(JUMP) and sighting.time_s not in self.landings

    def picks_since_jump(self) -> int:
        since_s = next(filter(self.jumps_at, reversed(self.sightings)), self.sightings[0]).time_s
        return sum(pick.time_s >= since_s for pick in self.picks)

    def region_for(self, face: Face, look: Look) -> Region:
        """The region stays put while the face is about where it was, so that the detector's jitter is not motion."""
        if self._region_face and iou(self._region_face.box_xyxy, face.box_xyxy) >= _REGION_HOLDS:
            return self.region
        return region_around(face, look.frame.width, look.frame.height)

    def add(self, look: Look, face: Face, region: Region, alike: float, blended: bool) -> None:
        if region != self.region:
            self.region, self._region_face = region, face
        self.thumb = look.thumb(region)
        self.stayed = self.stayed + 1 if self.sightings and face is self.last.face else 0
        if not self.sightings:
            self.window_start_s = look.time_s
        self.sightings.append(Sighting(look.time_s, face, self.thumb.luma.copy(), alike, blended))
