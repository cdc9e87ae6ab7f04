"""Depthwise convolution with a faster gradient. On a CPU, torch has no fast one for a stride in bfloat16."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv2d(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    halves = groups > 1 and weight.shape == (groups, 1, 3, 3) and (*stride, *padding, *dilation) == (2, 2, 1, 1, 1, 1)
    if halves and features.is_cpu and torch.is_autocast_enabled("cpu") and torch.is_grad_enabled():
        cast = (None if tensor is None else tensor.bfloat16() for tensor in (features, weight, bias))
        result: Tensor = _Halving.apply(*cast)
        return result
    return functional.conv2d(features, weight, bias, tuple(stride), tuple(padding), tuple(dilation), groups)


class Conv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        assert not isinstance(self.padding, str)
        return conv2d(input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class _Halving(torch.autograd.Function):
    """Its gradient is that of a stride of 1, with zeros at the outputs that the stride leaves out."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(features, weight)
        return functional.conv2d(features, weight, bias, stride=2, padding=1, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        features, weight = context.saved_tensors
        spread, ones, channels = torch.zeros_like(features), (1, 1), len(weight)
        spread[:, :, ::2, ::2] = gradient
        return torch.ops.aten.convolution_backward(
            spread, features, weight, [channels], ones, ones, ones, False, (0, 0), channels, context.needs_input_grad
        )
