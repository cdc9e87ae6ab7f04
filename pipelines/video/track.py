"""Track: faces are followed through a shot by the overlap of their boxes, as in the paper."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import Face, Image, iou
from facemill.pipelines.video.heads import is_blend, is_flash, ncc, region_around
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame
from facemill.storage.funnel import Funnel


class TrackPoint(NamedTuple):
    time_s: float
    face: Face
    head: Image
    ncc: float  # with the head at the point before
    blended: bool


class Track:
    def __init__(self, face: Face, frame: SampledFrame) -> None:
        self.points: list[TrackPoint] = []
        self._anchor, self._head = face, frame.head(region_around(face))

    def overlap(self, face: Face) -> float:
        return iou(self.points[-1].face.box_xyxy, face.box_xyxy)

    def accepts(self, face: Face, frame: SampledFrame, settings: VideoSettings) -> bool:
        """A quick head moves further between sampled frames than in one frame, so half will do if the pixels match."""
        if (overlap := self.overlap(face)) > settings.min_overlap:
            return True
        near = settings.checks_faces and overlap > settings.min_overlap / 2
        return near and ncc(self._head, frame.head(region_around(face))) >= thresholds.STEADY_NCC

    def extend(self, face: Face, around: Neighbourhood, settings: VideoSettings) -> str | None:
        """Returns the reason why this frame of the face may not be a sample, if there is one."""
        # The head's region stays put while the face is about where it was, so that the detector's jitter is not motion.
        anchor = self._anchor if iou(self._anchor.box_xyxy, face.box_xyxy) >= thresholds.REGION_OVERLAP else face
        region = region_around(anchor)
        before, now, after = (frame.head(region) for frame in around)
        if settings.checks_faces and is_flash(before, now, after):
            return "in a flash"
        blended = settings.checks_faces and is_blend(before, now, after)
        self.points.append(TrackPoint(around.frame.time_s, face, now.luma, ncc(self._head, now), blended))
        self._anchor, self._head = anchor, now
        return "in a dissolve or a fade" if blended else None


TrackStep = tuple[Neighbourhood, list[Track], list[Track]]
"""A frame, the tracks whose newest point is in it and is fit to be a sample, and the tracks that have ended."""


def track(
    detections: Iterable[tuple[Neighbourhood, list[Face]]], settings: VideoSettings, funnel: Funnel
) -> Iterator[TrackStep]:
    active: list[Track] = []
    around = None
    for around, faces in detections:
        frame, seen, extended = around.frame, list[Track](), list[Track]()
        lost = [] if frame.cut else [t for t in active if settings.bridges(t.points[-1].time_s, frame.time_s)]
        for face in faces:
            each = max(lost, key=partial(Track.overlap, face=face), default=None)
            each = each if each and each.accepts(face, frame, settings) else Track(face, frame)
            lost = [other for other in lost if other is not each]
            if reason := each.extend(face, around, settings):
                funnel.drop("detections", reason)
            extended += [] if reason else [each]
            seen += [each] if each.points else []
        # Left open, a lost track could take turns with a new one at what may be the same face.
        arrivals = [each.points[0].face for each in seen if each not in active]
        seen += [each for each in lost if all(each.overlap(face) <= settings.min_overlap / 4 for face in arrivals)]
        yield around, extended, [each for each in active if each not in seen]
        active = seen
    if around:
        yield around, [], active
