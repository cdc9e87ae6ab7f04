"""The infrared study's 11 regions of a face, from dlib's 68 points.

The paper shows them in a figure only, so these outlines are facemill's own. Left and right are the person's.
"""

import json
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

from facemill.pipelines.faces.face import Floats

POINTS_KEY = "landmarks68"
REGIONS = (
    "forehead",
    "left_eyebrow",
    "right_eyebrow",
    "left_eye",
    "right_eye",
    "nose_bridge",
    "nose_tip",
    "mouth",
    "chin",
    "left_cheek",
    "right_cheek",
)


def crop_points(row: Mapping[str, Any]) -> Floats | None:
    """A sample's 68 points in the pixels of its own crop, or None if it has none."""
    if not (stored := json.loads(row["details"] or "{}").get(POINTS_KEY)):
        return None
    transform = np.reshape(row["transform"], (2, 3))
    points: Floats = np.reshape(stored, (68, 2)) @ transform[:, :2].T + transform[:, 2]
    return points


def region_outlines(points: Floats) -> dict[str, Floats]:
    """Points whose convex hull is each region. Where two regions overlap, the later one here has the pixel."""
    up = points[27] - points[33]  # the length of the nose, the unit for regions that the points only edge
    across = (points[45] - points[36]) / 12

    def band(indices: slice, above: float, below: float) -> Floats:
        return np.vstack([points[indices] + above * up, points[indices] - below * up])

    return {
        "forehead": band(np.s_[17:27], 0.8, 0),
        "right_cheek": points[[1, 2, 3, 4, 5, 48, 31, 40, 41]],
        "left_cheek": points[[15, 14, 13, 12, 11, 54, 35, 47, 46]],
        "chin": points[[5, 6, 7, 8, 9, 10, 11, 55, 57, 59]],
        "mouth": band(np.s_[48:60], 0.08, 0.05),
        "right_eyebrow": band(np.s_[17:22], 0.1, 0.08),
        "left_eyebrow": band(np.s_[22:27], 0.1, 0.08),
        "right_eye": band(np.s_[36:42], 0.1, 0.1),
        "left_eye": band(np.s_[42:48], 0.1, 0.1),
        "nose_bridge": np.vstack(
            [points[27] - across, points[27] + across, points[29] - 1.5 * across, points[29] + 1.5 * across]
        ),
        "nose_tip": np.vstack([points[30:36], points[29] - 1.5 * across, points[29] + 1.5 * across]),
    }


def region_masks(row: Mapping[str, Any]) -> dict[str, npt.NDArray[np.bool_]] | None:
    """The pixels of each region in a sample's crop, from its `details`, `transform`, `width` and `height`."""
    if (points := crop_points(row)) is None:
        return None
    painted = np.zeros((row["height"], row["width"]), np.uint8)
    for name, outline in region_outlines(points).items():
        hull = cv2.convexHull(np.rint(outline - 0.5).astype(np.int32))
        cv2.fillConvexPoly(painted, hull, REGIONS.index(name) + 1)
    return {name: painted == number for number, name in enumerate(REGIONS, 1)}
