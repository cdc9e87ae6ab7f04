"""Cheap tests on small grey pictures of a head. All but the blend test are relative to the face's own contrast."""

from functools import cached_property
from typing import cast

import cv2
import numpy as np

from pipelines.faces.face import Face, Floats

Region = tuple[float, float, float, float]

_REGION_PER_FACE = 1.6
_FACE = np.s_[20:60, 20:60]
_CHANGED_LEVELS = 10


def region_around(face: Face, width: int, height: int) -> Region:
    """The square that a face's thumbs show. At the frame's edge it shrinks, so that the face stays in its middle."""
    x, y = face.centre.tolist()
    half = face.size_px * _REGION_PER_FACE / 2
    across, down = (max(min(half, at, side - at), half / 2) for at, side in ((x, width), (y, height)))
    return x - across, y - down, x + across, y + down


class Thumb:
    """A head and its surroundings."""

    SIDE_PX = 80

    def __init__(self, luma: Floats) -> None:
        self.luma = luma

    @cached_property
    def half(self) -> Floats:
        return cast(Floats, cv2.resize(self.luma, None, fx=0.5, fy=0.5))

    @cached_property
    def features(self) -> Floats:
        return band_pass(self.half)

    @cached_property
    def sharpness(self) -> float:
        face = self.luma[_FACE]
        return float(cv2.meanStdDev(cv2.Laplacian(face, cv2.CV_32F))[1][0, 0] / max(cv2.meanStdDev(face)[1][0, 0], 1))


def band_pass(grey: Floats) -> Floats:
    """Features, without the shading and the outline that all faces share."""
    return cast(Floats, grey - cv2.blur(grey, (7, 7)))


def likeness(before: Thumb, after: Thumb) -> float:
    """The correlation of two faces' features, at the shift that suits best."""
    return float(cv2.matchTemplate(after.features[3:37, 3:37], before.features[9:31, 9:31], cv2.TM_CCOEFF_NORMED).max())


def blend_features(before: Thumb, now: Thumb, after: Thumb) -> tuple[float, float, float]:
    change = after.half - before.half
    changed = np.abs(change) > _CHANGED_LEVELS
    count = np.count_nonzero(changed)
    if count < 0.1 * change.size:
        return count / change.size, 0, 0
    way = np.sort((now.half - before.half)[changed] / change[changed])
    return count / change.size, float(way[count // 2]), float(way[count * 3 // 4] - way[count // 4])


def is_blend(before: Thumb, now: Thumb, after: Thumb) -> bool:
    """Whether `now` lies inside a dissolve or a fade.

    There, every pixel that changes has come the same share of its way. Under movement each has come its own.
    """
    share, way, spread = blend_features(before, now, after)
    return share > 0.3 and 0.12 < way < 0.88 and spread < 0.2


def is_flash(before: Thumb, now: Thumb, after: Thumb) -> bool:
    return cv2.mean(now.half)[0] > 1.15 * max(cv2.mean(before.half)[0], cv2.mean(after.half)[0]) + 10


def motion(before: Floats, after: Floats) -> float:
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
