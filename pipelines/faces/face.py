"""A detected face, and the geometry of boxes."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

Image = npt.NDArray[np.uint8]
Floats = npt.NDArray[np.floating]

SAME_BOX = 0.3
"""The intersection over union above which two detections in one picture are of one face."""
_MIRRORED = np.array([1, 0, 2, 4, 3])


@dataclass(frozen=True, slots=True, eq=False)
class Face:
    box_xyxy: Floats
    landmarks: Floats
    """Five rows of x and y: eyes, nose and mouth corners, the one on the left of the upright face first."""
    confidence: float

    @property
    def size_px(self) -> float:
        """The longer side of the box."""
        x0, y0, x1, y1 = self.box_xyxy.tolist()
        return float(max(x1 - x0, y1 - y0))

    @property
    def centre(self) -> Floats:
        return (self.box_xyxy[:2] + self.box_xyxy[2:]) / 2

    def moved(self, scale: float | Floats, shift: float | Floats = 0.0) -> "Face":
        """The same face in a picture that is `scale` times as large and starts `shift` earlier."""
        box = (self.box_xyxy.reshape(2, 2) * scale + shift).ravel()
        return Face(box, self.landmarks * scale + shift, self.confidence)

    def transformed(self, turn: complex, shift: complex) -> "Face":
        """Under the similarity `turn * (x + iy) + shift`. Its box keeps its sides, swapped if it is now on its side."""
        x0, y0, x1, y1 = self.box_xyxy.tolist()
        centre = complex(x0 + x1, y0 + y1) / 2 * turn + shift
        sides = complex(x1 - x0, y1 - y0) if abs(turn.real) >= abs(turn.imag) else complex(y1 - y0, x1 - x0)
        half = sides * abs(turn) / 2
        box = np.array([centre - half, centre + half]).view(float)
        return Face(box, _as_rows(as_complex(self.landmarks) * turn + shift), self.confidence)

    def mirrored(self, about_x: float) -> "Face":
        x0, y0, x1, y1 = self.box_xyxy.tolist()
        points = 2 * about_x - as_complex(self.landmarks)[_MIRRORED].conj()
        return Face(np.array([2 * about_x - x1, y0, 2 * about_x - x0, y1]), _as_rows(points), self.confidence)

    def with_landmarks_turned(self, clockwise_deg: float) -> "Face":
        points = as_complex(self.landmarks)
        centre = points.sum() / len(points)
        turned = (points - centre) * cmath.rect(1, math.radians(clockwise_deg)) + centre
        return Face(self.box_xyxy, _as_rows(turned), self.confidence)

    def mean(self, other: "Face") -> "Face":
        box, landmarks = (self.box_xyxy + other.box_xyxy) / 2, (self.landmarks + other.landmarks) / 2
        return Face(box, landmarks, (self.confidence + other.confidence) / 2)


def as_complex(points_xy: Floats) -> npt.NDArray[np.complex128]:
    return np.ascontiguousarray(points_xy, float).view(complex).ravel()


def _as_rows(points: npt.NDArray[np.complexfloating]) -> Floats:
    return points.view(float).reshape(-1, 2)


def iou(a: Floats, b: Floats) -> float:
    """Intersection over union of two boxes."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.tolist(), b.tolist()
    if ax1 <= bx0 or bx1 <= ax0 or ay1 <= by0 or by1 <= ay0:
        return 0.0
    shared = (min(ax1, bx1) - max(ax0, bx0)) * (min(ay1, by1) - max(ay0, by0))
    return float(shared / max((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared, 1e-9))


def nms(faces: list[Face]) -> list[Face]:
    """Non-maximum suppression: of faces that overlap, the most confident."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.confidence):
        if all(iou(face.box_xyxy, other.box_xyxy) <= SAME_BOX for other in kept):
            kept.append(face)
    return kept
