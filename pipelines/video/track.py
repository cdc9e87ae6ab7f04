"""Track: faces are followed through a shot by the overlap of their boxes, as in the paper."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import Face, Image, iou
from facemill.pipelines.video.heads import Head, Region, is_blend, is_flash, ncc, region_around
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame
from facemill.storage.funnel import Funnel


@dataclass(frozen=True, slots=True)
class TrackPoint:
    time_s: float
    face: Face
    head: Image
    ncc: float
    """With the head at the point before."""
    blended: bool


@dataclass(eq=False)
class Track:
    shot: int
    points: list[TrackPoint] = field(default_factory=list)
    head: Head | None = None
    _anchor: tuple[Face, Region] | None = None

    def region_for(self, face: Face) -> tuple[Face, Region]:
        """The region stays put while the face is about where it was, so that the detector's jitter is not motion."""
        if self._anchor and iou(self._anchor[0].box_xyxy, face.box_xyxy) >= thresholds.REGION_OVERLAP:
            return self._anchor
        return face, region_around(face)

    def ncc(self, face: Face, frame: SampledFrame) -> float:
        return ncc(self.head, frame.head(self.region_for(face)[1])) if self.head else 1.0

    def extend(self, face: Face, around: Neighbourhood, *, checked: bool) -> str | None:
        """Returns the reason why this frame of the face may not be a sample, if there is one."""
        frame = around.frame
        anchor = self.region_for(face)
        heads = around.before.head(anchor[1]), frame.head(anchor[1]), around.after.head(anchor[1])
        if checked and is_flash(*heads):
            return "in a flash"
        blended = checked and is_blend(*heads)
        self.points.append(TrackPoint(frame.time_s, face, heads[1].luma, self.ncc(face, frame), blended))
        self._anchor, self.head = anchor, heads[1]
        return "in a dissolve or a fade" if blended else None


TrackStep = tuple[Neighbourhood, list[Track], list[Track]]
"""A frame, the tracks whose newest point is in it and is fit to be a sample, and the tracks that have ended."""


def track(
    detections: Iterable[tuple[Neighbourhood, list[Face]]], settings: VideoSettings, funnel: Funnel
) -> Iterator[TrackStep]:
    active: list[Track] = []
    around = None
    for around, faces in detections:
        frame, before = around.frame, active
        active = [] if frame.cut else [t for t in active if settings.bridges(t.points[-1].time_s, frame.time_s)]
        matches = _match(active, faces, frame, settings)
        arrivals = [face for index, face in enumerate(faces) if index not in matches.values()]
        # Left open, a lost track could take turns with a new one at what may be the same face.
        near = settings.min_overlap / 4
        active = [t for t in active if t in matches or all(_overlap(t, face) <= near for face in arrivals)]
        ended, extended = [t for t in before if t not in active], []
        pairs = [(t, faces[index]) for t, index in matches.items()] + [(Track(frame.shot), face) for face in arrivals]
        for each, face in pairs:
            if reason := each.extend(face, around, checked=settings.labels != "paper"):
                funnel.drop("detections", reason)
            else:
                extended.append(each)
        active += [each for each, _ in pairs[len(matches) :] if each.points]
        yield around, extended, ended
    if around:
        yield around, [], active


def _match(tracks: list[Track], faces: list[Face], frame: SampledFrame, settings: VideoSettings) -> dict[Track, int]:
    """Greedy, the greatest overlap first.

    A quick head moves further between two sampled frames than in one frame, so half will do if the pixels match.
    """
    pairs = [(_overlap(each, face), each, index) for each in tracks for index, face in enumerate(faces)]
    matches: dict[Track, int] = {}
    for overlap, each, index in sorted(pairs, key=lambda pair: -pair[0]):
        if overlap <= settings.min_overlap / 2:
            break
        if each not in matches and index not in matches.values():
            by_pixels = overlap <= settings.min_overlap
            if not by_pixels or (settings.labels != "paper" and each.ncc(faces[index], frame) >= thresholds.STEADY_NCC):
                matches[each] = index
    return matches


def _overlap(track: Track, face: Face) -> float:
    return iou(track.points[-1].face.box_xyxy, face.box_xyxy)
