"""PReLU with a faster gradient. On a CPU, torch's own takes longer than all of a small network's convolutions."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def prelu(features: Tensor, slopes: Tensor) -> Tensor:
    slopes = slopes.to(features.dtype)
    if features.is_cpu and features.ndim == 4 and torch.is_grad_enabled():
        result: Tensor = _PRelu.apply(features, slopes)
        return result
    return functional.prelu(features, slopes)


class PRelu(nn.PReLU):
    def forward(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight)


class _PRelu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(features, slopes)
        return functional.prelu(features, slopes)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        features, slopes = context.saved_tensors
        where_positive = torch.ops.aten.threshold_backward(gradient, features, 0)
        of_slopes = None
        if context.needs_input_grad[1]:
            of_slopes = features.clamp(max=0).mul_(gradient).sum((0, 2, 3)).sum_to_size(slopes.shape)
        return where_positive.lerp_(gradient, slopes[:, None, None]), of_slopes
