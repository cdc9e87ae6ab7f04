"""The crops of a face: ArcFace's alignment, and the three boxes of the infrared study."""

import cmath
import math
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from facemill.pipelines.faces.face import Face, Floats, Image, as_complex
from facemill.pipelines.faces.picture import Picture, source_corners, warp
from facemill.pipelines.faces.settings import CropName, CropSettings

TEMPLATE_PX = 112
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
WIDE_MARGIN = 1.15

_TEMPLATE_POINTS = [complex(x, y) for x, y in TEMPLATE + 0.5]  # the published ones count from a pixel's centre
_FROM_TEMPLATE = np.conj(np.subtract(_TEMPLATE_POINTS, np.mean(_TEMPLATE_POINTS)))


@dataclass(frozen=True, slots=True)
class Crop:
    name: CropName
    image_bgr: Image
    transform: Floats
    """The 2x3 matrix from the source's coordinates to the crop's."""
    padded_share: float
    """The share of the crop that is black because it lies outside the source, or beside a tight box."""


def alignment(landmarks: Floats, size_px: int = TEMPLATE_PX) -> Floats:
    """The least-squares similarity that takes five landmarks onto the template, scaled to `size_px`."""
    points = [complex(x, y) for x, y in landmarks.tolist()]
    target = [point * size_px / TEMPLATE_PX for point in _TEMPLATE_POINTS]
    centre = sum(points) / len(points)
    spread = sum(abs(point - centre) ** 2 for point in points)
    turn = sum((point - centre).conjugate() * to for point, to in zip(points, target, strict=True)) / max(spread, 1e-9)
    turn = turn or 1
    shift = sum(target) / len(target) - turn * centre
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def roll_of(landmarks: Floats) -> float:
    """The degrees clockwise by which a face is turned in its picture, which its alignment undoes."""
    return math.degrees(cmath.phase(as_complex(landmarks) @ _FROM_TEMPLATE))


def align(picture: Picture, face: Face, size_px: int = TEMPLATE_PX) -> Image:
    return warp(picture, alignment(face.landmarks, size_px), (size_px, size_px))


def make_crop(picture: Picture, face: Face, name: CropName, settings: CropSettings) -> Crop:
    """One square crop. No crop stretches the face: `tight` is padded with black to the square.

    The boxes are turned only by quarters, so that a face on its side or upside down comes out upright.
    """
    if name == "aligned":
        side, matrix = settings.aligned_px, alignment(face.landmarks, settings.aligned_px)
    else:
        side = settings.box_px
        scale = side / (face.size_px * (WIDE_MARGIN if name == "wide" else 1))
        turn = scale * np.linalg.matrix_power([[0, 1], [-1, 0]], round(roll_of(face.landmarks) / 90) % 4)
        matrix = np.c_[turn, side / 2 - turn @ face.centre]
    image = warp(picture, matrix, (side, side))
    shown = np.array([0, 0, picture.width, picture.height], float)
    if name == "tight":
        corner = (face.box_xyxy.reshape(2, 2) @ matrix[:, :2].T).min(axis=0) + matrix[:, 2]
        left, top = np.rint(corner).astype(int).clip(0, side // 2)
        image[:top] = image[side - top :] = image[:, :left] = image[:, side - left :] = 0
        shown = face.box_xyxy.clip(0, np.tile(shown[2:], 2))
    return Crop(name, image, matrix, _share_outside(source_corners(matrix, (side, side)), shown))


def encode_jpeg(image_bgr: Image, quality: int) -> bytes:
    return cv2.imencode(".jpg", image_bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def decode_jpeg(data: bytes) -> Image:
    """A stored sample's picture, as BGR."""
    return cast(Image, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))


def _share_outside(corners: list[tuple[float, float]], box_xyxy: Floats) -> float:
    x0, y0, x1, y1 = box_xyxy.tolist()
    if all(x0 <= x <= x1 and y0 <= y <= y1 for x, y in corners):
        return 0.0
    grown = np.add(box_xyxy, [-0.01, -0.01, 0.01, 0.01])  # OpenCV mishandles edges that lie on each other
    box = grown[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    inside, _ = cv2.intersectConvexConvex(np.array(corners, np.float32), box.astype(np.float32))
    return min(max(1 - inside / math.dist(corners[0], corners[1]) ** 2, 0.0), 1.0)
