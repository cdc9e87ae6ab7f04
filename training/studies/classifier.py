"""One cell of the spectral study: a linear layer on a backbone's averaged map, trained and then tested."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn
from torch.nn import functional

from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Floats
from facemill.storage.store import LocalStore
from facemill.training.devices import to_batch
from facemill.training.evaluation.metrics import Flags
from facemill.training.loader import Images
from facemill.training.sampling import batches
from facemill.training.studies.backbones import MapBackbone
from facemill.training.trainable import Trainable


@dataclass(frozen=True)
class CellResult:
    """For each test shot."""

    correct: Flags
    best: Floats
    """The probability of the person predicted."""
    second: Floats
    maps: Floats
    """The predicted person's class activation map, scaled to run from 0 to 1."""

    def save(self, path: Path) -> None:
        np.savez(file := io.BytesIO(), **vars(self))
        LocalStore(path.parent).write(path.name, file.getvalue())

    @classmethod
    def load(cls, path: Path) -> "CellResult":
        with np.load(path) as file:
            return cls(**file)


@torch.no_grad()
def feature_maps(backbone: MapBackbone, images: Images, rows: Indices, *, averaged: bool) -> Tensor:
    device = backbone.mean.device
    size = 128 if device.type == "cuda" else 8
    parts = (
        backbone.feature_map(to_batch(images[part], device)) for part in np.split(rows, range(size, len(rows), size))
    )
    return torch.cat([(maps.mean((2, 3)) if averaged else maps).cpu().contiguous() for maps in parts])


class Classifier(Trainable):
    """With no `backbone` it learns from `features`, which a frozen one gave. They also centre and scale its input."""

    centre: Tensor
    labels: Tensor

    def __init__(
        self,
        features: Tensor,
        labels: Indices,
        train: Indices,
        validation: Indices,
        batch_size: int,
        backbone: MapBackbone | None,
        images: Images,
        gain: float,
    ) -> None:
        super().__init__()
        self.backbone, self._images, self._features = backbone, images, features.numpy()
        self._train, self._validation, self._batch_size = train, validation, batch_size
        self.register_buffer("labels", torch.tensor(labels), persistent=False)
        self.register_buffer("centre", features[train].mean(0))
        self._scale = (float((features[train] - self.centre).square().mean().sqrt()) or 1) / gain
        self.head = nn.Linear(features.shape[1], int(labels.max()) + 1)
        # The paper's learning rate would take far more than its epochs to undo a random start.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def train(self, mode: bool = True) -> "Classifier":
        """Batches of 8 or 16 are too small for new batch statistics, so the backbone keeps its own."""
        super().train(mode)
        if self.backbone is not None:
            self.backbone.eval()
        return self

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        return batches(self._train, self._batch_size, rng)

    def fetch(self, indices: Indices) -> npt.NDArray[Any]:
        return self._features[indices] if self.backbone is None else self._images[indices]

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        features = data if self.backbone is None else self.backbone.feature_map(to_batch(data)).mean((2, 3))
        return {"loss": functional.cross_entropy(self._logits(features), self.labels[indices])}

    def validate(self) -> dict[str, float]:
        """For the curves only: as in the paper, the last epoch is the one that is tested."""
        if not len(rows := self._validation):
            return {}
        if self.backbone is None:
            logits = self._logits(torch.from_numpy(self._features[rows]))
        else:
            logits = self._logits(feature_maps(self.backbone, self._images, rows, averaged=True))
        right = logits.argmax(1) == self.labels[rows]
        loss = functional.cross_entropy(logits, self.labels[rows])
        return {"validation_loss": float(loss), "validation_accuracy": float(right.float().mean())}

    @torch.no_grad()
    def outcome(self, maps: Tensor, rows: Indices) -> CellResult:
        """`maps` are the backbone's for the test `rows`."""
        scores, people = self._logits(maps.mean((2, 3))).double().softmax(1).topk(2)
        activation = torch.einsum("nchw,nc->nhw", maps, self.head.weight[people[:, 0]].cpu())
        activation -= activation.amin((1, 2), keepdim=True)
        activation /= activation.amax((1, 2), keepdim=True).clamp_min(1e-20)
        correct = people[:, 0] == self.labels[rows]
        return CellResult(*(part.numpy(force=True) for part in (correct, scores[:, 0], scores[:, 1], activation)))

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head((features.to(self.centre.device) - self.centre) / self._scale)
        return logits
