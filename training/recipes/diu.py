"""Domain-invariant units: the lower blocks of a face model learn a second spectrum, and the model stays itself."""

from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from facemill.common.errors import UsageError
from facemill.common.grouping import Groups, Indices
from facemill.storage.dataset import Snapshot
from facemill.storage.pairs import IndexPairs
from facemill.storage.schema import is_in
from facemill.storage.shards import tally
from facemill.training.augment import mirror, random_mask
from facemill.training.devices import to_batch
from facemill.training.losses import cosine_contrastive, distillation
from facemill.training.models.load import load_backbone
from facemill.training.recipes.base import TrainingRecipe, usable_samples
from facemill.training.sampling import batches
from facemill.training.settings import DiuSettings, TrainSettings
from facemill.training.validation import Scores, validation_pairs

_USUAL_SOURCES = {"spectrum": "visible", "variant": "original", "lighting": "sun"}


class Diu(TrainingRecipe):
    person_of: Tensor

    def __init__(self, snapshot: Snapshot, settings: TrainSettings) -> None:
        own = settings.diu
        samples, source = _domains(usable_samples(snapshot, settings), own)
        super().__init__(load_backbone(own.teacher), snapshot, samples, settings)
        self.settings, self.source = own, source
        self.sources = self.rows_with(own.column, source)
        self.prepare(own.max_samples)
        sources = np.intersect1d(self.train_rows, self.sources)
        self.sources_by_person = Groups(sources, self.people)
        targets = np.setdiff1d(self.train_rows, sources)
        self.targets = targets[self.sources_by_person.size(targets) > 0]
        self.register_buffer("person_of", torch.as_tensor(self.people), persistent=False)

        stem, *blocks = self.backbone.blocks()
        self.trained_blocks = own.blocks or max(1, len(blocks) // 2)
        if self.trained_blocks > len(blocks):
            raise UsageError(f"train.diu.blocks is {own.blocks}, but the teacher has only {len(blocks)} blocks.")
        self.backbone.requires_grad_(False)
        for block in (stem, *blocks[: self.trained_blocks]):
            for parameter in block:
                parameter.requires_grad_(True)
        self.remember_teacher(sources[np.isin(self.people[sources], self.people[self.targets])])

    def train(self, mode: bool = True) -> Self:
        """Batch normalisation keeps its statistics and dropout stays off, or frozen blocks would change too."""
        return super().train(False)

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        pairs = np.c_[self.sources_by_person.member(self.targets, rng), self.targets]
        return batches(pairs, self.settings.batch_size, rng)

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        mirrored = random_mask(data).flatten()
        images = mirror(to_batch(data), mirrored.repeat_interleave(2))
        source, target = self.backbone(images).unflatten(0, (-1, 2)).unbind(1)
        people, gamma = self.person_of[indices[:, 0]], self.settings.distillation_weight
        apart = cosine_contrastive(source, target, people[:, None] == people, self.settings.margin)
        drift = distillation(source, self.teacher_vectors[indices[:, 0], mirrored.long()])
        return {"loss": (1 - gamma) * apart + gamma * drift, "contrastive": apart, "distillation": drift}

    def needs(self) -> str:
        return f"It needs two people or more who each have samples of both kinds of {self.settings.column}."

    def pairs_of(self, rows: Indices) -> IndexPairs | None:
        is_target = ~np.isin(np.arange(len(self.people)), self.sources)
        people = np.intersect1d(self.people[rows[is_target[rows]]], self.people[rows[~is_target[rows]]])
        return validation_pairs(self.snapshot, self.samples, rows[np.isin(self.people[rows], people)], is_target)

    def tests(self) -> dict[str, Scores]:
        tests = {f"pairs across the {self.settings.column}": self.scores()}
        if pairs := self.ordinary_pairs(self.sources):
            tests[f"{self.source} pairs"] = self.scores_of(self.backbone, pairs)
        return tests

    def facts(self) -> dict[str, float]:
        return {"trained_blocks": self.trained_blocks}


def _domains(samples: pa.Table, settings: DiuSettings) -> tuple[pa.Table, str]:
    """The samples of the two domains, and the name of the source."""
    if settings.column != "variant":
        samples = samples.filter(is_in(samples, "variant", ["original"]))
    held = [name for name in tally(samples[settings.column]) if name]
    source = settings.source or _USUAL_SOURCES[settings.column]
    targets = [settings.target] if settings.target else [name for name in held if name != source]
    if not targets or source in targets or not {source, *targets} <= {*held}:
        raise UsageError(
            f"diu needs samples whose {settings.column} is '{source}' and others whose {settings.column} is "
            f"{repr(settings.target) if settings.target else 'something else'}; the snapshot has "
            f"{', '.join(map(repr, held)) or 'none'}. See train.diu.column, source and target."
        )
    return samples.filter(is_in(samples, settings.column, [source, *targets])), source
