"""Coarse-to-fine detection: a small copy of the whole picture, then an upright window on each face that is wanted."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import SAME_BOX, Face, Image, iou, nms
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.faces.quality import estimate_pose

COARSE_FACE_PX = 19
"""How large the smallest face wanted is in the small copy. YuNet finds 95% of faces at 18 px, and a third at 12."""
_COARSE_SIDE_PX = 224  # smaller copies save little, and miss hard faces
_MAX_FACE_PX = 220  # beyond this the detectors lose faces
_WINDOW_PX, _WINDOW_FACE_PX = 128, 92

# YuNet's landmarks follow only a third of a head's roll, and lean by themselves in a three-quarter view.
_ROLL_GAIN, _ROLL_PASSES, _LEVEL_DEG, _THREE_QUARTER_LEAN_DEG = 2.5, 5, 0.5, 2.3
_PROFILE_PULL = 0.3
# It scores a clear face 0.93 upright, up to 0.90 upside down, and about 0.5 on its side.
_SURELY_UPRIGHT, _TURNED_CONFIDENCE, _WORTH_LEVELLING, _TURNED_MARGIN = 0.91, 0.85, 0.8, 0.02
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
        if best >= _SURELY_UPRIGHT:
            return upright
        height, width = image_bgr.shape[:2]
        needed = max(_TURNED_CONFIDENCE, min_confidence, best + _TURNED_MARGIN)
        turned = [
            face.turned(90 * quarters, 0j).moved(1, np.array(corner))
            for quarters, corner in ((1, (width, 0)), (2, (width, height)), (3, (0, height)))
            for face in self.detector.detect(np.ascontiguousarray(np.rot90(image_bgr, quarters)), needed)
        ]
        return nms(upright + turned)


def refine(
    detector: Detector, picture: Picture, rough: Face, min_confidence: float, passes: int = _ROLL_PASSES
) -> Face | None:
    """A face with exact landmarks, whichever way up it lies. None if nothing is there after all."""
    found: list[Face] = []
    for quarters in range(4):
        face = redetect(detector, picture, rough, roll_of(rough.landmarks) + 90 * quarters)
        if face and (not quarters or face.confidence >= _WORTH_LEVELLING):
            found.append(face := level(detector, picture, face, passes))
            # Upside down, a profile scores under 0.85, so one that does better is upright too.
            in_profile = abs(estimate_pose(face.landmarks).yaw_deg) > 55 and abs(roll_of(face.landmarks)) < 45
            if face.confidence >= (_TURNED_CONFIDENCE if in_profile else _SURELY_UPRIGHT):
                return face if face.confidence >= min_confidence else None
    upright = [face for face in found if abs(roll_of(face.landmarks)) < 60]
    needed = max([_TURNED_CONFIDENCE, *(face.confidence + _TURNED_MARGIN for face in upright)])
    likely = [face for face in found if face.confidence >= needed] or upright
    return max((f for f in likely if f.confidence >= min_confidence), key=lambda f: f.confidence, default=None)


def level(detector: Detector, picture: Picture, face: Face, passes: int) -> Face:
    """Turn the window until the face in it is level. The gain falls after each overshoot (Kesten's rule).

    So it also settles with a detector whose landmarks follow all of the roll.
    """
    gain, last_deg = _ROLL_GAIN, 0.0
    for _ in range(passes):
        angle_deg = roll_of(face.landmarks)
        if not (found := _detect_in_window(detector, picture, face, angle_deg)):
            break
        face, left_deg = found
        gain = max(gain / 2, 1) if left_deg * last_deg < 0 else gain
        face, last_deg = _with_roll(face, angle_deg + gain * left_deg), left_deg
        if abs(left_deg) < _LEVEL_DEG:
            break
    return face


def redetect(detector: Detector, picture: Picture, face: Face, angle_deg: float) -> Face | None:
    """One pass of the detector over a window on a face whose roll is about `angle_deg`."""
    found = _detect_in_window(detector, picture, face, angle_deg)
    return found and _with_roll(found[0], angle_deg + 2 * found[1])


def _detect_in_window(detector: Detector, picture: Picture, face: Face, angle_deg: float) -> tuple[Face, float] | None:
    """The face, in the picture's coordinates, and the roll that it has left in the turned window."""
    scale, centre, middle = _WINDOW_FACE_PX / face.size_px, complex(*face.centre), _WINDOW_PX * (0.5 + 0.5j)
    turn = cmath.rect(scale, -math.radians(angle_deg))
    shift = middle - turn * centre
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    found = detector.detect(warp(picture, matrix, (_WINDOW_PX, _WINDOW_PX)), _WEAKEST)
    if not (seen := min(found, key=lambda other: abs(complex(*other.centre) - middle), default=None)):
        return None
    placed = seen.turned(angle_deg, middle).moved(1 / scale, face.centre - _WINDOW_PX / 2 / scale)
    if iou(placed.box_xyxy, face.box_xyxy) <= SAME_BOX:
        return None
    pose = estimate_pose(seen.landmarks)
    yaw = math.radians(pose.yaw_deg)
    # A profile's landmarks say little about its roll, so it is also drawn towards the picture's axes.
    pull_deg = _PROFILE_PULL * math.sin(yaw) ** 6 * ((angle_deg + 45) % 90 - 45)
    return placed, pose.roll_deg - _THREE_QUARTER_LEAN_DEG * math.sin(2 * yaw) - pull_deg


def _with_roll(face: Face, roll_deg: float) -> Face:
    pivot = complex(*face.landmarks.sum(axis=0)) / len(face.landmarks)
    return Face(face.box_xyxy, face.turned(roll_deg - roll_of(face.landmarks), pivot).landmarks, face.confidence)
