"""An ONNX face model as a torch module that can be trained, and written back."""

import base64
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Self

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.faces.graphs import load_folded, make_take_bytes
from facemill.pipelines.faces.runtime import open_session
from facemill.training.models.backbone import Backbone
from facemill.training.models.operators import OPERATORS

_LEARNED = {"Conv": (1, 2), "Gemm": (1, 2), "MatMul": (1,), "PRelu": (1,), "BatchNormalization": (1, 2)}
"""The inputs of each operator that are weights, where the rest are statistics and constants."""
_FLATTENING = ("GlobalAveragePool", "Flatten", "Reshape")
_TOLERANCE = 1e-3


class OnnxNet(Backbone):
    """Its layers are the graph's tensors. Batch normalisation always uses its stored statistics."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        graph = model.graph
        shapes = {tensor.name: (tensor.data_type, list(tensor.dims)) for tensor in graph.initializer}
        self.size_px = graph.input[0].type.tensor_type.shape.dim[2].dim_value
        self._input, self.output_name = graph.input[0].name, graph.output[0].name
        self._nodes = [
            (
                node.op_type,
                {a.name: helper.get_attribute_value(a) for a in node.attribute},
                list(filter(None, node.input)),
            )
            for node in graph.node
        ]
        self._results = [node.output[0] for node in graph.node]
        self._last_use = {name: step for step, (_, _, inputs) in enumerate(self._nodes) for name in inputs}
        learned = {
            name for op, _, inputs in self._nodes for at, name in enumerate(inputs) if at in _LEARNED.get(op, ())
        }
        self._attributes = {tensor.name: f"tensor{number}" for number, tensor in enumerate(graph.initializer)}
        for tensor in graph.initializer:
            value = torch.tensor(numpy_helper.to_array(tensor))
            setattr(self, self._attributes[tensor.name], (nn.Parameter if tensor.name in learned else nn.Buffer)(value))
        del graph.initializer[:]
        self._skeleton = model.SerializeToString()
        self.architecture = {"kind": "onnx", "graph": base64.b64encode(self._skeleton).decode(), "shapes": shapes}

    @classmethod
    def blank(cls, graph: str, shapes: dict[str, tuple[int, list[int]]]) -> Self:
        """The model of an `architecture`, with zeros for its weights."""
        model = onnx.load_from_string(base64.b64decode(graph))
        for name, (kind, shape) in shapes.items():
            zeros = np.zeros(shape, helper.tensor_dtype_to_np_dtype(kind))
            model.graph.initializer.append(numpy_helper.from_array(zeros, name))
        return cls(model)

    def forward(self, images: Tensor) -> Tensor:
        return self._run(images, [self.output_name])[self.output_name].flatten(1)

    def feature_map(self, images: Tensor) -> Tensor:
        last = self._results[self._map_step]
        return self._run(images, [last])[last]

    def embed_map(self, features: Tensor) -> Tensor:
        return self._run(features, [self.output_name], self._map_step + 1)[self.output_name].flatten(1)

    def layers(self) -> list[str]:
        return self._results

    def features(self, images: Tensor, names: Sequence[str]) -> dict[str, Tensor]:
        self.check_layers(names)
        return self._run(images, names)

    def blocks(self) -> list[list[nn.Parameter]]:
        weights = [self._weights(inputs) for _, _, inputs in self._nodes]
        return [list(chain(*weights[start + 1 : end + 1])) for start, end in pairwise([-1, *self._block_ends()])]

    @cached_property
    def _map_step(self) -> int:
        """The end of the last block that comes before any pooling or flattening."""
        flat = min((s for s, (op, _, _) in enumerate(self._nodes) if op in _FLATTENING), default=len(self._nodes))
        if not (ends := [end for end in self._block_ends() if end < flat]):
            raise UsageError("This model has no last feature map to adapt. Start from a convolutional model.")
        return ends[-1]

    def _block_ends(self) -> Iterator[int]:
        """A block ends where one tensor carries everything: at a residual sum, or after a full convolution."""
        needed_until, depthwise, learns = 0, False, False
        for step, (op, attributes, inputs) in enumerate(self._nodes):
            learns |= bool(self._weights(inputs))
            depthwise = attributes.get("group", 1) > 1 if op == "Conv" else depthwise
            residual = op == "Add" and self._attributes.keys().isdisjoint(inputs)
            if (residual or (op in ("PRelu", "Relu") and not depthwise)) and needed_until <= step and learns:
                learns = False
                yield step
            needed_until = max(needed_until, self._last_use.get(self._results[step], step))

    def _weights(self, inputs: Sequence[str]) -> list[nn.Parameter]:
        tensors = [getattr(self, self._attributes[name]) for name in inputs if name in self._attributes]
        return [tensor for tensor in tensors if isinstance(tensor, nn.Parameter)]

    def to_onnx(self) -> onnx.ModelProto:
        model = onnx.load_from_string(self._skeleton)
        for name, attribute in self._attributes.items():
            model.graph.initializer.append(numpy_helper.from_array(getattr(self, attribute).numpy(force=True), name))
        return model

    def _run(self, given: Tensor, wanted: Sequence[str], first_step: int = 0) -> dict[str, Tensor]:
        """`given` is the pictures, or the result of the step before `first_step`."""
        values = {name: getattr(self, attribute) for name, attribute in self._attributes.items()}
        values[self._results[first_step - 1] if first_step else self._input] = given
        for step in range(first_step, max(map(self._results.index, wanted)) + 1):
            op, attributes, inputs = self._nodes[step]
            values[self._results[step]] = OPERATORS[op](attributes, *(values[name] for name in inputs))
            for name in inputs:
                if self._last_use[name] == step and name not in wanted:
                    values.pop(name, None)
        return {name: values[name] for name in wanted}


def load_onnx(path: Path) -> OnnxNet:
    """The model in a file, which must give what onnxruntime gives for it."""
    try:
        model = load_folded(path)
    except Exception as error:  # onnx, protobuf and onnxruntime share no base class
        raise UsageError(f"{path} is not an ONNX model that can be run: {error}") from error
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    if len(shape) != 4 or shape[1] != 3 or not shape[2] == shape[3] > 0:
        raise UsageError(f"A face model takes square RGB pictures, channels first; {path} takes {shape}.")
    if unknown := sorted({node.op_type for node in model.graph.node} - OPERATORS.keys()):
        raise UsageError(
            f"{path} uses operators that cannot be trained: {', '.join(unknown)}. For a run, give its folder."
        )
    _for_any_batch(model.graph)
    expects_centred = make_take_bytes(model.graph)
    net = OnnxNet(model).eval()

    picture = np.random.default_rng(0).uniform(0, 255, (1, *shape[1:])).astype(np.float32)
    original = onnx.load(path)
    del original.graph.input[1:]
    feed = {original.graph.input[0].name: picture / 127.5 - 1 if expects_centred else picture}
    expected = open_session(original.SerializeToString(), "cpu").run(None, feed)[0].ravel()
    try:
        with torch.no_grad():
            gap = np.linalg.norm(net(torch.from_numpy(picture))[0].numpy() - expected) / np.linalg.norm(expected)
    except (RuntimeError, ValueError) as error:
        raise FacemillError(f"{path} cannot be run in torch as onnxruntime runs it: {error}") from error
    if not gap < _TOLERANCE:
        raise FacemillError(f"{path} gives another result in torch than in onnxruntime, by {gap:.1%}.")
    return net


def _for_any_batch(graph: onnx.GraphProto) -> None:
    del graph.value_info[:], graph.output[1:]
    for end in (graph.input[0], graph.output[0]):
        for dim in end.type.tensor_type.shape.dim[:1]:
            dim.dim_param = "batch"
    reshapes = [node for node in graph.node if node.op_type == "Reshape"]
    for node in reshapes:
        del node.attribute[:]  # without `allowzero`, a 0 copies the input's size
    for tensor in graph.initializer:
        if any(node.input[1] == tensor.name for node in reshapes):
            tensor.CopyFrom(numpy_helper.from_array(np.r_[0, numpy_helper.to_array(tensor)[1:]], tensor.name))
