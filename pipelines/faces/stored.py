"""Working from a stored sample, when its source is no longer at hand."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from facemill.common.errors import DamagedError
from facemill.pipelines.faces.crops import TEMPLATE_PX, alignment, decode_jpeg
from facemill.pipelines.faces.face import Image
from facemill.pipelines.faces.picture import ArrayPicture, warp


def stored_picture(data: bytes, row: Mapping[str, Any]) -> Image:
    if (image := decode_jpeg(data)) is None:
        raise DamagedError(f"The picture of the sample {row['key']} is damaged. `facemill verify` names its shard.")
    return image


def realigned(image_bgr: Image, row: Mapping[str, Any]) -> Image:
    """A crop of any kind as an aligned one, by its `landmarks` and `transform`."""
    if row["crop"] == "aligned":
        return image_bgr
    transform = np.reshape(row["transform"], (2, 3))
    landmarks = np.reshape(row["landmarks"], (5, 2)) @ transform[:, :2].T + transform[:, 2]
    return warp(ArrayPicture(image_bgr), alignment(landmarks), (TEMPLATE_PX, TEMPLATE_PX))
