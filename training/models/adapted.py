"""DeFFace on a pretrained model, which stays frozen. All that is added starts as the identity.

Each added part is weighted by how noisy the picture is. A clean picture therefore keeps nearly the vector that the
pretrained model gives it, even in light that the training set never showed.
"""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from facemill.training.models.backbone import Backbone, centred
from facemill.training.models.defface import GROUPS, Decoupled, channel_gate, decoupling

_EXPOSED_LEVEL = 160
"""A picture whose brightest patch is below this is underexposed."""
_HALF_WEIGHT_NOISE = 6
"""The standard deviation of noise, in levels at full exposure, at which the added parts count half."""
_WIDTH = 24


class AdaptedDeFFace(Backbone):
    def __init__(self, base: Backbone, d_net: bool, f_net: bool) -> None:
        super().__init__()
        self.base, self.size_px = base.requires_grad_(False).eval(), base.size_px
        self.architecture = {"kind": "adapted", "base": base.architecture, "d_net": d_net, "f_net": f_net}
        blank = torch.zeros(1, 3, base.size_px, base.size_px)
        channels = base.feature_map(blank).shape[1]
        self.denoiser = _Denoiser()
        last = nn.Conv2d(channels, channels, 1, groups=math.gcd(channels, GROUPS))
        self.face = nn.Sequential(decoupling(channels), _zeroed(last)) if d_net else None
        self.light = decoupling(channels) if d_net else None
        self.gate = channel_gate(channels) if f_net else None
        self.recovered = nn.Parameter(torch.zeros(channels)) if f_net else None

    def train(self, mode: bool = True) -> Self:
        """The pretrained model keeps its batch statistics."""
        super().train(mode)
        self.base.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.decouple(images).embedding

    def decouple(self, images: Tensor) -> Decoupled:
        restored, weight = self.denoiser(images)
        features = self.base.feature_map(restored)
        weight = weight.to(features.dtype)
        fused = face = features + weight * self.face(features) if self.face else features
        light = self.light(features) if self.light else features
        pooled_light = light.mean((2, 3))
        if self.gate:  # equation 2
            fused = face + light * weight * (self.recovered * self.gate(pooled_light))[..., None, None].to(light.dtype)
        return Decoupled(self.base.embed_map(fused), face.mean((2, 3)), pooled_light)


class _Denoiser(nn.Module):
    """A residual filter. It sees each picture at full exposure, so that one filter serves every darkness."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = _zeroed(nn.Conv2d(3, 3, 5, padding=2, padding_mode="replicate"))
        self.deep = nn.Sequential(
            nn.Conv2d(3, _WIDTH, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.ReLU(),
            _zeroed(nn.Conv2d(_WIDTH, 12, 3, padding=1)),
            nn.PixelShuffle(2),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The restored pictures, and for each the weight of its corrections, from 0 to 1."""
        brightest = functional.avg_pool2d(images.mean(1, keepdim=True), 8).amax((2, 3), keepdim=True)
        gain = _EXPOSED_LEVEL / brightest.clamp(4, _EXPOSED_LEVEL)
        exposed = images * gain
        variance = noise_level(exposed).square()
        weight = variance / (variance + _HALF_WEIGHT_NOISE**2)
        change = self.linear(centred(exposed)) + self.deep(centred(exposed))
        return images + 127.5 * weight * change.float() / gain, weight


def noise_level(images: Tensor) -> Tensor:
    """The standard deviation of each picture's noise, by Immerkær's estimate (1996)."""
    for _ in range(2):
        images = images[..., 1:, :] - images[..., :-1, :]
        images = images[..., 1:] - images[..., :-1]
    return images.abs().mean((1, 2, 3), keepdim=True) * (math.sqrt(math.pi / 2) / 6)


def _zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
