"""Shot boundaries to the frame. The build saw a few frames a second, so each clip's are found as it is decoded.

Every test reads thumbnails of the clip's own crop, so a cut in one pane of a split screen counts for that pane alone.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.clips.camera import CropFrame
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.faces.picture import shrink
from facemill.pipelines.video.heads import Head, is_blend
from facemill.storage.tracklet import Trajectory

_THUMBNAIL = (28, 28)
_SAME_TIME_S = 1e-4
_NEIGHBOURS = 4
"""Steps on each side that a step is compared with."""
_CUT_CHANGE, _CUT_OVER_MOTION = 0.35, 3
"""A cut takes this much from the correlation of two frames' detail, and this many times what motion does nearby."""
_JUMP_LEVELS, _JUMP_OVER_MOTION = 3, 2.5
"""Beyond the track's end, a mean change this large, and this many times the recent ones, is enough to stop at."""
_SAME_FACE = 0.5
"""Frames beyond the track's end must correlate this well with its last."""
_SEARCHED_S = 1.2
"""How far inside a track the start of a dissolve is sought."""
_SLOWEST_DISSOLVE_S = 8
_UNSURE_S, _LEAD_IN_S = 0.3, 0.2
"""Given up where a track ends with no cut in sight, and before a wipe or a flash: each began before it showed."""


def window_of(trajectory: Trajectory) -> tuple[float, float]:
    """The times within which a track's shot boundaries are sought: three sampled frames beyond each end."""
    gaps = np.diff(trajectory[:, 0])
    reach_s = float(np.clip(3 * np.median(gaps) if len(gaps) else 0, 0.6, 2))
    return float(trajectory[0, 0]) - reach_s, float(trajectory[-1, 0]) + reach_s


class Judged:
    """A frame, with what the tests need of it."""

    def __init__(self, frame: CropFrame, before: "Judged | None") -> None:
        self.frame, self.time_s = frame, frame.time_s
        self.luma = frame.yuv[: frame.yuv.shape[1]]
        self.grey = shrink(self.luma, _THUMBNAIL, cv2.INTER_AREA).astype(np.float32)
        detail = (self.grey - cv2.blur(self.grey, (7, 7))).ravel()
        self.detail = detail / np.sqrt(detail @ detail + len(detail))
        self.change = float(cv2.norm(self.detail, before.detail, cv2.NORM_L2SQR)) / 2 if before else 0
        """From the frame before: one minus the correlation of their detail, which a change of light leaves alone."""
        self.starts_shot = False


class Trimmer:
    """Takes the frames of a track's window in order, and gives out those of its shot once that is sure.

    `opens_video` and `closes_video` say that the window reaches the video's own start or end.
    """

    def __init__(self, start_s: float, end_s: float, *, opens_video: bool, closes_video: bool) -> None:
        self._start_s, self._end_s, self._opens, self._closes = start_s, end_s, opens_video, closes_video
        self._held: list[Judged] = []
        self._changes: list[float] = []
        self._last: Judged | None = None
        self._started = False

    def add(self, frame: CropFrame) -> list[Judged]:
        self._last = Judged(frame, self._last)
        self._held.append(self._last)
        self._changes.append(self._last.change)
        if (judged := len(self._held) - 1 - _NEIGHBOURS) < 0:
            return []
        self._mark_cut(judged)
        if not self._started and self._held[judged].time_s > min(self._start_s + _SEARCHED_S, self._end_s):
            judged -= self._trim_start(judged + 1)
        sure = (
            sum(each.time_s < self._end_s - _SEARCHED_S for each in self._held[: max(judged, 0)])
            if self._started
            else 0
        )
        given, self._held = self._held[:sure], self._held[sure:]
        return given

    def finish(self) -> tuple[list[Judged], float | None]:
        """The last frames, and the time of the first that is left out, if there is one."""
        for index in range(max(len(self._held) - _NEIGHBOURS, 0), len(self._held)):
            self._mark_cut(index)
        if not self._started:
            self._trim_start(len(self._held))
        held = self._held
        cuts = [each.starts_shot for each in held[1:]]
        kept = _kept(held, [each.time_s - self._end_s for each in held], cuts, self._closes)
        return held[:kept], held[kept].time_s if kept < len(held) else None

    def _mark_cut(self, index: int) -> None:
        """The third largest step nearby stands for motion, as an insert of a frame or two makes two cuts."""
        each, at = self._held[index], len(self._changes) - len(self._held) + index
        each.starts_shot = each.frame.after_damage
        if each.change > _CUT_CHANGE:
            nearby = sorted([0, 0, 0, *self._changes[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]])
            each.starts_shot |= each.change > _CUT_OVER_MOTION * nearby[-3]

    def _trim_start(self, among: int) -> int:
        """The start is the end with time reversed. Returns how many frames went."""
        frames = [each for each in reversed(self._held[:among]) if each.time_s <= self._end_s + _SAME_TIME_S]
        cuts = [each.starts_shot for each in frames[:-1]]
        dropped = len(frames) - _kept(frames, [self._start_s - each.time_s for each in frames], cuts, self._opens)
        self._held, self._started = self._held[dropped:], True
        return dropped


