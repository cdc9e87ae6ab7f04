"""MobileFaceNet, with DeFFace's D-Net and F-Net between its last feature map and its head."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from facemill.training.models.backbone import Backbone, centred
from facemill.training.models.depthwise import Conv2d
from facemill.training.models.prelu import PRelu

# The paper gives no kernel sizes. 1x1 convolutions in four groups, and this gate, come closest to its parameter count.
GROUPS, _GATE_REDUCTION = 4, 16


class Decoupled(NamedTuple):
    embedding: Tensor
    face: Tensor
    light: Tensor


class DeFFace(Backbone):
    """With neither D-Net nor F-Net, this is the plain MobileFaceNet."""

    def __init__(self, size_px: int, width: int, blocks: Sequence[int], d_net: bool, f_net: bool) -> None:
        super().__init__()
        self.size_px = size_px
        self.architecture = {"kind": "defface", "size_px": size_px, "width": width, "blocks": list(blocks)}
        self.architecture |= {"d_net": d_net, "f_net": f_net}
        wide, features = 2 * width, 8 * width
        self.stem = nn.Sequential(_conv(3, width, 3, stride=2), _conv(width, width, 3, groups=width))
        stages = (width, width, 2 * width), (width, wide, 4 * width), (wide, wide, 8 * width)
        self.body = nn.Sequential()
        for (inputs, outputs, expanded), count in zip(stages, blocks, strict=True):
            self.body.append(_Bottleneck(inputs, expanded, outputs, stride=2))
            self.body.extend(_Bottleneck(outputs, 2 * outputs, outputs, stride=1) for _ in range(count))
        self.widen = _conv(wide, features, 1)
        self.head = nn.Sequential(
            nn.Conv2d(features, features, size_px // 16, groups=features, bias=False),
            nn.BatchNorm2d(features),
            nn.Flatten(),
            nn.Linear(features, features, bias=False),
            nn.BatchNorm1d(features),
        )
        self.face = nn.Sequential(*(decoupling(features) for _ in range(2 if d_net else 0)))
        self.light = decoupling(features) if d_net else None
        self.gate = channel_gate(features) if f_net else None

    def forward(self, images: Tensor) -> Tensor:
        return self.decouple(images).embedding

    def decouple(self, images: Tensor) -> Decoupled:
        return self._decouple_map(self.feature_map(images))

    def feature_map(self, images: Tensor) -> Tensor:
        features: Tensor = self.widen(self.body(self.stem(centred(images))))
        return features

    def embed_map(self, features: Tensor) -> Tensor:
        return self._decouple_map(features).embedding

    def _decouple_map(self, features: Tensor) -> Decoupled:
        face = self.face(features)
        light = self.light(features) if self.light else features
        pooled_light = light.mean((2, 3))
        fused = face + light * self.gate(pooled_light)[..., None, None] if self.gate else face  # equation 2
        return Decoupled(self.head(fused), face.mean((2, 3)), pooled_light)

    def blocks(self) -> list[list[nn.Parameter]]:
        return [list(block.parameters()) for block in (self.stem, *self.body)]


class _Bottleneck(nn.Sequential):
    def __init__(self, inputs: int, expanded: int, outputs: int, stride: int) -> None:
        super().__init__(
            _conv(inputs, expanded, 1),
            _conv(expanded, expanded, 3, stride=stride, groups=expanded),
            nn.Conv2d(expanded, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.residual = stride == 1

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + output if self.residual else output


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), PRelu(outputs))


def decoupling(features: int) -> nn.Sequential:
    convolution = nn.Conv2d(features, features, 1, groups=math.gcd(features, GROUPS), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(features), nn.ReLU())


def channel_gate(features: int) -> nn.Sequential:
    narrow = max(1, features // _GATE_REDUCTION)
    return nn.Sequential(nn.Linear(features, narrow), nn.ReLU(), nn.Linear(narrow, features), nn.Sigmoid())
