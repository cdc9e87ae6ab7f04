"""The 64-bit perceptual hash (pHash), by which near-copies of a face and re-uploads of a video are found."""

from typing import Any

import numpy as np
import numpy.typing as npt

HASHED_PX = 32


def phash_bits(grey: npt.NDArray[Any]) -> bytes:
    """Which of the lowest DCT coefficients of a grey picture, `HASHED_PX` square, are above their median."""
    import cv2

    coefficients = cv2.dct(grey.astype(np.float32))[1:9, 1:9].ravel()
    return np.packbits(coefficients > np.sort(coefficients)[31]).tobytes()


def phash_of(jpeg: bytes) -> int | None:
    """The column `phash` of a stored picture, or None if it cannot be decoded."""
    import cv2

    if not jpeg or (grey := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_2)) is None:
        return None
    small = cv2.resize(grey, (HASHED_PX, HASHED_PX), interpolation=cv2.INTER_AREA)
    return int.from_bytes(phash_bits(small), signed=True)
