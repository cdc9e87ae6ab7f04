"""AdaFace's IR networks. Modules have the names that the published checkpoints give their weights."""

from collections.abc import Sequence

from torch import Tensor, nn

from facemill.training.models.backbone import Backbone, centred
from facemill.training.models.prelu import PRelu

STAGES = {8: (2, 2, 2, 2), 16: (3, 4, 6, 3), 24: (3, 4, 14, 3), 49: (3, 13, 30, 3)}
"""Blocks in each stage, by their total: IR-18, IR-34, IR-50 and IR-101."""


class IResNet(Backbone):
    size_px = 112

    def __init__(self, stages: Sequence[int], bgr: bool) -> None:
        super().__init__()
        self.architecture = {"kind": "iresnet", "stages": list(stages), "bgr": bgr}
        self.bgr = bgr
        self.input_layer = nn.Sequential(nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.BatchNorm2d(64), PRelu(64))
        self.body = nn.Sequential()
        for inputs, outputs, count in zip((64, 64, 128, 256), (64, 128, 256, 512), stages, strict=True):
            self.body.extend([_Block(inputs, outputs, 2), *(_Block(outputs, outputs, 1) for _ in range(count - 1))])
        self.output_layer = nn.Sequential(
            nn.BatchNorm2d(512),
            nn.Dropout(0.4),
            nn.Flatten(),
            nn.Linear(512 * 7 * 7, 512),
            nn.BatchNorm1d(512, affine=False),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.embed_map(self.feature_map(images))

    def feature_map(self, images: Tensor) -> Tensor:
        features: Tensor = self.body(self.input_layer(centred(images.flip(1) if self.bgr else images)))
        return features

    def embed_map(self, features: Tensor) -> Tensor:
        vectors: Tensor = self.output_layer(features)
        return vectors

    def blocks(self) -> list[list[nn.Parameter]]:
        return [list(block.parameters()) for block in (self.input_layer, *self.body)]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.shortcut_layer = (
            nn.MaxPool2d(1, stride)
            if inputs == outputs
            else nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
        )
        self.res_layer = nn.Sequential(
            nn.BatchNorm2d(inputs),
            nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
            PRelu(outputs),
            nn.Conv2d(outputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.res_layer(features) + self.shortcut_layer(features)
        return result
