"""A detected face, and the geometry of boxes."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

Image = npt.NDArray[np.uint8]
Floats = npt.NDArray[np.floating]


@dataclass(frozen=True, slots=True)
class Face:
    box_xyxy: Floats
    landmarks: Floats
    """Five rows of x and y: eyes, nose and mouth corners, the one on the picture's left first."""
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


def iou(a: Floats, b: Floats) -> float:
    """Intersection over union of two boxes."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.tolist(), b.tolist()
    shared = max(0.0, min(ax1, bx1) - max(ax0, bx0)) * max(0.0, min(ay1, by1) - max(ay0, by0))
    return float(shared / max((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared, 1e-9))


def strongest(faces: list[Face], overlap: float = 0.3) -> list[Face]:
    """Non-maximum suppression: of faces that overlap, the most confident."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.confidence):
        if all(iou(face.box_xyxy, other.box_xyxy) <= overlap for other in kept):
            kept.append(face)
    return kept
