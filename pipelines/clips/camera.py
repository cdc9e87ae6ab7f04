"""The square that follows a face, and the picture that it shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import cast

import cv2
import numpy as np

from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.picture import clip_box, shrink, warp
from facemill.pipelines.video.colour import BT601, yuv_matrix
from facemill.pipelines.video.frames import Frame
from facemill.storage.tracklet import Trajectory
from facemill.storage.tracks import interpolated

_GRID_S = 0.04
_CENTRE_SIGMA_S, _SIZE_SIGMA_S = 0.3, 1.0
_QUARTER_TURNS = np.array([[[1, 0], [0, 1]], [[0, 1], [-1, 0]], [[-1, 0], [0, -1]], [[0, -1], [1, 0]]])


class CropPath:
    """The track's centre and size under Gaussian filters in time, so that the detector's jitter does not show."""

    def __init__(self, trajectory: Trajectory, size_px: int, margin: float) -> None:
        self._start_s = float(trajectory[0, 0])
        boxes = interpolated(trajectory[:, :5], np.arange(self._start_s, trajectory[-1, 0] + _GRID_S, _GRID_S))[:, 1:]
        centres = _smooth((boxes[:, :2] + boxes[:, 2:]) / 2, _CENTRE_SIGMA_S)
        sides = _smooth((boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True), _SIZE_SIGMA_S) * (1 + 2 * margin)
        # As in stills, a face that lies on its side comes out upright.
        turn = _QUARTER_TURNS[round(roll_of(trajectory[:, 5:].mean(axis=0).reshape(5, 2)) / 90) % 4]
        linear = turn * (size_px / sides)[:, :, None]
        self._matrices = np.concatenate([linear, size_px / 2 - linear @ centres[:, :, None]], axis=2)

    def at(self, time_s: float) -> Floats:
        """The 2x3 matrix from the video's pixels to the clip's."""
        index, share = divmod(min(max((time_s - self._start_s) / _GRID_S, 0), len(self._matrices) - 1), 1)
        pair = self._matrices[int(index) : int(index) + 2]
        return cast(Floats, pair[0] + share * (pair[-1] - pair[0]))


def _smooth(rows: Floats, sigma_s: float) -> Floats:
    return cast(
        Floats, cv2.GaussianBlur(rows, (1, 0), sigmaX=1, sigmaY=sigma_s / _GRID_S, borderType=cv2.BORDER_REPLICATE)
    )


@dataclass(slots=True, eq=False)
class CropFrame:
    time_s: float
    matrix: Floats
    yuv: Image
    """The three planes of 4:2:0, one under the other."""
    after_damage: bool = False


def crop_yuv(picture: Frame, matrix: Floats, side_px: int) -> Image:
    """The square that `matrix` maps a frame onto, in BT.601, and black beyond the frame's edges."""
    if not (stored := picture.stored()):
        return to_yuv(warp(picture, matrix, (side_px, side_px)))
    planes, to_display, to_bgr = stored
    (p, q, left), (r, s, top) = to_display.tolist()  # at this size, Python's floats are several times as fast as arrays
    onto = [(u * p + v * r, u * q + v * s, u * left + v * top + shift) for u, v, shift in matrix.tolist()]
    black, of_luma, of_chroma = _to_bt601(to_bgr.tobytes())
    luma, halved = _warp_plane(planes[0], onto, side_px, black), [(u, v, shift / 2) for u, v, shift in onto]
    chroma = [_warp_plane(plane, halved, side_px // 2, 128) for plane in planes[1:]]
    if of_luma is not None:
        shift, *chroma = (cv2.addWeighted(chroma[0], u, chroma[1], v, offset) for u, v, offset in of_chroma)
        doubled = cv2.merge([shift, shift]).reshape(-1, side_px).repeat(2, axis=0)
        luma = cv2.addWeighted(luma, of_luma[0], doubled, 1, of_luma[1])
    return cast(Image, np.concatenate([luma, *chroma], axis=None).reshape(-1, side_px))


def to_yuv(image_bgr: Image) -> Image:
    return cast(Image, cv2.cvtColor(image_bgr, cv2.COLOR_BGR2YUV_I420))


@cache
def _to_bt601(to_bgr: bytes) -> tuple[int, tuple[float, float] | None, list[list[float]]]:
    """For one colour encoding: its black, luma's gain and offset if it is not BT.601 already, and chroma's matrix.

    That matrix gives what chroma adds to luma, around 128, and then the new U and V.
    """
    own, wanted = np.frombuffer(to_bgr).reshape(3, 4), yuv_matrix(BT601, 0, False, 8)
    change = np.linalg.solve(wanted[:, :3], own - np.c_[np.zeros((3, 3)), wanted[:, 3]])
    black = round(-(own[0, 3] + 128 * own[0, 1:3].sum()) / own[0, 0])
    of_chroma, neutral = change[:, 1:].copy(), 128 * change[0, 1:3].sum()
    of_chroma[0, 2] = 128 - neutral
    of_luma = None if np.allclose(own, wanted) else (change[0, 0], change[0, 3] + neutral - 128)
    return black, of_luma, of_chroma.tolist()


def _warp_plane(plane: Image, matrix: Sequence[Sequence[float]], side_px: int, border: int) -> cv2.typing.MatLike:
    """The matrix turns only by quarters. A large reduction is filtered first, as in stills."""
    (a, b, left), (c, d, top) = matrix
    (scale_x, shift_x), (scale_y, shift_y) = ((a, left), (d, top)) if a else ((c, top), (b, left))
    if min(abs(scale_x), abs(scale_y)) < 0.5:
        xs, ys = (
            sorted([-shift / scale, (side_px - shift) / scale])
            for scale, shift in ((scale_x, shift_x), (scale_y, shift_y))
        )
        box_xyxy = np.array([xs[0] - 8, ys[0] - 8, xs[1] + 8, ys[1] + 8])
        x0, y0, x1, y1 = clip_box(box_xyxy, plane.shape[1], plane.shape[0], step=2)
        across, down = (2 ** max(int(-math.log2(abs(scale))), 0) for scale in (scale_x, scale_y))
        size = max((x1 - x0) // across, 1), max((y1 - y0) // down, 1)
        plane, x, y = shrink(plane[y0:y1, x0:x1], size), (x1 - x0) / size[0], (y1 - y0) / size[1]
        a, b, c, d, left, top = a * x, b * y, c * x, d * y, left + a * x0 + b * y0, top + c * x0 + d * y0
    onto = np.array([[a, b, left + (a + b - 1) / 2], [c, d, top + (c + d - 1) / 2]])  # OpenCV counts from pixel centres
    return cv2.warpAffine(plane, onto, (side_px, side_px), borderValue=[border])


def moved(points: Floats, matrices: Floats) -> Floats:
    """Each row of x and y pairs under its own 2x3 matrix."""
    pairs = points.reshape(len(points), -1, 2) @ matrices[:, :, :2].transpose(0, 2, 1) + matrices[:, None, :, 2]
    return cast(Floats, pairs.reshape(points.shape))


def moved_boxes(boxes_xyxy: Floats, matrices: Floats) -> Floats:
    return np.sort(moved(boxes_xyxy, matrices).reshape(-1, 2, 2), axis=1).reshape(-1, 4)


def only_face(yuv: Image, box_xyxy: Floats) -> Image:
    """The picture, black outside a box."""
    side = yuv.shape[1]
    x0, y0, x1, y1 = (box_xyxy / 2).round().clip(0).astype(int).tolist()
    shown = np.full_like(yuv, 128)
    shown[:side] = 16
    luma = np.s_[2 * y0 : min(2 * y1, side), 2 * x0 : 2 * x1]
    shown[luma] = yuv[luma]
    chroma = (2, side // 2, side // 2)
    shown[side:].reshape(chroma)[:, y0:y1, x0:x1] = yuv[side:].reshape(chroma)[:, y0:y1, x0:x1]
    return shown
