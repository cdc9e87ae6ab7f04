"""A finished track becomes segments: it is split on each ID switch, and measured for signs of life."""

import math
from bisect import bisect_left, bisect_right
from functools import partial
from itertools import pairwise, takewhile

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.video.heads import motion
from facemill.pipelines.video.identify import described, margin, quality_of
from facemill.pipelines.video.records import SelectedFrame, TrackSegment
from facemill.pipelines.video.select import Selection
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.track import Track, TrackPoint
from facemill.storage.funnel import Funnel

_MOTION_PAIRS = 7


def segments_of(
    track: Track, selection: Selection, settings: VideoSettings, threshold: float, funnel: Funnel
) -> list[TrackSegment]:
    points = track.points
    blends = [point.time_s for point in points if point.blended]
    frames = [f for f in selection.frames if all(abs(f.time_s - at_s) >= thresholds.BLEND_REACH_S for at_s in blends)]
    borders: list[int] = []
    if settings.checks_faces and threshold:
        borders, frames = _id_switches(points, frames, threshold)
    elif settings.checks_faces:
        borders = [index for index, point in enumerate(points) if point.blended or point.ncc < thresholds.STEADY_NCC]
    funnel.drop("frames", "near a dissolve or a change of person", number=len(selection.frames) - len(frames))
    segments = []
    for start, end in pairwise([0, *borders, len(points)]):
        if clear := [point for point in points[start:end] if not point.blended]:
            own = [frame for frame in frames if clear[0].time_s <= frame.time_s <= clear[-1].time_s]
            rows = np.array([[p.time_s, *p.face.box_xyxy.tolist(), *p.face.landmarks.ravel().tolist()] for p in clear])
            measured = own and settings.min_motion and settings.checks_faces
            motions = _motions(points[start:end], settings.min_motion) if measured else []
            segments.append(TrackSegment(rows, own, motions, selection.rejection))
    return segments


def _id_switches(
    points: list[TrackPoint], frames: list[SelectedFrame], threshold: float
) -> tuple[list[int], list[SelectedFrame]]:
    """The points at which another person begins, and the frames less those that may be a blend of two people."""
    times = [point.time_s for point in points]
    borders, unsafe, run = [], [], frames[:1]
    for before, frame in pairwise(frames):
        between = range(bisect_right(times, before.time_s), bisect_left(times, frame.time_s) + 1)
        border = min(between, key=lambda index: -1 if points[index].blended else points[index].ncc)
        abrupt = points[border].blended or points[border].ncc < thresholds.JUMP_NCC
        needed = thresholds.AFTER_JUMP_MARGIN if abrupt else thresholds.UNBROKEN_MARGIN
        # A head that turns away has no identity to compare.
        can_tell = abrupt or min(quality_of(described(run)), quality_of(frame.descriptor)) >= thresholds.COMPARABLE
        if can_tell and margin(described(run), frame.descriptor, threshold) < needed:
            borders.append(border)
            unsafe += [] if abrupt else [before, frame]
            run = []
        run.append(frame)
    return borders, [frame for frame in frames if frame not in unsafe]


def _motions(points: list[TrackPoint], min_motion: float) -> list[float]:
    """How much the face changes over a second or two, at a few places, or until it is plainly alive."""
    levels = [math.log(cv2.mean(point.head)[0] + 8) for point in points]

    def spans_no_fade(start: int, end: int) -> bool:  # a fade changes a photograph too
        near = points[end].time_s - points[start].time_s <= thresholds.MOTION_LAG_S
        return near and not points[end].blended and abs(levels[end] - levels[start]) <= thresholds.FADE_GAIN

    every = range(len(points))
    changing = [at for at in every[:-1] if points[at + 1].ncc < thresholds.FROZEN_NCC]  # a freeze-frame is passed over
    starts = changing if 2 < len(changing) < len(every) / 2 else every
    pairs = [(at, max(takewhile(partial(spans_no_fade, at), every[at:]), default=at)) for at in starts]
    longest = max(end - start for start, end in pairs)
    pairs = [(start, end) for start, end in pairs if end - start >= 0.6 * longest > 0]
    motions: list[float] = []
    for index in np.unique(np.linspace(0, len(pairs) - 1, min(len(pairs), _MOTION_PAIRS)).astype(int)):
        motions.append(motion(*(points[at].head for at in pairs[index])))
        if sum(value >= thresholds.SETTLED_MOTION * min_motion for value in motions) > 1:
            break
    return motions
