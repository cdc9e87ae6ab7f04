"""Variants of one stored picture. Its 256 levels let tables of the functions in `pixels` do most of the work."""

from functools import cache
from statistics import NormalDist
from typing import cast

import cv2
import numpy as np
import numpy.typing as npt

from facemill.pipelines.faces.face import Image
from facemill.pipelines.variants.pixels import Array, Curve, Sensor, low_resolution, to_srgb
from facemill.pipelines.variants.settings import CurveSettings, SensorSettings

_LEVELS = np.arange(256) / 255
_STEPS = 2**16

Parameters = dict[str, float]


def curve_variant(image: Image, rng: np.random.Generator, settings: CurveSettings) -> tuple[Image, Parameters]:
    curve = Curve(*(round(value, 4) for value in Curve.draw(rng.uniform, settings)))
    return cast(Image, cv2.LUT(image, _bytes(curve.darken(_LEVELS)))), curve._asdict()


def sensor_variant(image: Image, rng: np.random.Generator, settings: SensorSettings) -> tuple[Image, Parameters]:
    sensor = Sensor(*(round(value, 4) for value in Sensor.draw(rng.uniform, settings)))
    mean, deviation = ((table * (_STEPS - 1)).astype(np.float32) for table in sensor.response(_LEVELS))
    light = standard_normal(rng, image.shape)
    light *= cv2.LUT(image, deviation)
    light += cv2.LUT(image, mean + np.float32(0.5))
    # A step of this table is at most a twentieth of a level, so the only rounding that shows is the last.
    return _developed().take(light.astype(np.int32), mode="clip"), sensor._asdict()


def low_res_variant(image: Image, side_px: int) -> tuple[Image, Parameters]:
    planes = np.multiply(cv2.split(image), 1 / 255, dtype=np.float32)
    return cast(Image, cv2.merge(list(_bytes(low_resolution(planes, side_px))))), {"side_px": side_px}


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> npt.NDArray[np.float32]:
    """Drawn from 65,536 quantiles, which takes a quarter of the random bits and no arithmetic."""
    count = int(np.prod(shape))
    return _quantiles().take(rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]).reshape(shape)


@cache
def _quantiles() -> npt.NDArray[np.float32]:
    return np.array([*map(NormalDist().inv_cdf, ((np.arange(_STEPS) + 0.5) / _STEPS).tolist())], np.float32)


@cache
def _developed() -> Image:
    return _bytes(to_srgb(np.arange(_STEPS) / (_STEPS - 1)))


def _bytes(images: Array) -> Image:
    return cast(Image, cv2.convertScaleAbs(images.reshape(1, -1), alpha=255).reshape(images.shape))
