"""Darkening and shrinking, for stored variants and for training alike.

Pictures are floats from 0 to 1, in numpy arrays or in torch tensors on any device: only arithmetic that both have is
used. A parameter is a number, or an array that broadcasts, such as one of shape (N, 1, 1, 1) for a batch.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt
from PIL import Image

from facemill.pipelines.variants.settings import PRESET_GAMMAS, CurveSettings, SensorSettings

Array: TypeAlias = Any
Uniform = Callable[[float, float], Array]
"""Draws from between two numbers: one value, or one for each picture of a batch."""


class Curve(NamedTuple):
    """DeFFace's equation 3."""

    alpha: Array
    beta: Array
    gamma: Array

    @classmethod
    def draw(cls, uniform: Uniform, settings: CurveSettings) -> Self:
        gamma = settings.gamma or PRESET_GAMMAS[settings.preset]
        return cls(uniform(*settings.alpha), uniform(*settings.beta), uniform(*gamma))

    def darken(self, images: Array) -> Array:
        return quantised(self.beta * (self.alpha * images) ** self.gamma)


class Sensor(NamedTuple):
    """Less light on a sensor. Shot noise is taken as Gaussian, with Poisson's variance."""

    stops: Array
    gain_stops: Array
    read_noise_e: Array
    full_well_e: Array

    @classmethod
    def draw(cls, uniform: Uniform, settings: SensorSettings) -> Self:
        stops = uniform(*settings.stops)
        return cls(stops, stops * uniform(*settings.regained), uniform(*settings.read_noise_e), settings.full_well_e)

    def response(self, images: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of what the sensor reports after its gain, in linear light."""
        electrons = to_linear(images) * (self.full_well_e * 2.0**-self.stops)
        gain = 2.0**self.gain_stops / self.full_well_e
        return electrons * gain, (electrons + self.read_noise_e**2) ** 0.5 * gain

    def darken(self, images: Array, noise: Array) -> Array:
        """`noise` is standard normal, in the shape of `images`."""
        mean, deviation = self.response(images)
        return quantised(to_srgb(mean + deviation * noise))


def low_resolution(images: Array, side_px: int) -> Array:
    """Pictures of shape (..., height, width), filtered down to `side_px` square and enlarged to their size again."""
    height, width = images.shape[-2:]
    placed = getattr(images, "new_tensor", np.asarray)
    small = quantised(placed(_resampler(height, side_px)) @ images @ placed(_resampler(width, side_px)).T)
    return quantised(placed(_resampler(side_px, height)) @ small @ placed(_resampler(side_px, width)).T)


def quantised(images: Array) -> Array:
    """Rounded to the 256 levels that a file holds."""
    return (images.clip(0, 1) * 255).round() / 255


def to_linear(images: Array) -> Array:
    toe = images <= 0.04045
    return toe * (images / 12.92) + ~toe * ((images + 0.055) / 1.055) ** 2.4


def to_srgb(light: Array) -> Array:
    light = light.clip(0, 1)
    toe = light <= 0.0031308
    return toe * (light * 12.92) + ~toe * (1.055 * light ** (1 / 2.4) - 0.055)


@cache
def _resampler(before: int, after: int) -> npt.NDArray[np.float32]:
    """Pillow's bicubic filter, which widens as it shrinks and so does not alias, as a matrix."""
    identity = Image.fromarray(np.eye(before, dtype=np.float32))
    return np.array(identity.resize((before, after), Image.Resampling.BICUBIC))
