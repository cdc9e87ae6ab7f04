"""From a video's Y, U and V to sRGB, by its own tags."""

from functools import cache
from typing import cast

import cv2
import numpy as np
import numpy.typing as npt

from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.video.errors import BadVideoError

# Codes of ITU-T H.273, as FFmpeg reports them.
BT709, UNSPECIFIED, BT601 = 1, 2, 6
_RED_AND_BLUE_WEIGHTS = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
HDR = _PQ, _HLG = 16, 18
_BT2020_TO_709_BGR = np.array([[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]])
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.6


@cache
def yuv_matrix(colorspace: int, height: int, full_range: bool, bits: int) -> Floats:
    """The 3x4 matrix from stored Y, U and V to B, G and R of 0 to 255."""
    if colorspace in (0, UNSPECIFIED):  # as players guess
        colorspace = BT709 if height >= 720 else BT601
    if colorspace not in _RED_AND_BLUE_WEIGHTS:
        raise BadVideoError(f"its colour encoding (H.273 matrix {colorspace}) is not supported; convert it to BT.709")
    red, blue = _RED_AND_BLUE_WEIGHTS[colorspace]
    green, step = 1 - red - blue, 2 ** (bits - 8)
    u, v = 2 * (1 - blue), 2 * (1 - red)
    mix = np.array([[1, u, 0], [1, -u * blue / green, -v * red / green], [1, 0, v]])
    mix = mix * (255 / (2**bits - 1) if full_range else 255 / step / np.array([219, 224, 224]))
    return np.column_stack([mix, -mix @ np.array([0 if full_range else 16, 128, 128]) * step])


def to_bgr(yuv: npt.NDArray[np.integer], matrix: Floats, transfer: int) -> Image:
    if yuv.dtype == np.uint8 and transfer not in HDR:
        return cast(Image, cv2.transform(yuv, matrix))
    signal = cv2.transform(yuv.astype(np.float32), matrix).clip(0, 255)
    if transfer in HDR:
        light = cv2.transform(_light(transfer)[(signal * 4).astype(np.uint16)], _BT2020_TO_709_BGR)
        return cast(Image, _tone_curve()[(np.sqrt(light.clip(0, 16)) * 1023).astype(np.uint16)])
    return cast(Image, cv2.convertScaleAbs(signal))


@cache
def _light(transfer: int) -> Floats:
    """Linear light, with reference white at 1, for each quarter step of the signal (ITU-R BT.2100)."""
    signal = np.arange(1021) / 1020
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        nits = 10000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return cast(Floats, (nits / _REFERENCE_WHITE_NITS).astype(np.float32))


@cache
def _tone_curve() -> Image:
    """Display values by the root of light: unchanged up to a knee above skin, with highlights rolled off."""
    light = (np.arange(4093) / 1023) ** 2
    over = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    shown = np.minimum(light, _KNEE) + (1 - _KNEE) * over / (1 + over)
    return cast(Image, np.rint(255 * shown ** (1 / 2.4)).astype(np.uint8))
