"""The studies' backbones: VGG-Face, VGGFace2's ResNet-50, and any timm model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.registry import find_model_file
from facemill.training.models.backbone import Backbone
from facemill.training.studies.weights import read_published

PUBLISHED = {
    "vggface": ("vgg_face_dag.pth", "rcmalli_vggface_tf_vgg16.h5", "rcmalli_vggface_tf_notop_vgg16.h5"),
    "vggface2": (
        "resnet50_ft_weight.pkl",
        "rcmalli_vggface_tf_resnet50.h5",
        "rcmalli_vggface_tf_notop_resnet50.h5",
        "resnet50_scratch_weight.pkl",
    ),
}
_PUBLISHED_PX = 224
_VGG_MEAN_RGB = (129.1863, 104.7624, 93.5940)
_VGG2_MEAN_RGB = (131.0912, 103.8827, 91.4953)
_VGG_STAGES = (2, 2, 3, 3, 3)


class MapBackbone(Backbone):
    """A backbone whose last map of features can be had, which class activation maps need."""

    mean: Tensor
    std: Tensor

    def __init__(self, size_px: int, mean_rgb: Sequence[float], std_rgb: Sequence[float], *, bgr: bool) -> None:
        super().__init__()
        self.size_px, self.bgr = size_px, bgr
        self.register_buffer("mean", torch.tensor(mean_rgb).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std_rgb).view(-1, 1, 1), persistent=False)

    def prepared(self, images: Tensor) -> Tensor:
        scaled = (images - self.mean) / self.std
        return scaled.flip(1) if self.bgr else scaled

    def feature_map(self, images: Tensor) -> Tensor:
        """N x channels x height x width."""
        raise NotImplementedError


class VggFace(MapBackbone):
    """VGG16 under its published layer names. No ReLU works in place, which would turn fc6 into relu6."""

    def __init__(self, weights: dict[str, Tensor], *, bgr: bool) -> None:
        super().__init__(_PUBLISHED_PX, _VGG_MEAN_RGB, (1.0, 1.0, 1.0), bgr=bgr)
        for stage, depth in enumerate(_VGG_STAGES, 1):
            for place in (f"{stage}_{number}" for number in range(1, depth + 1)):
                outputs, inputs = weights[f"conv{place}.weight"].shape[:2]
                self.add_module(f"conv{place}", nn.Conv2d(inputs, outputs, 3, padding=1))
                self.add_module(f"relu{place}", nn.ReLU())
            self.add_module(f"pool{stage}", nn.MaxPool2d(2))
        self.flatten = nn.Flatten()
        for number in (6, 7) if "fc6.weight" in weights else ():
            outputs, inputs = weights[f"fc{number}.weight"].shape
            self.add_module(f"fc{number}", nn.Linear(inputs, outputs))
            self.add_module(f"relu{number}", nn.ReLU())
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, images: Tensor) -> Tensor:
        return self._until(None, images)

    def feature_map(self, images: Tensor) -> Tensor:
        return self._until("relu5_3", images)

    def _until(self, last: str | None, images: Tensor) -> Tensor:
        x = self.prepared(images)
        for name, layer in self.named_children():
            x = layer(x)
            if name == last:
                break
        return x


class Timm(MapBackbone):
    def __init__(
        self, net: Any, size_px: int, mean_rgb: Sequence[float], std_rgb: Sequence[float], *, bgr: bool = False
    ) -> None:
        super().__init__(size_px, mean_rgb, std_rgb, bgr=bgr)
        self.net = net

    def forward(self, images: Tensor) -> Tensor:
        vectors: Tensor = self.net(self.prepared(images))
        return vectors

    def feature_map(self, images: Tensor) -> Tensor:
        features: Tensor = self.net.forward_features(self.prepared(images))
        if features.ndim == 3:  # a transformer's tokens: those of the patches come last
            side = int((features.shape[1] - getattr(self.net, "num_prefix_tokens", 0)) ** 0.5)
            return features[:, -side * side :].transpose(1, 2).reshape(len(features), -1, side, side)
        return features if features.shape[1] == self.net.num_features else features.permute(0, 3, 1, 2)


def is_map_backbone(name: str) -> bool:
    return name in PUBLISHED or name.startswith("timm/")


def load_map_backbone(
    name: str, folder: Path | None = None, size_px: int | None = None, *, head: bool = True
) -> MapBackbone:
    """`vggface`, `vggface2` or `timm/NAME`. Without `head`, VGG16 leaves out its 120 M weights of fc6 and fc7."""
    if name.startswith("timm/"):
        backbone: MapBackbone = _timm(name.removeprefix("timm/"), folder)
    elif name not in PUBLISHED:
        raise UsageError(f"The backbone '{name}' is none of vggface, vggface2 and timm/NAME.")
    elif path := find_model_file(PUBLISHED[name], folder):
        weights, keras = read_published(path), path.suffix == ".h5"
        weights = {key: value for key, value in weights.items() if head or not key.startswith("fc")}
        try:
            backbone = VggFace(weights, bgr=keras) if name == "vggface" else _vggface2(weights, keras=keras)
        except (KeyError, RuntimeError, ValueError) as error:
            raise UsageError(f"{path} does not hold the weights of {name}; missing or misshapen: {error}") from error
    else:
        raise UsageError(
            f"The backbone {name} needs one of {', '.join(PUBLISHED[name])} in {folder or 'FACEMILL_MODELS'}. "
            "Name their folder with --weights, or choose another backbone, or --preset small."
        )
    if size_px and size_px != backbone.size_px:
        if getattr(getattr(backbone, "net", None), "pretrained_cfg", {}).get("fixed_input_size"):
            raise UsageError(f"{name} takes only {backbone.size_px} px. Set study.spectral.size_px to that.")
        backbone.size_px = size_px
    return backbone.eval()


def _vggface2(weights: dict[str, Tensor], *, keras: bool) -> Timm:
    """The usual ResNet-50 loads these weights without complaint, and then gives other features."""
    net: Any = _import_timm().create_model("resnet50", num_classes=0)
    for block in (net.layer2[0], net.layer3[0], net.layer4[0]):
        block.conv1.stride, block.conv2.stride = (2, 2), (1, 1)
    net.maxpool = nn.MaxPool2d(3, 2, ceil_mode=not keras)
    if keras:
        net.conv1 = _import_timm().layers.Conv2dSame(3, 64, 7, stride=2, bias=False)
        for layer in net.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps = 1e-3
    net.load_state_dict(
        {name: own if "num_batches" in name else weights[name] for name, own in net.state_dict().items()}
    )
    return Timm(net, _PUBLISHED_PX, _VGG2_MEAN_RGB, (1.0, 1.0, 1.0), bgr=True)


def _timm(name: str, folder: Path | None) -> Timm:
    timm = _import_timm()
    if not timm.is_model(name):
        raise UsageError(f"timm has no model '{name}'. An example of a name: timm/resnet50.a1_in1k.")
    local = find_model_file([f"{name}.safetensors"], folder)
    try:
        net = timm.create_model(
            name, pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": str(local)} if local else None
        )
    except Exception as error:  # the hub's client, its HTTP library, safetensors and timm share no base class
        raise FacemillError(
            f"The weights of timm/{name} could not be had ({str(error).partition(chr(10))[0]}). "
            f"Go online, or put them in the --weights folder as {name}.safetensors."
        ) from error
    given = net.pretrained_cfg
    return Timm(net, given["input_size"][-1], [255 * x for x in given["mean"]], [255 * x for x in given["std"]])


def _import_timm() -> Any:
    """The hub's client reads its switches once, when timm imports it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if os.environ.get("FACEMILL_OFFLINE"):
        os.environ["HF_HUB_OFFLINE"] = "1"
    import timm

    return timm
