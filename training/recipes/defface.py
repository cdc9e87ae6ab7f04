"""DeFFace: recognition in low light, learned from unpaired triplets of two dark pictures and a normal one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
from facemill.training.models.adapted import AdaptedDeFFace
from facemill.training.models.defface import DeFFace
from facemill.training.models.load import load_backbone
from facemill.training.recipes.base import TrainingRecipe, usable_samples
from facemill.training.sampling import batches, illumination_triplets
from facemill.training.settings import DeffaceSettings, TrainSettings
from facemill.training.validation import Scores


def build_model(settings: DeffaceSettings) -> DeFFace | AdaptedDeFFace:
    d_net, f_net = settings.ablation != "baseline", settings.ablation not in ("baseline", "d-net")
    if not settings.start:
        return DeFFace(settings.size_px, settings.width, settings.blocks, d_net, f_net)
    return AdaptedDeFFace(load_backbone(settings.start), d_net, f_net)


class Defface(TrainingRecipe):
    backbone: DeFFace | AdaptedDeFFace
    label_of: Tensor
    original_of: Tensor

    def __init__(self, snapshot: Snapshot, settings: TrainSettings) -> None:
        own = settings.defface
        samples = _pools(usable_samples(snapshot, settings, ["parent_key"]), own.dark_variant)
        super().__init__(build_model(own), snapshot, samples, settings)
        self.settings, self.darkness = own, own.sensor if own.low_light == "sensor" else own.curve
        self.keeps_sface = own.start == "sface"
        self.dark = self.rows_with("variant", own.dark_variant or "original")
        self.prepare(own.max_samples)
        self.normal = np.intersect1d(self.train_rows, self.rows_with("variant", "original"))
        self.normal_by_person = Groups(self.normal, self.people)
        self.anchors = np.intersect1d(self.train_rows, self.dark)
        self.anchors = self.anchors[self.normal_by_person.size(self.anchors) > 0]
        trained = np.unique(self.people[self.train_rows])
        self.register_buffer("label_of", torch.as_tensor(np.searchsorted(trained, self.people)), persistent=False)
        if not own.start:
            self.head = MarginHead(8 * own.width, len(trained), own.loss, own.scale)
            return
        parents = np.asarray(pc.index_in(samples["parent_key"], samples["key"]).fill_null(-1), np.int64)
        originals = np.where(parents < 0, np.arange(len(parents)), parents)
        self.register_buffer("original_of", torch.as_tensor(originals), persistent=False)
        self.remember_teacher(rows := np.unique(originals[self.train_rows]))
        vectors = self.teacher_vectors[rows].sum(1).cpu()
        self.head = MarginHead(vectors.shape[1], len(trained), own.loss, own.scale).requires_grad_(False)
        self.head.weight.zero_().index_add_(0, self.label_of[rows], vectors)

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        triplets = illumination_triplets(self.anchors, self.normal, rng)
        if self.settings.ablation == "paired":
            triplets[:, 2] = self.normal_by_person.member(triplets[:, 0], rng)
        return batches(triplets, self.settings.batch_size, rng)

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        own, images, rows = self.settings, to_batch(data), indices.flatten()
        images = mirror(images, mirrored := random_mask(images))
        images = images if own.start else random_affine(images)  # the teacher's vectors are of unwarped pictures
        if not own.dark_variant:
            dark = torch.arange(len(images), device=images.device) % 3 < 2
            images[dark] = darken(images[dark], self.darkness)
        embedding, face, light = self.backbone.decouple(images)
        terms = {"identity": functional.cross_entropy(self.head(embedding, self.label_of[rows]), self.label_of[rows])}
        if own.start:
            teacher = self.teacher_vectors[self.original_of[rows], mirrored.flatten().long()]
            terms["distillation"] = (functional.normalize(embedding.float()) - teacher).square().sum(1).mean()
        if own.ablation != "baseline":
            terms["triplet"] = illumination_triplet(light.reshape(len(data), 3, -1), own.triplet_margin)
        if own.ablation in ("full", "paired"):
            terms["correlation"] = correlation(face, light).sum() / 3  # equation 6 sums over the batch
        weights = {
            "identity": own.identity_weight,
            "triplet": own.triplet_weight,
            "correlation": own.correlation_weight,
        }
        loss = torch.stack([weights.get(name, 1) * term for name, term in terms.items()]).sum()
        return {"loss": loss} | (terms if len(terms) > 1 else {})

    def pairs_of(self, rows: Indices) -> IndexPairs | None:
        return super().pairs_of(np.intersect1d(rows, self.dark))

    def scores(self) -> Scores:
        if self.settings.dark_variant:
            return super().scores()
        generator = torch.Generator(self.device).manual_seed(0)
        return self.scores_of(lambda images: self.backbone(darken(images, self.darkness, generator)), self.pairs)

    def tests(self) -> dict[str, Scores]:
        tests = {"dark pairs": self.scores()}
        if pairs := self.ordinary_pairs(self.rows_with("variant", "original")):
            tests["pairs in normal light"] = self.scores_of(self.backbone, pairs)
        return tests

    def facts(self) -> dict[str, float]:
        return (
            {} if self.settings.start else {"parameters_in_the_paper": 1.43e6, "multiply_adds_in_the_paper": 310.85e6}
        )


def _pools(samples: pa.Table, dark_variant: str) -> pa.Table:
    if dark_variant and dark_variant not in (held := tally(samples["variant"])):
        raise UsageError(f"The snapshot has no variant '{dark_variant}', only {', '.join(held)}.")
    return samples.filter(is_in(samples, "variant", ["original", dark_variant]))
