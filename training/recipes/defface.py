"""DeFFace: recognition in low light, learned from unpaired triplets of two dark pictures and a normal one."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from facemill.common.errors import UsageError
from facemill.common.grouping import Groups, Indices
from facemill.storage.dataset import Snapshot
from facemill.storage.pairs import IndexPairs
from facemill.storage.schema import is_in
from facemill.storage.shards import tally
from facemill.training.augment import darken, mirror, random_affine, random_mask
from facemill.training.devices import to_batch
from facemill.training.losses import MarginHead, correlation, illumination_triplet
from facemill.training.models.defface import DeFFace
from facemill.training.recipes.base import TrainingRecipe, usable_samples
from facemill.training.sampling import batches, illumination_triplets
from facemill.training.settings import DeffaceSettings, TrainSettings


def build_model(settings: DeffaceSettings) -> DeFFace:
    d_net, f_net = settings.ablation != "baseline", settings.ablation not in ("baseline", "d-net")
    return DeFFace(settings.size_px, settings.width, settings.blocks, d_net, f_net)


class Defface(TrainingRecipe):
    backbone: DeFFace
    label_of: Tensor

    def __init__(self, snapshot: Snapshot, settings: TrainSettings) -> None:
        own = settings.defface
        samples = _pools(usable_samples(snapshot, settings), own.dark_variant)
        super().__init__(build_model(own), snapshot, samples, settings)
        self.settings = own
        self.dark = self.rows_with("variant", own.dark_variant or "original")
        self.prepare(own.max_samples)
        self.normal = np.intersect1d(self.train_rows, self.rows_with("variant", "original"))
        self.normal_by_person = Groups(self.normal, self.people)
        self.anchors = np.intersect1d(self.train_rows, self.dark)
        self.anchors = self.anchors[self.normal_by_person.size(self.anchors) > 0]
        trained = np.unique(self.people[self.train_rows])
        self.register_buffer("label_of", torch.as_tensor(np.searchsorted(trained, self.people)), persistent=False)
        self.head = MarginHead(8 * own.width, len(trained), own.loss, own.scale)

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        triplets = illumination_triplets(self.anchors, self.normal, rng)
        if self.settings.ablation == "paired":
            triplets[:, 2] = self.normal_by_person.member(triplets[:, 0], rng)
        return batches(triplets, self.settings.batch_size, rng)

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        own, images = self.settings, to_batch(data)
        images = random_affine(mirror(images, random_mask(images)))
        if not own.dark_variant:
            negative = torch.arange(len(images), device=images.device).reshape(-1, 1, 1, 1) % 3 == 2
            images = torch.where(negative, images, darken(images, own.curve))
        embedding, face, light = self.backbone.decouple(images)
        labels = self.label_of[indices.flatten()]
        loss = functional.cross_entropy(self.head(embedding, labels), labels)
        if own.ablation == "baseline":
            return {"loss": loss}
        terms = {"identity": loss, "triplet": illumination_triplet(light.reshape(len(data), 3, -1), own.triplet_margin)}
        loss = loss + own.triplet_weight * terms["triplet"]
        if own.ablation in ("full", "paired"):
            terms["correlation"] = correlation(face, light).sum() / 3  # equation 6 sums over the batch
            loss = loss + own.correlation_weight * terms["correlation"]
        return {"loss": loss} | terms

    def pairs_of(self, rows: Indices) -> IndexPairs | None:
        return super().pairs_of(np.intersect1d(rows, self.dark))

    def measured_model(self) -> Callable[[Tensor], Tensor]:
        if self.settings.dark_variant:
            return self.backbone
        generator = torch.Generator(self.device).manual_seed(0)
        return lambda images: self.backbone(darken(images, self.settings.curve, generator))

    def facts(self) -> dict[str, float]:
        return {"parameters_in_the_paper": 1.43e6, "multiply_adds_in_the_paper": 310.85e6}


def _pools(samples: pa.Table, dark_variant: str) -> pa.Table:
    if dark_variant and dark_variant not in (held := tally(samples["variant"])):
        raise UsageError(f"The snapshot has no variant '{dark_variant}', only {', '.join(held)}.")
    return samples.filter(is_in(samples, "variant", ["original", dark_variant]))
