"""A face followed from look to look, and the frames chosen from it."""

from dataclasses import dataclass, field

import cv2

from pipelines.faces.crops import TEMPLATE_PX, align
from pipelines.faces.detectors import Detector
from pipelines.faces.embedder import Embedder
from pipelines.faces.face import Face, Floats, Image, iou
from pipelines.faces.samples import face_samples, measure_face
from pipelines.faces.search import look_closely
from pipelines.video.looks import Look
from pipelines.video.pixels import JUMP, Region, Thumb, region_around
from pipelines.video.recipe import Recipe
from storage.funnel import Funnel
from storage.sample import Sample

_REGION_HOLDS = 0.75
_TRIES = 2
_CLOSER_FOR_S = 2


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
    _candidates: list[tuple[float, int, Look]] = field(default_factory=list)
    _picked_thumb: Thumb | None = None
    _window_start_s: float = 0

    @property
    def last(self) -> Sighting:
        return self.sightings[-1]

    def box_at(self, look: Look) -> Floats:
        """Where to expect the face."""
        return (self.expected[1] if self.expected and self.expected[0] == look.time_s else self.last.face).box_xyxy

    def since_jump(self, most: int) -> list[Sighting]:
        """The latest sightings, newest first, as far back as the picture changed smoothly."""
        recent = self.sightings[: -most - 1 : -1]
        return recent[: next((n + 1 for n, s in enumerate(recent) if s.blended or s.likeness < JUMP), most)]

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
            self._window_start_s = look.time_s
        self.sightings.append(Sighting(look.time_s, face, self.thumb.luma.copy(), alike, blended))


class Sampler:
    """Takes the best frame from each window of a track: sharp, clearly a face, and unlike the one taken before."""

    def __init__(self, recipe: Recipe, detector: Detector, funnel: Funnel) -> None:
        self._settings, self._crops, self._detector, self._funnel = recipe.video, recipe.crops, detector, funnel

    def offer(self, track: Track, look: Look, *, checked: bool) -> None:
        """Consider the track's newest sighting. One not `checked` for blending is taken only for want of any other."""
        after_skip = any(0 <= look.time_s - time_s < _CLOSER_FOR_S for time_s in track.landings)
        every_s = self._settings.sample_every_s / (2 if after_skip else 1)
        if (elapsed_s := look.time_s - track._window_start_s + 1e-3) >= every_s:
            self.close_window(track)
            track._window_start_s = track._window_start_s + every_s if elapsed_s < 1.5 * every_s else look.time_s
        if track.picks and (not checked or look.time_s - track.picks[-1].time_s < 0.35 * every_s):
            return
        thumb = look.thumb(track.region)
        picked = track._picked_thumb
        novelty = cv2.norm(thumb.features, picked.features, cv2.NORM_L2 | cv2.NORM_RELATIVE) if picked else 0
        merit = thumb.sharpness * track.last.face.confidence * (1 + 0.3 * min(novelty, 1)) * (1 if checked else 0.1)
        ranked = sorted([*track._candidates, (merit, len(track.sightings) - 1, look)], key=lambda c: -c[0])
        track._candidates = ranked[:_TRIES]

    def close_window(self, track: Track) -> None:
        candidates, track._candidates = track._candidates, []
        fault = None
        for _, index, look in candidates:
            if (fault := self._take(track, index, look)) is None:
                track._picked_thumb = look.thumb(track.region)
                return
        if fault:
            self._funnel.drop("frames", *fault)

    def _take(self, track: Track, index: int, look: Look) -> tuple[str, str] | None:
        """Add the pick, or return the reason and the setting that bar it."""
        settings, frame = self._settings, look.frame
        face = look_closely(self._detector, frame, track.sightings[index].face, settings.min_confidence)
        if face is None:
            return "not a face on a closer look", "video.min_confidence"
        if face.size_px < settings.min_face_px:
            return "too small", "video.min_face_px"
        size = [frame.width, frame.height]
        if 1 - iou(face.box_xyxy, face.box_xyxy.clip(0, size * 2)) > settings.max_outside:
            return "mostly outside the frame", "video.max_outside"
        crop, quality = measure_face(frame, face, self._crops)
        if quality.sharpness < settings.min_sharpness:
            return "blurred", "video.min_sharpness"
        aligned = crop.image_bgr if self._crops.aligned_px == TEMPLATE_PX else align(frame, face)
        track.picks.append(Pick(index, look.time_s, aligned, face_samples(frame, face, self._crops, (crop, quality))))
        return None
