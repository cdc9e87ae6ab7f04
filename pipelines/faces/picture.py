"""A picture that gives out small parts of itself, so that a large one is never converted or scaled whole."""

import math
from typing import Protocol, cast

import cv2
import numpy as np

from facemill.pipelines.faces.face import Floats, Image

_IDENTITY = np.eye(2, 3)


class Picture(Protocol):
    """Coordinates are pixels of the picture as displayed, with (0, 0) at the top left corner of the first pixel."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    def patch(self, box_xyxy: Floats, scale: float) -> tuple[Image, Floats]:
        """BGR pixels covering what lies inside the picture of a box, filtered down to about `scale`.

        Also returns the 2x3 matrix that takes the patch's coordinates to the picture's.
        """


class ArrayPicture:
    """A BGR array. `size` is the picture's true width and height, if the array was decoded smaller."""

    def __init__(self, image_bgr: Image, size: tuple[int, int] | None = None) -> None:
        self.image_bgr = image_bgr
        self.width: int = size[0] if size else image_bgr.shape[1]
        self.height: int = size[1] if size else image_bgr.shape[0]

    def patch(self, box_xyxy: Floats, scale: float) -> tuple[Image, Floats]:
        rows, columns = self.image_bgr.shape[:2]
        sx, sy = self.width / columns, self.height / rows
        x0, y0, x1, y1 = clip_box(box_xyxy / [sx, sy, sx, sy], columns, rows)
        size = reduced_size(x1 - x0, y1 - y0, scale * sx, scale * sy)
        matrix = [[sx * (x1 - x0) / size[0], 0, sx * x0], [0, sy * (y1 - y0) / size[1], sy * y0]]
        return shrink(self.image_bgr[y0:y1, x0:x1], size), np.array(matrix)


def clip_box(box_xyxy: Floats, width: int, height: int, step: int = 1) -> tuple[int, int, int, int]:
    """The pixels that cover a box, at least one, within a picture; the edges are multiples of `step`."""
    x0, y0, x1, y1 = (box_xyxy / step).tolist()
    columns, rows = width // step, height // step
    left, top = min(max(math.floor(x0), 0), columns - 1), min(max(math.floor(y0), 0), rows - 1)
    right, bottom = max(min(math.ceil(x1), columns), left + 1), max(min(math.ceil(y1), rows), top + 1)
    return left * step, top * step, right * step, bottom * step


def reduced_size(width: int, height: int, scale_x: float, scale_y: float) -> tuple[int, int]:
    """The size to filter a region down to. Slight reductions are left to the warp, to resample only once."""
    if min(scale_x, scale_y) > 0.7:
        return width, height
    return max(1, round(width * min(scale_x, 1))), max(1, round(height * min(scale_y, 1)))


def shrink(image: Image, size: tuple[int, int], finish: int = cv2.INTER_LINEAR) -> Image:
    """Resize by halving, which OpenCV does fastest, and `finish` with a filter for the factor that is left."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cast(
            Image, cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
        )
    if image.shape[1::-1] == size:
        return image
    return cast(Image, cv2.resize(image, size, interpolation=finish if image.shape[1] > size[0] else cv2.INTER_LINEAR))


def warp(picture: Picture, matrix: Floats, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> Image:
    """The BGR picture of `size` that the 2x3 similarity `matrix` maps `picture` onto, black beyond its edges."""
    (a, b, x), (c, d, y) = matrix.tolist()  # at this size, Python's floats are several times as fast as arrays
    scale = math.hypot(a, b)
    margin = 2 / min(scale, 1)
    xs, ys = zip(*source_corners(matrix, size), strict=True)
    box_xyxy = np.array([min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin])
    patch, placed = picture.patch(box_xyxy, scale)
    (p, q, left), (r, s, top) = placed.tolist()
    rows = [(u * p + v * r, u * q + v * s, u * left + v * top + shift) for u, v, shift in ((a, b, x), (c, d, y))]
    onto = np.array([(u, v, shift + (u + v - 1) / 2) for u, v, shift in rows])  # OpenCV counts from pixel centres
    if patch.shape[1::-1] == size and np.abs(onto - _IDENTITY).max() < 1e-6:
        return patch.copy()
    return cast(Image, cv2.warpAffine(patch, onto, size, flags=interpolation))


def source_corners(matrix: Floats, size: tuple[int, int]) -> list[tuple[float, float]]:
    """Where the four corners of a warp's output lie in its source."""
    (a, b, left), (c, d, top) = cv2.invertAffineTransform(matrix).tolist()
    return [(a * x + b * y + left, c * x + d * y + top) for x, y in ((0, 0), (size[0], 0), size, (0, size[1]))]
