"""Cheap tests on small grey pictures of a head. All but the blend test are relative to the face's own contrast."""

import math
from functools import cached_property
from statistics import median
from typing import cast

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import Face, Floats, Image

Region = tuple[float, float, float, float]

_REGION_PER_FACE = 1.6
_FACE = np.s_[20:60, 20:60]
_MARGIN = 5
_GRID = np.array([[[x, y]] for x in np.linspace(22, 58, 6) for y in np.linspace(20, 60, 6)], np.float32)


def region_around(face: Face) -> Region:
    """The square that a face's `Head` shows."""
    (x, y), half = face.centre.tolist(), face.size_px * _REGION_PER_FACE / 2
    return x - half, y - half, x + half, y + half


class Head:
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
    def pattern(self) -> Floats:
        """The face's features as a unit vector."""
        face = self.features[14:36, 14:36].ravel()
        return face / (float(np.linalg.norm(face)) + 1e-6)

    @cached_property
    def detail(self) -> Floats:
        """The energy of fine detail, on a 5 by 5 grid."""
        fine = self.half - cv2.blur(self.half, (5, 5))
        return cast(Floats, cv2.blur(fine * fine, (9, 9))[4::8, 4::8] + 4)


def ncc(before: Head, after: Head) -> float:
    """Normalised cross-correlation by template matching. Each quadrant may shift by itself, as in a turn or a nod."""
    whole, x, y = _best_shift(before, after, (9, 9, 22), (0, 0), 6)
    if whole >= thresholds.SAME_HEAD_NCC:
        return whole
    return sum(_best_shift(before, after, (left, top, 16), (x, y), 3)[0] for left in (4, 20) for top in (4, 20)) / 4


def _best_shift(
    before: Head, after: Head, square: tuple[int, int, int], near: tuple[int, int], reach: int
) -> tuple[float, int, int]:
    """The best correlation of a square (left, top, side) of `before` in `after`, and the shift that gives it."""
    left, top, side = square[0] + _MARGIN, square[1] + _MARGIN, square[2]
    x, y = left + near[0] - reach, top + near[1] - reach
    area = after.features[y : y + side + 2 * reach, x : x + side + 2 * reach]
    scores = cv2.matchTemplate(area, before.features[top : top + side, left : left + side], cv2.TM_CCOEFF_NORMED)
    _, best, _, (across, down) = cv2.minMaxLoc(scores)
    return best, x + across - left, y + down - top


def is_blend(before: Head, now: Head, after: Head) -> bool:
    """Whether `now` lies inside a dissolve or a fade.

    There, every pixel that changes has come the same share of its way, and two pictures' details partly cancel.
    """
    change = after.half - before.half
    changed = np.abs(change) > thresholds.CHANGED_LEVELS
    if (count := np.count_nonzero(changed)) < thresholds.BLEND_CHANGED_SHARE * change.size:
        return False
    ways = np.sort((now.half - before.half)[changed] / change[changed])
    way, spread = min(max(ways[count // 2], 0), 1), ways[count * 3 // 4] - ways[count // 4]
    detail_left = np.sort(now.detail / ((1 - way) * before.detail + way * after.detail), axis=None)[12]
    if detail_left + np.dot(thresholds.BLEND_WEIGHTS, (abs(way - 0.5), spread)) >= thresholds.BLEND_SCORE:
        return False
    # A smooth glide passes that test too, but leaves the same face in the same light.
    return abs(cv2.mean(change)[0]) > thresholds.CHANGED_LEVELS or ncc(before, after) < thresholds.SAME_HEAD_NCC


def is_flash(before: Head, now: Head, after: Head) -> bool:
    return cv2.mean(now.half)[0] > thresholds.FLASH_GAIN * max(cv2.mean(before.half)[0], cv2.mean(after.half)[0]) + 10


def motion(before: Image, after: Image) -> float:
    """One minus the correlation of two heads' faces, once any shift, zoom, turn or shear is undone.

    It is NaN where most of the face has moved too little to explain that change, as under a caption or in a fade.
    """
    first, second = (cv2.GaussianBlur(luma.astype(np.float32), (0, 0), 1) for luma in (before, after))
    fixed, moving = _local_contrast(first), _local_contrast(second)
    x, y = cv2.minMaxLoc(cv2.matchTemplate(moving, fixed[_FACE], cv2.TM_CCOEFF_NORMED))[3]
    affine = np.array([[1.0, 0, x - _FACE[1].start], [0, 1, y - _FACE[0].start]])
    for levels in (1, 0):  # Lucas-Kanade flow on a grid, and the affine map that fits most of it
        flow = cv2.calcOpticalFlowPyrLK(
            fixed, _undo(moving, affine), _GRID, _GRID.copy(), winSize=(11, 11), maxLevel=levels
        )[0]
        if (step := cv2.estimateAffine2D(_GRID, flow, method=cv2.LMEDS)[0]) is None:
            return 1.0
        affine = affine @ np.vstack([step, [0, 0, 1]])
    bent_px = np.sort(np.linalg.norm(cv2.transform(_GRID, step) - flow, axis=2), None)[len(_GRID) // 3]
    change = 1 - float(cv2.matchTemplate(first[_FACE], _undo(second, affine)[_FACE], cv2.TM_CCOEFF_NORMED)[0, 0])
    overlaid = bent_px < thresholds.RIGID_PX and change > max(
        thresholds.CHANGE_PER_SQUARE_PX * bent_px**2, thresholds.NOISE_CHANGE
    )
    return math.nan if overlaid else change


def _local_contrast(luma: cv2.typing.MatLike) -> cv2.typing.MatLike:
    detail = cv2.subtract(luma, cv2.blur(luma, (9, 9)))
    contrast = cv2.blur(np.abs(detail), (13, 13)) + 1.5
    return cv2.convertScaleAbs(cv2.divide(detail, contrast), alpha=35, beta=128)


def _undo(image: cv2.typing.MatLike, affine: Floats) -> cv2.typing.MatLike:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, affine, image.shape[:2], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def liveliness(motions: list[float]) -> float:
    """The motion of a track, from that of some pairs of its frames. Two pairs that plainly move settle it."""
    if not motions:
        return math.inf
    measured = sorted(value for value in motions if not math.isnan(value))
    if 3 * len(measured) <= len(motions):
        return 0
    return max(median(measured), measured[-2] / thresholds.PLAIN_MOTION if len(measured) > 1 else 0)
