"""dlib's 68 points, as a second opinion on a detected face."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from facemill.pipelines.faces.crops import alignment
from facemill.pipelines.faces.face import Face, Floats
from facemill.pipelines.faces.filters import Filter
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.registry import locate

_WINDOW_PX, _MARGIN_PX = 224, 40
_BOX = (16, 28, 96, 108)
"""Where dlib's own detector, on whose boxes the predictor was trained, puts a face in the aligned 112 px crop."""
_FIVE = (np.s_[36:42], np.s_[42:48], np.s_[30:31], np.s_[48:49], np.s_[54:55])


def points68(picture: Picture, face: Face) -> Floats:
    """In the picture's pixels. They are fitted in a small upright window, so their cost does not grow with the face."""
    import dlib

    inner = _WINDOW_PX - 2 * _MARGIN_PX
    matrix = alignment(face.landmarks, inner)
    matrix[:, 2] += _MARGIN_PX
    grey = cv2.cvtColor(warp(picture, matrix, (_WINDOW_PX, _WINDOW_PX)), cv2.COLOR_BGR2GRAY)
    # The predictor compares pixel differences with fixed thresholds, so a dim face needs its contrast back.
    spread = float(grey[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX].std())
    grey = cv2.addWeighted(grey, gain := max(1, 45 / max(spread, 3)), grey, 0, (1 - gain) * float(grey.mean()))
    shape = _predictor()(grey, dlib.rectangle(*(round(edge * inner / 112) + _MARGIN_PX for edge in _BOX)))
    back = cv2.invertAffineTransform(matrix)
    points: Floats = (np.array([(point.x, point.y) for point in shape.parts()]) + 0.5) @ back[:, :2].T + back[:, 2]
    return points


def disagreement(points: Floats, face: Face) -> float:
    """The predictor answers for any pixels at all, so a failure shows only as distance from the detector's points."""
    five = np.array([points[part].mean(axis=0) for part in _FIVE])
    return float(np.linalg.norm(five - face.landmarks, axis=1).mean() / face.size_px)


def agrees_with(points: Floats, max_error: float) -> Filter:
    return lambda face: (
        "not confirmed by the 68 landmarks" if disagreement(points, face.detection) > max_error else None
    )


@cache
def _predictor() -> Any:
    import dlib

    return dlib.shape_predictor(str(locate("dlib68")))
