"""Loading a face model by name or path. No file's code is ever run."""

import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
import yaml
from torch import Tensor, serialization

from facemill.common.errors import UsageError
from facemill.common.text import read_text
from facemill.pipelines.registry import locate
from facemill.training.models.adapted import AdaptedDeFFace
from facemill.training.models.backbone import Backbone
from facemill.training.models.defface import DeFFace
from facemill.training.models.iresnet import STAGES, IResNet
from facemill.training.models.onnx_net import OnnxNet, load_onnx
from facemill.training.models.vit import VisionTransformer, in_timm_layout
from facemill.training.runs import ONNX_FILE, RECORD_FILE, WEIGHTS_FILE

ARCHITECTURE_KEY = "facemill.architecture"
_KINDS: dict[str, Callable[..., Backbone]] = {
    "vit": VisionTransformer,
    "defface": DeFFace,
    "iresnet": IResNet,
    "onnx": OnnxNet.blank,
    "adapted": lambda base, **parts: AdaptedDeFFace(_blank(**base), **parts),
}
_STEM = "input_layer.0.weight"


def model_file(name: str) -> Path:
    """The file that holds the weights of `sface`, of a run, or at a path."""
    path = locate(name) if name == "sface" else Path(name).expanduser()
    if path.name == ONNX_FILE and path.with_name(RECORD_FILE).is_file() and path.with_name(WEIGHTS_FILE).is_file():
        path = path.parent
    if path.is_dir() and not (path := path / WEIGHTS_FILE).is_file():
        raise UsageError(f"{name} holds no {WEIGHTS_FILE}: it is not a finished run.")
    if not path.is_file():
        raise UsageError(f"The model '{name}' is neither sface, a run nor a file.")
    return path


def load_backbone(name: str) -> Backbone:
    """`sface`, an ONNX file, a run or an AdaFace checkpoint, on the CPU and in evaluation mode."""
    path = model_file(name)
    if path.suffix.lower() == ".onnx":
        return load_onnx(path)
    weights = read_weights(path)
    if architecture := _architecture(path):
        if architecture["kind"] == "onnx":
            return load_onnx(path.with_name(ONNX_FILE))
        model = _blank(**architecture)
        return _filled(model, in_timm_layout(weights, model), "backbone.", path)
    prefix = next((key.removesuffix(_STEM) for key in weights if key.endswith(_STEM)), None)
    blocks = len({match[1] for key in weights if (match := re.search(r"\bbody\.(\d+)\.", key))})
    if prefix is None or blocks not in STAGES:
        raise UsageError(f"{path} is not a checkpoint of AdaFace's IR-18, IR-34, IR-50 or IR-101.")
    return _filled(IResNet(STAGES[blocks], bgr=_takes_bgr(path, prefix)), weights, prefix, path)


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors in a safetensors file, or in a torch file or its `state_dict`."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        foreign = serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        with serialization.safe_globals([(type("Ignored", (_Ignored,), {}), name) for name in foreign]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        return {key: value for key, value in content.get("state_dict", content).items() if isinstance(value, Tensor)}
    except OSError:
        raise
    except Exception as error:  # a damaged pickle raises nearly anything
        raise UsageError(
            f"{path} cannot be read as weights alone: it is damaged, or holds Python objects, which are never loaded. "
            "Use the model's safetensors or ONNX file."
        ) from error


class _Ignored:
    """Stands in for every class and function that a checkpoint names, such as Lightning's callbacks."""

    def __init__(self, *_: object) -> None:
        pass


def _blank(kind: str, **arguments: Any) -> Backbone:
    return _KINDS[kind](**arguments)


def _architecture(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".safetensors":
        return {}
    with safetensors.safe_open(path, "pt") as file:
        return dict(json.loads((file.metadata() or {}).get(ARCHITECTURE_KEY, "{}")))


def _takes_bgr(path: Path, prefix: str) -> bool:
    """AdaFace's own checkpoints take BGR. CVLface's, under `net.`, take RGB unless their model.yaml says otherwise."""
    if not prefix.endswith("net."):
        return True
    for card in (path.with_name("model.yaml"), path.parent / "pretrained_model" / "model.yaml"):
        if card.is_file():
            try:
                return str(yaml.safe_load(read_text(card)).get("color_space")).upper() == "BGR"
            except (yaml.YAMLError, AttributeError) as error:
                raise UsageError(f"{card} is not a model's YAML card: {error}") from error
    return False


def _filled(model: Backbone, weights: dict[str, Tensor], prefix: str, path: Path) -> Backbone:
    own = model.state_dict()
    for name, tensor in own.items():
        if not name.endswith("num_batches_tracked"):
            if (found := weights.get(prefix + name)) is None or found.shape != tensor.shape:
                raise UsageError(
                    f"{path} does not fit a {type(model).__name__}: {name} is missing or of another shape."
                )
            tensor.copy_(found)
    return model.eval()
