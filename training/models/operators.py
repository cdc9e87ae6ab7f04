"""The ONNX operators that face models use, in torch. Each takes its node's attributes, then its inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from facemill.training.models.depthwise import conv2d
from facemill.training.models.prelu import prelu

Attributes = dict[str, Any]


def _conv(node: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    top, left, bottom, right = node.get("pads", (0, 0, 0, 0))
    if (top, left) != (bottom, right):
        x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
    strides, dilations = node.get("strides", (1, 1)), node.get("dilations", (1, 1))
    return conv2d(x, weight, bias, strides, (top, left), dilations, node.get("group", 1))


def _batch_norm(node: Attributes, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, shift, eps=node.get("epsilon", 1e-5))


def _gemm(node: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = node.get("alpha", 1) * (x @ (weight.T if node.get("transB") else weight))
    return product if bias is None else product + node.get("beta", 1) * bias


def _max_pool(node: Attributes, x: Tensor) -> Tensor:
    shape = node["kernel_shape"], node.get("strides", 1), node.get("pads", (0, 0))[:2]
    return functional.max_pool2d(x, *shape, ceil_mode=bool(node.get("ceil_mode")))


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Conv": _conv,
    "BatchNormalization": _batch_norm,
    "Gemm": _gemm,
    "MaxPool": _max_pool,
    "MatMul": lambda _, a, b: a @ b,
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": lambda _, a, b: a / b,
    "PRelu": lambda _, x, slope: prelu(x, slope.flatten()),
    "Relu": lambda _, x: torch.relu(x),
    "Sigmoid": lambda _, x: torch.sigmoid(x),
    "Identity": lambda _, x: x,
    "GlobalAveragePool": lambda _, x: x.mean((2, 3), keepdim=True),
    "Flatten": lambda _, x: x.flatten(1),
    "Reshape": lambda _, x, shape: x.reshape(len(x), *shape.tolist()[1:]),
}
