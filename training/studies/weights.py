"""Reading the published VGG-Face and VGGFace2 files, under the names that our modules use."""

import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from facemill.common.errors import UsageError
from facemill.training.evaluation.pickles import read_plain_pickle
from facemill.training.models.load import read_weights

_BLOCK = re.compile(r"conv(\d)_(\d)_(1x1_reduce|3x3|1x1_increase|1x1_proj)(/bn)?")
_BLOCK_PARTS = {
    "1x1_reduce": ("conv1", "bn1"),
    "3x3": ("conv2", "bn2"),
    "1x1_increase": ("conv3", "bn3"),
    "1x1_proj": ("downsample.0", "downsample.1"),
}
_STEM = {"conv1/7x7_s2": "conv1", "conv1/7x7_s2/bn": "bn1"}
_KERAS_ORDER = ("weight", "bias", "running_mean", "running_var")


def read_published(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".h5":
        return _read_keras(path)
    if path.suffix != ".pkl":
        return read_weights(path)
    arrays = read_plain_pickle(path, "a pickle of weights")
    if not isinstance(arrays, dict) or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise UsageError(f"{path} is not a pickle of weights: it should map names to arrays.")
    return {_text(name): torch.tensor(array) for name, array in arrays.items()}


def _read_keras(path: Path) -> dict[str, Tensor]:
    import h5py

    weights = {}
    try:
        with h5py.File(path, "r") as file:
            for layer in map(_text, file.attrs["layer_names"]):
                for role, stored in zip(_KERAS_ORDER, file[layer].attrs["weight_names"], strict=False):
                    weights[f"{_our_name(layer)}.{role}"] = _our_axes(layer, torch.tensor(file[layer][stored][()]))
    except (OSError, KeyError) as error:
        raise UsageError(f"{path} is not a file of Keras weights: {error}") from error
    return weights


def _our_name(layer: str) -> str:
    if match := _BLOCK.fullmatch(layer):
        return f"layer{int(match[1]) - 1}.{int(match[2]) - 1}.{_BLOCK_PARTS[match[3]][bool(match[4])]}"
    return _STEM.get(layer, layer)


def _our_axes(layer: str, weight: Tensor) -> Tensor:
    """Keras puts channels last, also in the map that it flattens for fc6."""
    if weight.ndim == 4:
        return weight.permute(3, 2, 0, 1)
    if weight.ndim == 2 and layer == "fc6":
        return weight.reshape(7, 7, -1, weight.shape[1]).permute(3, 2, 0, 1).flatten(1)
    return weight.t()


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name
