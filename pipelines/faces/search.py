"""Coarse-to-fine detection: a small copy of the whole picture, then an upright window on each face that is wanted."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import SAME_BOX, Face, Image, iou, nms
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.faces.quality import estimate_pose

COARSE_FACE_PX = 19
"""How large the smallest face wanted is in the small copy. YuNet finds 95% of faces at 18 px, and a third at 12."""
_COARSE_SIDE_PX = 224  # smaller copies save little, and miss hard faces
_MAX_FACE_PX = 220  # beyond this the detectors lose faces
_WINDOW_PX, _WINDOW_SHARE, _ROLL_PASSES = 128, 0.72, 6
_WEAKEST = 0.3


def find_faces(detector: Detector, picture: Picture, min_face_px: float, min_confidence: float) -> list[Face]:
    """Faces from `min_face_px` up to those that fill the picture, roughly placed. Smaller ones may be among them."""
    shorter, scale = min(picture.width, picture.height), coarse_scale(picture, min_face_px)
    faces = detect_scaled(detector, picture, scale, min_confidence)
    if shorter * scale > _MAX_FACE_PX or not faces:
        faces = nms(faces + find_close_ups(detector, picture, min_confidence))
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


@dataclass(frozen=True)
class AnyWayUp:
    """A detector that also tries the other three quarter turns of a picture in which no face is surely upright."""

    detector: Detector

    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        upright = self.detector.detect(image_bgr, min_confidence)
        best = max((face.confidence for face in upright), default=0)
        if best >= thresholds.SURELY_UPRIGHT:
            return upright
        height, width = image_bgr.shape[:2]
        needed = max(thresholds.TURNED_CONFIDENCE, min_confidence, best + thresholds.TURNED_MARGIN)
        turned = [
            face.turned(90 * quarters, 0j).moved(1, np.array(corner))
            for quarters, corner in ((1, (width, 0)), (2, (width, height)), (3, (0, height)))
            for face in self.detector.detect(np.ascontiguousarray(np.rot90(image_bgr, quarters)), needed)
        ]
        return nms(upright + turned)


def refine(
    detector: Detector, picture: Picture, rough: Face, min_confidence: float, within_deg: float = thresholds.LEVEL_DEG
) -> Face | None:
    """A face with exact landmarks, whichever way up it lies. None if nothing is there after all."""
    found: list[Face] = []
    roll_deg = roll_of(rough.landmarks)
    start_deg = roll_deg + min(max((roll_deg + 45) % 90 - 45, -10), 10)  # it is at least twice as far from level
    for quarters in range(4):
        angle_deg = start_deg + 90 * quarters
        least = thresholds.WORTH_LEVELLING if quarters else _WEAKEST
        if face := level(detector, picture, rough, angle_deg, within_deg, least):
            found.append(face)
            # Upside down, a profile scores far less than a full face does.
            in_profile = abs(estimate_pose(face.landmarks).yaw_deg) > 55 and abs(roll_of(face.landmarks)) < 45
            if face.confidence >= (thresholds.TURNED_CONFIDENCE if in_profile else thresholds.SURELY_UPRIGHT):
                return face if face.confidence >= min_confidence else None
    upright = [face for face in found if abs(roll_of(face.landmarks)) < 60]
    needed = max([thresholds.TURNED_CONFIDENCE, *(face.confidence + thresholds.TURNED_MARGIN for face in upright)])
    likely = [face for face in found if face.confidence >= needed] or upright
    return max((f for f in likely if f.confidence >= min_confidence), key=lambda f: f.confidence, default=None)


def level(
    detector: Detector, picture: Picture, face: Face, angle_deg: float, within_deg: float, least: float = _WEAKEST
) -> Face | None:
    """Turn the window from `angle_deg` until the face in it is level. None if its confidence starts below `least`.

    The gain falls after each overshoot (Kesten's rule), so it also settles with landmarks that follow all of the roll.
    It falls for the last step too, which is mostly noise.
    """
    gain, last_deg, levelled, axis_deg = thresholds.ROLL_GAIN, 0.0, None, 90 * round(angle_deg / 90)
    for _ in range(_ROLL_PASSES):
        if not (seen := redetect(detector, picture, levelled or face, angle_deg, _WEAKEST if levelled else least)):
            break
        pose = estimate_pose(seen.landmarks)
        yaw = math.radians(pose.yaw_deg)
        left_deg = (pose.roll_deg - angle_deg + 180) % 360 - 180 - thresholds.THREE_QUARTER_LEAN_DEG * math.sin(2 * yaw)
        left_deg -= thresholds.PROFILE_PULL * math.sin(yaw) ** 6 * (angle_deg - axis_deg)
        gain = max(gain / 2, 1) if left_deg * last_deg < 0 or abs(left_deg) < within_deg else gain
        angle_deg, last_deg = angle_deg + gain * left_deg, left_deg
        turned = seen.turned(angle_deg - pose.roll_deg, complex(*seen.landmarks.mean(axis=0)))
        levelled = Face(seen.box_xyxy, turned.landmarks, seen.confidence)
        if abs(left_deg) < within_deg:
            break
    return levelled


def redetect(
    detector: Detector, picture: Picture, face: Face, angle_deg: float, min_confidence: float, side_px: int = _WINDOW_PX
) -> Face | None:
    """One pass of the detector over a window on a face, turned by `angle_deg`."""
    x, y = centre = face.centre
    scale, middle = _WINDOW_SHARE * side_px / face.size_px, side_px * (0.5 + 0.5j)
    turn = cmath.rect(scale, -math.radians(angle_deg))
    shift = middle - turn * complex(x, y)
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    found = detector.detect(warp(picture, matrix, (side_px, side_px)), min_confidence)
    if not (seen := min(found, key=lambda other: abs(complex(*other.centre) - middle), default=None)):
        return None
    placed = seen.turned(angle_deg, middle).moved(1 / scale, centre - side_px / 2 / scale)
    return placed if iou(placed.box_xyxy, face.box_xyxy) > SAME_BOX else None
