"""Coarse-to-fine detection: a small copy of the whole picture, then an upright window on each face that is wanted."""

import cmath
import math
from dataclasses import dataclass

import cv2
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
_EXACT_WINDOW_PX, _QUICK_WINDOW_PX = (96, 82), (64, 46)  # a window's side, and that of the face in it
_ROLL_PASSES, _ZOOM_OUT = 5, 0.7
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
            face.transformed(1j**quarters, corner)
            for quarters, corner in ((1, width), (2, complex(width, height)), (3, height * 1j))
            for face in self.detector.detect(np.ascontiguousarray(np.rot90(image_bgr, quarters)), needed)
        ]
        return nms(upright + turned)


def refine(detector: Detector, picture: Picture, rough: Face, min_confidence: float) -> Face | None:
    """A face with exact landmarks, whichever way up it lies. None if nothing is there after all."""
    found: list[Face] = []
    roll_deg = roll_of(rough.landmarks)
    start_deg = roll_deg + min(max((roll_deg + 45) % 90 - 45, -10), 10)  # it is at least twice as far from level
    for quarters in range(4):
        least = thresholds.WORTH_LEVELLING if quarters else _WEAKEST
        if face := level(detector, picture, rough, start_deg + 90 * quarters, least):
            found.append(face)
            # Upside down, a profile scores far less than a full face does.
            if face.confidence >= thresholds.SURELY_UPRIGHT or (
                face.confidence >= thresholds.TURNED_CONFIDENCE and _is_upright_profile(face)
            ):
                return face if face.confidence >= min_confidence else None
    upright = [face for face in found if abs(roll_of(face.landmarks)) < 60]
    needed = max([thresholds.TURNED_CONFIDENCE, *(face.confidence + thresholds.TURNED_MARGIN for face in upright)])
    likely = [face for face in found if face.confidence >= needed] or upright
    return max((f for f in likely if f.confidence >= min_confidence), key=lambda f: f.confidence, default=None)


def level(detector: Detector, picture: Picture, face: Face, angle_deg: float, least: float = _WEAKEST) -> Face | None:
    """Turn the window from `angle_deg` until the face in it is level. None if its confidence starts below `least`.

    Each pass gives the roll by a Newton step, and counts for less the longer that step is. An overshoot shows
    landmarks that follow more of the roll than YuNet's, and the secant then gives the slope.
    """
    axis_deg, seen = 90 * round(angle_deg / 90), None
    weights = measured = last_deg = last_left_deg = 0.0
    for _ in range(_ROLL_PASSES):
        if not (again := redetect(detector, picture, seen or face, angle_deg, _WEAKEST if seen else least)):
            break
        if seen and again.confidence < seen.confidence - thresholds.TURNED_MARGIN:  # it was more upright before
            angle_deg = last_deg
            break
        seen, pose = again, estimate_pose(again.landmarks)
        yaw = math.radians(pose.yaw_deg)
        pull = float(np.interp(abs(pose.yaw_deg), *thresholds.PROFILE_PULL))
        left_deg = (pose.roll_deg - angle_deg + 180) % 360 - 180 - thresholds.THREE_QUARTER_LEAN_DEG * math.sin(2 * yaw)
        left_deg -= pull * (angle_deg - axis_deg)
        if left_deg * last_left_deg < 0:
            measured = min((last_left_deg - left_deg) / (angle_deg - last_deg), 1)
        frontal, profile = thresholds.ROLL_FOLLOWED
        step_deg = left_deg / max(frontal + (profile - frontal) * math.sin(yaw) ** 2 + pull, measured)
        weights += (weight := 1 / (thresholds.LEVEL_DEG**2 + step_deg**2))
        last_deg, last_left_deg = angle_deg, left_deg
        angle_deg += step_deg * weight / weights
        if abs(step_deg) < thresholds.LEVEL_DEG:
            break
    return seen and seen.with_landmarks_turned(angle_deg - pose.roll_deg)


def redetect(
    detector: Detector,
    picture: Picture,
    face: Face,
    angle_deg: float,
    min_confidence: float,
    exact: bool = True,
    zoom: float = 1,
) -> Face | None:
    """One pass of the detector over a window on a face, turned by `angle_deg`.

    An `exact` window is larger, and lies beside its mirror image. The mean of the two is steadier, and has no bias.
    A face that is larger than its box, as in a tight crop, merges with that image, and is tried again smaller.
    """
    side_px, face_px = _EXACT_WINDOW_PX if exact else _QUICK_WINDOW_PX
    turn, middle = cmath.rect(zoom * face_px / face.size_px, -math.radians(angle_deg)), side_px * (0.5 + 0.5j)
    shift = middle - turn * complex(*face.centre)
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    window = warp(picture, matrix, (side_px, side_px))
    found = detector.detect(np.hstack([window, cv2.flip(window, 1)]) if exact else window, min_confidence)
    halves: dict[bool, Face] = {}
    for seen in found:
        mirrored = exact and bool(seen.centre[0] > side_px)
        placed = (seen.mirrored(side_px) if mirrored else seen).transformed(1 / turn, -shift / turn)
        if iou(placed.box_xyxy, face.box_xyxy) > SAME_BOX:
            if exact and zoom == 1 and seen.box_xyxy[0] < side_px < seen.box_xyxy[2]:
                return redetect(detector, picture, face, angle_deg, min_confidence, zoom=_ZOOM_OUT)
            halves.setdefault(mirrored, placed)
    return Face.mean(*halves.values()) if len(halves) > 1 else next(iter(halves.values()), None)


def _is_upright_profile(face: Face) -> bool:
    pose = estimate_pose(face.landmarks)
    return abs(pose.yaw_deg) > 55 and abs(pose.roll_deg) < 45
