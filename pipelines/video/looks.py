"""Looks: frames with a small overview, their shot, and a view of their neighbours in time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from scenedetect import ContentDetector, FrameTimecode

from facemill.pipelines.faces.face import Image
from facemill.pipelines.faces.picture import ArrayPicture, shrink
from facemill.pipelines.faces.search import coarse_scale, scaled
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.pixels import Region, Thumb

NEIGHBOUR_S = 0.35
"""How far before and after a look its blend test reaches, at least."""
_FLASH_S = 0.45
_SHOT_SIZE = (96, 54)
_BLANK_CONTRAST = 4
_SHORTEST_SHOT_S = 0.3


@dataclass(eq=False)
class Look:
    time_s: float
    frame: Frame
    overview: ArrayPicture
    tiny: Image
    blank: bool
    shot: int = 0
    cut: bool = False
    """Nothing may be tracked into this look from the one before."""
    _thumbs: dict[Region, Thumb] = field(default_factory=dict)

    @classmethod
    def at(cls, time_s: float, frame: Frame) -> "Look":
        small = scaled(frame.glimpse(scale := coarse_scale(frame, math.inf)), scale)
        tiny = shrink(small, _SHOT_SIZE)
        blank = bool(cv2.meanStdDev(tiny)[1].max() < _BLANK_CONTRAST)
        return cls(time_s, frame, ArrayPicture(small, (frame.width, frame.height)), tiny, blank)

    def thumb(self, region: Region) -> Thumb:
        if region not in self._thumbs:
            self._thumbs[region] = Thumb(self.frame.luma(np.array(region), Thumb.SIDE_PX))
        return self._thumbs[region]


class Cuts:
    """PySceneDetect's content detector, asked about any two looks."""

    def __init__(self, threshold: float) -> None:
        self._detector = ContentDetector(threshold=threshold, min_scene_len=0)
        self._last: Look | None = None
        self._time = FrameTimecode(0, 25.0)

    def between(self, before: Look, after: Look) -> bool:
        if before is not self._last:
            self._detector.process_frame(self._time, before.tiny)
        self._last = after
        resized = (before.frame.width, before.frame.height) != (after.frame.width, after.frame.height)
        return bool(self._detector.process_frame(self._time, after.tiny)) or resized or before.blank != after.blank


@dataclass(frozen=True)
class Moment:
    """A look, with the looks a little before and after it. At either end of a part, the look stands in for them."""

    before: Look
    look: Look
    after: Look

    @property
    def has_neighbours(self) -> bool:
        return min(self.look.time_s - self.before.time_s, self.after.time_s - self.look.time_s) >= NEIGHBOUR_S


class Shots:
    """Numbers the shots of a stream of looks, and leaves out flashes."""

    def __init__(self, cuts: Cuts) -> None:
        self._cuts = cuts
        self.flashes = 0
        self._past: deque[Look] = deque()
        self._lasted_s = _SHORTEST_SHOT_S

    def moments(self, looks: Iterable[Look]) -> Iterator[Moment]:
        coming: deque[Look] = deque()
        for look in looks:
            coming.append(look)
            while coming[-1].time_s - coming[0].time_s >= NEIGHBOUR_S:
                yield from self._advance(coming)
        while coming:
            yield from self._advance(coming)

    def _advance(self, coming: deque[Look]) -> Iterator[Moment]:
        look, past = coming.popleft(), self._past
        if past:
            previous = past[-1]
            look.shot, look.cut = previous.shot, self._cuts.between(previous, look)
            soon = (later for later in coming if later.time_s - look.time_s <= _FLASH_S)
            if look.cut and any(not self._cuts.between(previous, later) for later in soon):
                self.flashes += 1
                return
            # A fade or a wipe is several cuts in a row, and starts only one shot.
            if look.cut and self._lasted_s >= _SHORTEST_SHOT_S:
                look.shot += 1
            self._lasted_s = 0 if look.cut or look.blank else self._lasted_s + look.time_s - previous.time_s
        past.append(look)
        while len(past) > 1 and look.time_s - past[1].time_s >= NEIGHBOUR_S:
            past.popleft()
        yield Moment(past[0], look, next((x for x in coming if x.time_s - look.time_s >= NEIGHBOUR_S), look))
