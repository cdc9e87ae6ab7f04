"""Cheap tests on small grey pictures of a head. All but the blend test are relative to the face's own contrast."""

from functools import cached_property
from statistics import median
from typing import cast

import cv2
import numpy as np

from facemill.pipelines.faces.face import Face, Floats, Image

Region = tuple[float, float, float, float]

STEADY = 0.58
"""Likeness from one look to the next below which the face may have been replaced."""
JUMP = 0.45
"""Likeness below which it has changed abruptly."""
PLAIN_MOTION = 3
"""This many times the least `motion` of a live face, seen twice, settles that it is one."""

_REGION_PER_FACE = 1.6
_FACE = np.s_[20:60, 20:60]
_CHANGED_LEVELS = 10
_MARGIN = 5
_PLAINLY_ALIKE, _STAYED = 0.8, 0.6


def region_around(face: Face, width: int, height: int) -> Region:
    """The square that a face's thumbs show. At the frame's edge it shrinks, so that the face stays in its middle."""
    x, y = face.centre.tolist()
    half = face.size_px * _REGION_PER_FACE / 2
    across, down = (max(min(half, at, side - at), half / 2) for at, side in ((x, width), (y, height)))
    return x - across, y - down, x + across, y + down


class Thumb:
    """A head and its surroundings."""

    SIDE_PX = 80

    def __init__(self, luma: Image) -> None:
        self.luma = luma

    @cached_property
    def half(self) -> Floats:
        return cast(Floats, cv2.resize(self.luma.astype(np.float32), None, fx=0.5, fy=0.5))

    @cached_property
    def features(self) -> Floats:
        """Without the shading that all faces share, and with a margin for shifts."""
        features = self.half - cv2.blur(self.half, (7, 7))
        return cast(Floats, cv2.copyMakeBorder(features, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_REPLICATE))

    @cached_property
    def detail(self) -> Floats:
        """The energy of fine detail, on a 5 by 5 grid."""
        fine = self.half - cv2.blur(self.half, (5, 5))
        return cast(Floats, cv2.blur(fine * fine, (9, 9))[4::8, 4::8] + 4)

    @cached_property
    def sharpness(self) -> float:
        face = self.luma[_FACE]
        return float(cv2.meanStdDev(cv2.Laplacian(face, cv2.CV_32F))[1][0, 0] / max(cv2.meanStdDev(face)[1][0, 0], 1))


def likeness(before: Thumb, after: Thumb) -> float:
    """The correlation of two heads' features. Each quarter may shift a little by itself, as in a turn or a nod."""
    whole, x, y = _best_shift(before, after, (9, 9, 22), (0, 0), 6)
    if whole >= _PLAINLY_ALIKE:
        return whole
    return sum(_best_shift(before, after, (left, top, 16), (x, y), 3)[0] for left in (4, 20) for top in (4, 20)) / 4


def has_stayed(before: Thumb, after: Thumb) -> bool:
    """Whether a head is within a tenth of its size of where it was, and much the same."""
    return _best_shift(before, after, (9, 9, 22), (0, 0), 2)[0] >= _STAYED


def _best_shift(
    before: Thumb, after: Thumb, square: tuple[int, int, int], near: tuple[int, int], reach: int
) -> tuple[float, int, int]:
    """The best correlation of a square (left, top, side) of `before` in `after`, and the shift that gives it."""
    left, top, side = square[0] + _MARGIN, square[1] + _MARGIN, square[2]
    x, y = left + near[0] - reach, top + near[1] - reach
    area = after.features[y : y + side + 2 * reach, x : x + side + 2 * reach]
    scores = cv2.matchTemplate(area, before.features[top : top + side, left : left + side], cv2.TM_CCOEFF_NORMED)
    _, best, _, (across, down) = cv2.minMaxLoc(scores)
    return best, x + across - left, y + down - top


def is_blend(before: Thumb, now: Thumb, after: Thumb) -> bool:
    """Whether `now` lies inside a dissolve or a fade.

    There, every pixel that changes has come the same share of its way, and two pictures' details partly cancel.
    The weights separate real footage from dissolves made of it, and flag one real look in 200.
    """
    change = after.half - before.half
    changed = np.abs(change) > _CHANGED_LEVELS
    if (count := np.count_nonzero(changed)) < 0.4 * change.size:
        return False
    ways = np.sort((now.half - before.half)[changed] / change[changed])
    way, spread = min(max(ways[count // 2], 0), 1), ways[count * 3 // 4] - ways[count // 4]
    detail_left = np.sort(now.detail / ((1 - way) * before.detail + way * after.detail), axis=None)[12]
    if detail_left + 0.95 * abs(way - 0.5) + 0.35 * spread >= 1.13:
        return False
    # A smooth glide passes that test too, but leaves the same face in the same light.
    return abs(cv2.mean(change)[0]) > _CHANGED_LEVELS or likeness(before, after) < _PLAINLY_ALIKE


def is_flash(before: Thumb, now: Thumb, after: Thumb) -> bool:
    return cv2.mean(now.half)[0] > 1.15 * max(cv2.mean(before.half)[0], cv2.mean(after.half)[0]) + 10


def motion(before: Image, after: Image) -> float:
    """One minus the correlation of two thumbs' faces, once any shift, zoom, turn or shear is undone."""
    first, second = (cv2.GaussianBlur(luma.astype(np.float32), (0, 0), 1) for luma in (before, after))
    face = first[_FACE]
    x, y = cv2.minMaxLoc(cv2.matchTemplate(second, face, cv2.TM_CCOEFF_NORMED))[3]
    start = np.array([[1, 0, x], [0, 1, y]], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-5)
    try:
        correlation, _ = cv2.findTransformECC(face, second, start, cv2.MOTION_AFFINE, stop, np.empty(0, np.uint8), 1)
    except cv2.error:  # it found no way to register them
        return 1.0
    return 1 - correlation


def is_still(motions: list[float], least: float) -> bool:
    return bool(motions) and median(motions) < least and sum(value >= PLAIN_MOTION * least for value in motions) < 2
