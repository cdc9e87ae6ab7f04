"""Shots: each sampled frame gets small copies of itself, and its neighbours in time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import starmap
from typing import NamedTuple

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import Image
from facemill.pipelines.faces.picture import ArrayPicture, shrink
from facemill.pipelines.faces.search import coarse_scale, scaled
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.heads import Head, Region
from facemill.pipelines.video.records import Scan

_CUT_SIZE = (96, 54)


@dataclass(eq=False)
class SampledFrame:
    time_s: float
    picture: Frame
    overview: ArrayPicture
    hsv: Image
    blank: bool
    cut: bool = True  # nothing may be tracked into this frame from the one before
    _heads: dict[Region, Head] = field(default_factory=dict)

    @classmethod
    def of(cls, time_s: float, picture: Frame) -> "SampledFrame":
        small = scaled(picture, coarse_scale(picture, math.inf))
        tiny = shrink(small, _CUT_SIZE)
        blank = bool(cv2.meanStdDev(tiny)[1].max() < thresholds.BLANK_CONTRAST)
        hsv = np.asarray(cv2.cvtColor(tiny, cv2.COLOR_BGR2HSV), np.uint8)
        return cls(time_s, picture, ArrayPicture(small, (picture.width, picture.height)), hsv, blank)

    def repeats(self, earlier: "SampledFrame") -> bool:
        """Whether it follows at once, and no patch the size of a small face has changed as by a newcomer."""
        change = int(cv2.blur(cv2.absdiff(self.hsv, earlier.hsv), (3, 3))[..., 2].max())
        return self.time_s - earlier.time_s < thresholds.UNCHANGED_FOR_S and change <= 3 * thresholds.CHANGED_LEVELS

    def head(self, region: Region) -> Head:
        if region not in self._heads:
            self._heads[region] = Head(self.picture.luma(np.array(region), Head.SIDE_PX))
        return self._heads[region]


class Neighbourhood(NamedTuple):
    """A frame, with those a little before and after it. At either end of a chunk, the frame stands in for them."""

    before: SampledFrame
    frame: SampledFrame
    after: SampledFrame

    @property
    def is_whole(self) -> bool:
        time_s = self.frame.time_s
        return min(time_s - self.before.time_s, self.after.time_s - time_s) >= thresholds.NEIGHBOUR_S


def content_score(before: SampledFrame, after: SampledFrame) -> float:
    """As PySceneDetect's content detector defines it: the mean change of hue, saturation and value."""
    return cv2.norm(before.hsv, after.hsv, cv2.NORM_L1) / after.hsv.size


def shots(decoded: Iterable[tuple[float, Frame]], cut_threshold: float, scan: Scan) -> Iterator[Neighbourhood]:
    """Marks the cuts, and leaves out flashes: frames after which the picture returns to what it was."""

    def is_cut(before: SampledFrame, after: SampledFrame, motion: float = 0) -> bool:
        resized = (before.picture.width, before.picture.height) != (after.picture.width, after.picture.height)
        needed = max(cut_threshold, thresholds.CUT_OVER_MOTION * motion)
        return resized or before.blank != after.blank or content_score(before, after) >= needed

    past: deque[SampledFrame] = deque()
    shot_from_s = -math.inf
    for frame, coming in _with_lookahead(SampledFrame.of(*each) for each in decoded):
        if past:
            # A quick pan changes every frame much, and a cut has to stand out from that.
            sides = [(past[-2], past[-1]), (frame, coming[0])] if len(past) > 1 and coming else []
            frame.cut = is_cut(past[-1], frame, min(starmap(content_score, sides), default=0))
            soon = (later for later in coming if later.time_s - frame.time_s <= thresholds.FLASH_S)
            if frame.cut and any(not is_cut(past[-1], later) for later in soon):
                scan.funnel.drop("frames", "a flash")
                continue
            # A fade or a wipe is several cuts in a row, and starts only one shot.
            if frame.cut and past[-1].time_s - shot_from_s >= thresholds.SHORTEST_SHOT_S:
                scan.cuts_s.append(frame.time_s)
            shot_from_s = frame.time_s if frame.cut or frame.blank else shot_from_s
        past.append(frame)
        while len(past) > 1 and frame.time_s - past[1].time_s >= thresholds.NEIGHBOUR_S:
            past.popleft()
        after = (later for later in coming if later.time_s - frame.time_s >= thresholds.NEIGHBOUR_S)
        yield Neighbourhood(past[0], frame, next(after, frame))


def _with_lookahead(frames: Iterable[SampledFrame]) -> Iterator[tuple[SampledFrame, deque[SampledFrame]]]:
    coming: deque[SampledFrame] = deque()
    for frame in frames:
        coming.append(frame)
        while coming[-1].time_s - coming[0].time_s >= thresholds.NEIGHBOUR_S:
            yield coming.popleft(), coming
    while coming:
        yield coming.popleft(), coming
