"""Measures of a face picture. None depends on how light the skin is, except `exposure`, which nothing filters on."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.crops import TEMPLATE, TEMPLATE_PX, alignment
from facemill.pipelines.faces.face import Floats, Image

NON_FACE = 0.5
INNER_FACE = np.s_[36:104, 26:86]
"""Brows to chin and cheek to cheek in an aligned crop: no hair and no background."""

# The template with a depth for each point, towards the camera, in its own pixels: a generic head.
_HEAD = np.c_[TEMPLATE, [0, 0, 19, 3, 3]]
_FROM_HEAD = np.linalg.pinv(_HEAD - _HEAD.mean(0))


@dataclass(frozen=True, slots=True)
class Quality:
    sharpness: float
    """Fine detail relative to the face's own contrast."""
    exposure: float
    """Mean brightness of the face, 0 to 1."""
    dynamic_range: float
    """From the face's 1st to its 99th percentile of brightness, 0 to 1."""


@dataclass(frozen=True, slots=True)
class Pose:
    """A rough pose from five landmarks. Positive is towards the aligned crop's right, upwards, and clockwise."""

    yaw_deg: float
    pitch_deg: float
    roll_deg: float

    @property
    def name(self) -> str:
        """`frontal`, or the way that the person has turned, from their own point of view."""
        if max(abs(self.yaw_deg), abs(self.pitch_deg)) < 22:
            return "frontal"
        if abs(self.yaw_deg) >= abs(self.pitch_deg):
            return "left" if self.yaw_deg > 0 else "right"
        return "up" if self.pitch_deg > 0 else "down"


def measure(aligned_bgr: Image) -> Quality:
    """Measure an aligned crop of any size."""
    grey = cv2.cvtColor(aligned_bgr, cv2.COLOR_BGR2GRAY)
    if grey.shape != (TEMPLATE_PX, TEMPLATE_PX):
        grey = cv2.resize(grey, (TEMPLATE_PX, TEMPLATE_PX), interpolation=cv2.INTER_AREA)
    face = grey[INNER_FACE]
    mean, contrast = (float(value[0, 0]) for value in cv2.meanStdDev(face))
    detail = cv2.Laplacian(cv2.GaussianBlur(face.astype(np.float32), (3, 3), 0), cv2.CV_32F)[2:-2, 2:-2]
    low, high = np.searchsorted(np.bincount(face.ravel()).cumsum(), [0.01 * face.size, 0.99 * face.size])
    return Quality(float(cv2.meanStdDev(detail)[1][0, 0]) / max(contrast, 1.0), mean / 255, float(high - low) / 255)


def estimate_pose(landmarks: Floats) -> Pose:
    """The roll is the turn that alignment undoes. For the rest, fit a scaled rotation of the generic head."""
    turn = alignment(landmarks)[:, :2]
    _, left, right = cv2.SVDecomp(turn @ landmarks.T @ _FROM_HEAD.T)  # `_FROM_HEAD`'s rows sum to 0, which centres them
    (_, _, facing_x), (_, _, facing_y) = (left @ right).tolist()
    yaw, pitch = (math.degrees(math.asin(max(-1, min(1, value)))) for value in (facing_x, -facing_y))
    return Pose(yaw, pitch, math.degrees(math.atan2(turn[0, 1], turn[0, 0])))


def non_face_score(confidence: float, sure_confidence: float, quality: float) -> float:
    """0 for a clear face, and above `NON_FACE` for what is none. A `quality` of 1 leaves it to the detector."""
    by_detector = NON_FACE + (sure_confidence - confidence) / thresholds.CONFIDENCE_RANGE
    by_embedder = float(np.interp(quality, thresholds.QUALITY_RANGE, (1, 0))) if quality < 1 else by_detector
    return min(max((by_detector + by_embedder) / 2, 0), 1)
