"""A decoded frame as a `Picture`. Only the parts asked for are scaled and converted, straight from its planes."""

from functools import cache
from typing import Any, cast

import av
import cv2
import numpy as np
import numpy.typing as npt

from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.picture import clip_box, reduced_size, shrink
from facemill.pipelines.video.colour import HDR, to_bgr, yuv_matrix
from facemill.pipelines.video.errors import BadVideoError
from facemill.pipelines.video.records import Display

_PLANAR = {
    f"yuv{j}{s}p{depth}" for s in (420, 422, 444) for j, depth in (("", ""), ("j", ""), ("", "10le"), ("", "12le"))
}
_FULL_RANGE = 2
_SMALLEST_PX = 8


def display_of(frame: av.VideoFrame, aspect: float) -> Display:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Display(aspect)
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    sign = {True: 1, False: -1}
    return Display(aspect, (sign[a >= 0], 0, 0, sign[d >= 0]) if abs(a) >= abs(b) else (0, sign[c > 0], sign[b > 0], 0))


@cache
def _geometry(display: Display, width: int, height: int, fields: int) -> tuple[int, int, Floats, Floats]:
    """The displayed size, and the matrices from a luma plane's coordinates to the display's and back."""
    shown = np.array([round(width * display.aspect), height])
    turn = np.reshape(display.turn, (2, 2))
    size = turn @ shown
    forward = np.c_[turn * [shown[0] / width, fields], np.maximum(-size, 0)]
    return abs(int(size[0])), abs(int(size[1])), forward, cast(Floats, cv2.invertAffineTransform(forward))


def _shrink_sparsely(image: Image, size: tuple[int, int]) -> Image:
    """Reading a whole frame is most of the cost, so each new pixel is made from sixteen, or for chroma from four."""
    steps = 2 if image.shape[1] > 5 * size[0] else 1
    return shrink(cast(Image, cv2.resize(image, (steps * size[0], steps * size[1]))), size)


class Frame:
    def __init__(self, frame: av.VideoFrame, display: Display) -> None:
        if min(frame.width, frame.height) < _SMALLEST_PX:
            raise BadVideoError(f"its frames are only {frame.width}x{frame.height} pixels")
        # An interlaced frame is two moments woven together; one field alone has no combing.
        fields = 2 if frame.interlaced_frame else 1
        self._transfer, self._turn = int(frame.color_trc), display.turn
        if frame.format.name not in _PLANAR:
            frame = frame.reformat(format="yuv444p", dst_color_range="JPEG", threads=1)
        name = frame.format.name
        self._bits = int(name[-4:-2]) if name.endswith("le") else 8
        full_range = frame.color_range == _FULL_RANGE or "j" in name
        self._matrix = yuv_matrix(int(frame.colorspace), min(frame.width, frame.height), full_range, self._bits)
        dtype = np.uint8 if self._bits == 8 else np.uint16
        self._planes: list[npt.NDArray[Any]] = [
            np.frombuffer(plane, dtype).reshape(plane.height, -1)[::fields, : plane.width]  # type: ignore[call-overload]
            for plane in frame.planes
        ]
        self.luma_plane = self._planes[0]
        self._chroma_step = 1 if "444" in name else 2, 2 if "420" in name else 1
        self.width, self.height, self._forward, self._back = _geometry(display, frame.width, frame.height, fields)

    def patch(self, box_xyxy: Floats, scale: float) -> tuple[Image, Floats]:
        x0, y0, x1, y1 = clip_box(self._in_plane(box_xyxy), self.luma_plane.shape[1], self.luma_plane.shape[0], step=2)
        stretch_x, stretch_y = np.abs(self._forward[:, :2]).sum(0).tolist()
        size = reduced_size(x1 - x0, y1 - y0, scale * stretch_x, scale * stretch_y)
        across, down = self._chroma_step
        chroma = (plane[y0 // down : y1 // down, x0 // across : x1 // across] for plane in self._planes[1:])
        luma = self.luma_plane[y0:y1, x0:x1]
        resize = _shrink_sparsely if scale < 1 / 4 and luma.shape == self.luma_plane.shape else shrink
        yuv = cv2.merge([resize(part, size) for part in (luma, *chroma)])
        placed = self._forward @ [[(x1 - x0) / size[0], 0, x0], [0, (y1 - y0) / size[1], y0], [0, 0, 1]]
        return to_bgr(cast(Image, yuv), self._matrix, self._transfer), placed

    def stored(self) -> tuple[list[npt.NDArray[Any]], Floats, Floats] | None:
        """If it is 8-bit 4:2:0 and not HDR: the planes, and the matrices from luma to display and from YUV to BGR."""
        plain = self._bits == 8 and self._chroma_step == (2, 2) and self._transfer not in HDR
        return (self._planes, self._forward, self._matrix) if plain else None

    def luma(self, box_xyxy: Floats, side_px: int) -> Image:
        """The brightness in a box, as a small square. The frame's edge is repeated beyond it."""
        left, top, right, bottom = map(round, (corners := self._in_plane(box_xyxy)).tolist())
        x0, y0, x1, y1 = clip_box(corners, *self.luma_plane.shape[::-1])
        outside = (min(max(px, 0), right - left) for px in (y0 - top, bottom - y1, x0 - left, right - x1))
        part = cv2.copyMakeBorder(self.luma_plane[y0:y1, x0:x1], *outside, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        square = shrink(part, (side_px, side_px), cv2.INTER_AREA)
        square = square if self._bits == 8 else (square >> (self._bits - 8)).astype(np.uint8)
        a, b, c, d = self._turn
        return cast(Image, np.ascontiguousarray(square[::d, ::a] if a else square.T[::c, ::b]))

    def _in_plane(self, box_xyxy: Floats) -> Floats:
        corners = box_xyxy.reshape(2, 2) @ self._back[:, :2].T + self._back[:, 2]
        corners.sort(axis=0)
        return corners.ravel()
