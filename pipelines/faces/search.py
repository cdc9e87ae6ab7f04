"""Finding faces cheaply: a coarse look at the whole picture, then a close look at each face that is wanted."""

import numpy as np

from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import Face, Image, iou, strongest
from facemill.pipelines.faces.picture import Picture, warp

COARSE_FACE_PX = 19
"""How large the smallest face wanted is in the coarse look. YuNet finds 95% of faces at 18 px, and a third at 12."""
_COARSE_SIDE_PX = 224  # smaller looks save little, and miss hard faces
_MAX_FACE_PX = 220  # beyond this the detectors lose faces
_WINDOW_PX, _WINDOW_FACE_PX = 128, 80


def find_faces(detector: Detector, picture: Picture, min_face_px: float, min_confidence: float) -> list[Face]:
    """Faces from `min_face_px` up to those that fill the picture, roughly placed. Smaller ones may be among them."""
    shorter, scale = min(picture.width, picture.height), coarse_scale(picture, min_face_px)
    faces = detect_scaled(detector, picture, scale, min_confidence)
    if shorter * scale > _MAX_FACE_PX or not faces:
        faces = strongest(faces + find_close_ups(detector, picture, min_confidence))
    return faces


def find_close_ups(detector: Detector, picture: Picture, min_confidence: float) -> list[Face]:
    """Faces that take up much of the picture or overflow it, which are found only with a margin around them."""
    shorter, longer = sorted((picture.width, picture.height))
    faces = detect_scaled(detector, picture, min(64 / shorter, 256 / longer), min_confidence, margin_px=16)
    return [face for face in faces if face.size_px > shorter / 3]


def detect_scaled(
    detector: Detector, picture: Picture, scale: float, min_confidence: float, margin_px: int = 0
) -> list[Face]:
    image = scaled(picture, scale)
    back = np.array([picture.width / image.shape[1], picture.height / image.shape[0]])
    if margin_px:
        image = np.pad(image, ((margin_px, margin_px), (margin_px, margin_px), (0, 0)))
    return [face.moved(back, -margin_px * back) for face in detector.detect(image, min_confidence)]


def coarse_scale(picture: Picture, min_face_px: float) -> float:
    return min(1.0, max(COARSE_FACE_PX / min_face_px, _COARSE_SIDE_PX / max(picture.width, picture.height)))


def scaled(picture: Picture, scale: float) -> Image:
    """The whole picture, as BGR."""
    width, height = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return warp(picture, np.array([[width / picture.width, 0, 0], [0, height / picture.height, 0]]), (width, height))


def look_closely(detector: Detector, picture: Picture, face: Face, min_confidence: float) -> Face | None:
    """The face detected again in a window of its own, for exact landmarks. None if nothing is there after all."""
    scale = _WINDOW_FACE_PX / face.size_px
    x, y = corner = face.centre - _WINDOW_PX / 2 / scale
    window = warp(picture, np.array([[scale, 0, -x * scale], [0, scale, -y * scale]]), (_WINDOW_PX, _WINDOW_PX))
    found = [other.moved(1 / scale, corner) for other in detector.detect(window, min_confidence)]
    best = max(found, key=lambda other: iou(other.box_xyxy, face.box_xyxy), default=None)
    return best if best and iou(best.box_xyxy, face.box_xyxy) > 0.3 else None