def _kept(frames: Sequence[Judged], beyond_s: Sequence[float], cuts: Sequence[bool], ends_video: bool) -> int:
    """How many of these frames, which run from inside a track to beyond its end, are of its shot.

    `cuts` tells for each step from one to the next whether it is a cut.
    """
    if not (tracked := sum(at_s <= _SAME_TIME_S for at_s in beyond_s)):
        return 0
    cut = next((count for count in range(tracked, len(frames)) if cuts[count - 1]), None)
    greys = np.array([each.grey for each in frames])
    steps, greys = np.abs(np.diff(greys, axis=0)).mean(axis=(1, 2)), greys[:cut]
    kept = next((count for count in range(tracked, len(greys)) if _is_jump(steps, count - 1)), len(greys))
    if any(frames[tracked - 1].detail @ each.detail < _SAME_FACE for each in frames[tracked:kept]):
        sure_s = -_UNSURE_S  # the face has gone, or is covered, before the shot ends
    elif kept == len(frames):
        sure_s = np.inf if ends_video else -_UNSURE_S
    else:  # a cut is one step, and a wipe or a flash goes on
        gradual = steps[kept : kept + 1].sum() > steps[kept - 1] / _JUMP_OVER_MOTION
        sure_s = beyond_s[kept] - _LEAD_IN_S if gradual else np.inf
    kept = sum(at_s <= sure_s + _SAME_TIME_S for at_s in beyond_s[:kept])
    inner = max((count for count in range(1, tracked) if cuts[count - 1]), default=0)
    if _holds_blend(frames[inner:cut]):
        dissolving = _dissolving(greys[inner:], beyond_s[inner : len(greys)])
        while kept - inner > 1 and dissolving[max(kept - inner - 3, 0) : kept - inner - 1].any():
            kept -= 1
    return kept


def _is_jump(steps: Floats, index: int) -> bool:
    recent = steps[max(index - 2 * _NEIGHBOURS, 0) : index].max(initial=0)
    return bool(steps[index] > max(_JUMP_LEVELS, _JUMP_OVER_MOTION * recent))


def _holds_blend(frames: Sequence[Judged]) -> bool:
    """The build's test for a dissolve or a fade, which motion does not pass, on every third frame or so."""
    times_s = np.abs([each.time_s - frames[0].time_s for each in frames])
    spaced = np.unique(np.searchsorted(times_s, np.arange(0, times_s[-1], thresholds.NEIGHBOUR_S / 3)))
    heads = [Head(shrink(frames[index].luma, (Head.SIDE_PX, Head.SIDE_PX))) for index in spaced]
    return any(map(is_blend, heads, heads[3:], heads[6:]))


def _dissolving(greys: Floats, times_s: Sequence[float]) -> Floats:
    """For each step, whether most of the pixels that change from first to last have come some more of their way."""
    change = greys[-1] - greys[0]
    changed = np.abs(change) > thresholds.CHANGED_LEVELS
    if changed.mean() < thresholds.BLEND_CHANGED_SHARE:
        return np.zeros(len(greys) - 1)
    shares = np.median(np.diff(greys, axis=0)[:, changed] / change[changed], axis=1)
    return cast(Floats, shares > [(later - at_s) / _SLOWEST_DISSOLVE_S for at_s, later in pairwise(times_s)])
