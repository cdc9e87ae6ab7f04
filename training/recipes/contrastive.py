"""Pretraining a vision transformer on pairs of pictures of one person."""

import numpy as np
import torch
from torch import Tensor

from facemill.common.errors import UsageError
from facemill.common.grouping import Groups, Indices
from facemill.storage.dataset import Snapshot
from facemill.training.augment import augment
from facemill.training.devices import to_batch
from facemill.training.losses import info_nce
from facemill.training.models.vit import VisionTransformer
from facemill.training.recipes.base import TrainingRecipe, usable_samples
from facemill.training.sampling import batches
from facemill.training.settings import TrainSettings


class Contrastive(TrainingRecipe):
    person_of: Tensor

    def __init__(self, snapshot: Snapshot, settings: TrainSettings) -> None:
        encoder = VisionTransformer(**settings.encoder.model_dump(), mask_share=settings.contrastive.mask_share)
        super().__init__(encoder, snapshot, usable_samples(snapshot, settings), settings)
        self.settings = settings.contrastive
        self.prepare(self.settings.max_samples)
        self.groups = Groups(self.train_rows, self.people if self.settings.pairs == "identity" else self.tracklets)
        self.anchors = self.train_rows[self.groups.size(self.train_rows) > 1]
        if not len(self.anchors):
            raise UsageError("No tracklet has two samples. Set train.contrastive.pairs to identity.")
        self.register_buffer("person_of", torch.as_tensor(self.people), persistent=False)

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        return batches(np.c_[self.anchors, self.groups.other(self.anchors, rng)], self.settings.batch_size, rng)

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        pairs = self.backbone(augment(to_batch(data))).unflatten(0, (-1, 2))
        people = None if self.settings.same_person_negatives else self.person_of[indices[:, 0]]
        return {"loss": info_nce(pairs, self.settings.temperature, people)}

    def validate(self) -> dict[str, float]:
        figures = super().validate()
        return figures and figures | {"score": figures["validation_auc"]}
