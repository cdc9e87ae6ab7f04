"""A tensor of several layers of a backbone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from onnx import helper
from torch import Tensor
from torch.nn import functional

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.workers import allowed_cores
from facemill.storage.store import LocalStore
from facemill.training.devices import to_batch
from facemill.training.evaluation.encoders import BatchEmbedder, OnnxEncoder
from facemill.training.evaluation.metrics import cosines
from facemill.training.export import to_onnx
from facemill.training.models.backbone import Backbone
from facemill.training.models.load import load_backbone
from facemill.training.models.onnx_net import OnnxNet
from facemill.training.studies.backbones import is_map_backbone, load_map_backbone

USUAL_LAYERS = {"vggface": ("fc6", "relu6", "fc7", "relu7"), "sface": ("conv_14_relu", "fc1")}


class LayerStack(Backbone):
    """Its output is the backbone's own vector, and then a flattened tensor of `shape`, with a column for each layer.

    A map is averaged over its positions. Layers of one length share the first mode, as the paper's do;
    one of another length has other axes, so it gets rows of its own.
    """

    def __init__(self, backbone: Backbone, names: Sequence[str]) -> None:
        super().__init__()
        self.backbone, self.names, self.size_px = backbone, list(names), backbone.size_px
        with torch.no_grad():
            own, columns = self._vectors(torch.zeros(1, 3, self.size_px, self.size_px))
        lengths = list(dict.fromkeys(column.shape[1] for column in columns))
        self._starts = [sum(lengths[: lengths.index(column.shape[1])]) for column in columns]
        self.own_length, self.shape = own.shape[1], (sum(lengths), len(columns))

    def forward(self, images: Tensor) -> Tensor:
        own, columns = self._vectors(images)
        placed = [
            functional.pad(column, (start, self.shape[0] - start - column.shape[1]))
            for start, column in zip(self._starts, columns, strict=True)
        ]
        return torch.cat([own, torch.stack(placed, 2).flatten(1)], 1)

    def _vectors(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        if isinstance(self.backbone, OnnxNet):
            layers = self.backbone.features(images, [*self.names, self.backbone.output_name])
            own = layers[self.backbone.output_name].flatten(1)
        else:
            outputs: list[Tensor] = []
            with self.backbone.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)):
                layers = self.backbone.features(images, self.names)
            (own,) = outputs
        return _unit(own, "output"), [_unit(layers[name], name) for name in self.names] or [_unit(own, "output")]


def load_stack(name: str, layers: Sequence[str], weights: Path | None) -> LayerStack:
    backbone = load_map_backbone(name, weights) if is_map_backbone(name) else load_backbone(name)
    return LayerStack(backbone, layers or USUAL_LAYERS.get(name, ())).eval()


def stack_embedder(stack: LayerStack, file: Path, device: torch.device, progress: Progress) -> BatchEmbedder:
    """Export the stack to `file`. On a CPU that is what runs: it is faster than torch, and what evaluation uses."""

    @torch.no_grad()
    def embed(crops_bgr: Image) -> Floats:
        vectors: Floats = stack(to_batch(crops_bgr, device).flip(1)).numpy(force=True)
        return vectors

    if not file.exists():
        model = to_onnx(stack)
        helper.set_model_props(model, {"facemill.layers": ",".join(stack.names)})  # so it is known to take 0 to 255
        LocalStore(file.parent).write(file.name, model.SerializeToString())
    stack.to(device)
    encoder = OnnxEncoder(str(file))
    example = np.random.default_rng(0).integers(256, size=(1, stack.size_px, stack.size_px, 3), dtype=np.uint8)
    if not cosines(encoder(example), embed(example))[0] > 0.999:
        raise FacemillError(f"{file} does not give what the backbone gives. Try another backbone, or other layers.")
    if device.type == "cpu":
        return BatchEmbedder(encoder, stack.size_px, threads=allowed_cores(), progress=progress)
    return BatchEmbedder(embed, stack.size_px, threads=min(4, allowed_cores()), progress=progress)


def _unit(output: Tensor, name: str) -> Tensor:
    if not isinstance(output, Tensor) or output.ndim not in (2, 3, 4):
        raise UsageError(f"The layer '{name}' gives neither a vector, tokens nor a map. Name another.")
    pooled = output.mean((2, 3)) if output.ndim == 4 else output.mean(1) if output.ndim == 3 else output
    return functional.normalize(pooled)
