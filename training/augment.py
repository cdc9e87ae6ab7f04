"""Random changes to a batch of pictures, on its device. Pictures are floats of 0 to 255, N x 3 x H x W."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from facemill.pipelines.variants.pixels import Curve, Sensor
from facemill.pipelines.variants.settings import CurveSettings, SensorSettings

_GREY_SHARE = 0.2


def random_mask(images: Tensor, chance: float = 0.5) -> Tensor:
    """True for each picture with the given chance."""
    return _uniform(images, 0, 1) < chance


def mirror(images: Tensor, which: Tensor) -> Tensor:
    return torch.where(which.reshape(-1, 1, 1, 1), images.flip(3), images)


def random_affine(images: Tensor) -> Tensor:
    """Shift, scale and turn each picture by about as much as an alignment errs."""
    with torch.autocast(images.device.type, enabled=False):
        matrices = torch.eye(2, 3, device=images.device).repeat(len(images), 1, 1)
        matrices += torch.empty_like(matrices).uniform_(-0.05, 0.05)
        grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
        warped = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)


def colour_jitter(images: Tensor) -> Tensor:
    """Vary brightness, contrast and colour, which frames of one tracklet share and which say nothing of the person."""
    images = torch.where(random_mask(images, _GREY_SHARE), images.mean(1, keepdim=True), images)
    tint = torch.empty(len(images), 3, 1, 1, device=images.device).uniform_(0.95, 1.05)
    level = images.mean((1, 2, 3), keepdim=True)
    return (level.lerp(images, _uniform(images, 0.8, 1.2)) * (tint * _uniform(images, 0.8, 1.2))).clamp(0, 255)


def augment(images: Tensor) -> Tensor:
    return colour_jitter(random_affine(mirror(images, random_mask(images))))


def darken(
    images: Tensor, settings: CurveSettings | SensorSettings, generator: torch.Generator | None = None
) -> Tensor:
    uniform = partial(_uniform, images, generator=generator)
    if isinstance(settings, CurveSettings):
        darkened: Tensor = Curve.draw(uniform, settings).darken(images / 255)
    else:
        darkened = Sensor.draw(uniform, settings).darken(
            images / 255, torch.empty_like(images).normal_(generator=generator)
        )
    return 255 * darkened


def _uniform(images: Tensor, low: float, high: float, generator: torch.Generator | None = None) -> Tensor:
    return torch.empty(len(images), 1, 1, 1, device=images.device).uniform_(low, high, generator=generator)
