"""What the trainer trains."""

from typing import Any

import numpy as np
import numpy.typing as npt
from torch import Tensor, nn

from facemill.common.grouping import Indices


class Trainable(nn.Module):
    """A model with its sampler and its loss. Those of its parameters that require gradients are trained."""

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        """An epoch's batches of row numbers, drawn from `rng` alone."""
        raise NotImplementedError

    def fetch(self, indices: Indices) -> npt.NDArray[Any]:
        """A batch's data. It is called ahead of time, on the loader's threads."""
        raise NotImplementedError

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        """The `loss` of a batch that is now on the device, and any of its terms that are worth a curve."""
        raise NotImplementedError

    def validate(self) -> dict[str, float]:
        """Figures on held-out samples. The epoch with the highest `score` is kept; with no score, the last."""
        return {}
