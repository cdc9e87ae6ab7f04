"""What the recipes share: a backbone, a snapshot's samples, and validation on held-out people."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices, codes
from facemill.pipelines.faces.embedder import SFACE_THRESHOLD
from facemill.pipelines.faces.face import Image
from facemill.storage.dataset import Snapshot
from facemill.storage.pairs import IndexPairs
from facemill.storage.schema import is_in
from facemill.training.devices import embed, pick_device
from facemill.training.loader import Images, select
from facemill.training.models.backbone import Backbone
from facemill.training.settings import TrainSettings
from facemill.training.trainable import Trainable
from facemill.training.validation import Scores, subsample, validation_pairs


def usable_samples(snapshot: Snapshot, settings: TrainSettings, columns: Sequence[str] = ()) -> pa.Table:
    """The test split is never read."""
    return select(snapshot, columns, crop=settings.crop, split=("train", "validation"))


class TrainingRecipe(Trainable):
    classes: Sequence[str] = ()
    """The labels of the prediction layer's outputs, if the recipe has one that is of use afterwards."""
    keeps_sface = False
    """Whether clean pictures keep SFace's vectors, so that its threshold and its measure of quality still hold."""
    teacher_vectors: Tensor

    def __init__(self, backbone: Backbone, snapshot: Snapshot, samples: pa.Table, settings: TrainSettings) -> None:
        super().__init__()
        self.backbone, self.snapshot, self.samples = backbone.to(pick_device(settings.device)), snapshot, samples
        self.images = Images(snapshot, samples, backbone.size_px, settings.cache_mb)
        self.people, self.tracklets = codes(samples, "identity_id"), codes(samples, "tracklet_id")
        self.train_rows, self.validation_rows = self.rows_with("split", "train"), self.rows_with("split", "validation")
        self.notes: list[str] = []

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def rows_with(self, column: str, value: str) -> Indices:
        return np.flatnonzero(is_in(self.samples, column, [value]))

    def fetch(self, indices: Indices) -> Image:
        return self.images[indices]

    def prepare(self, max_samples: int) -> None:
        """Choose the samples and the pairs that measure the model, or refuse samples that cannot teach it anything."""
        if 0 < max_samples < (count := len(self.train_rows)):
            self.train_rows = subsample(self.samples, self.train_rows, max_samples)
            self.validation_rows = subsample(self.samples, self.validation_rows, max_samples // 4)
            self.notes.append(f"{len(self.train_rows):,} of {count:,} training samples were used (see max_samples).")
        held_out = self.pairs_of(self.validation_rows)
        if (own := self.pairs_of(self.train_rows)) is None:
            raise UsageError(
                f"The train split has too little to learn from: {len(self.train_rows):,} usable samples of "
                f"{len(np.unique(self.people[self.train_rows])):,} people. {self.needs()} Add sources to the dataset."
            )
        self.pairs, self.measured_on = (held_out, "validation") if held_out else (own, "training")
        if held_out is None:
            self.notes.append(
                "The validation split has too few people to measure on, so the last epoch is kept and the figures "
                "are of training samples. They say nothing of new people."
            )

    def needs(self) -> str:
        return "It needs two people or more, and two samples of one."

    def pairs_of(self, rows: Indices) -> IndexPairs | None:
        return validation_pairs(self.snapshot, self.samples, rows)

    def scores(self) -> Scores:
        """On the kind of pairs that the recipe is for."""
        return self.scores_of(self.backbone, self.pairs)

    def tests(self) -> dict[str, Scores]:
        """By the kind of pairs: the recipe's own and then, where those are special, ordinary ones."""
        return {"pairs": self.scores()}

    def threshold(self, ordinary: Scores) -> float:
        return SFACE_THRESHOLD if self.keeps_sface else ordinary.threshold

    def scores_of(self, model: Callable[[Tensor], Tensor], pairs: IndexPairs) -> Scores:
        rows, places = np.unique(both := np.stack([pairs.first, pairs.second]), return_inverse=True)
        vectors = embed(model, self.images, rows, self.device).cpu()
        first, second = torch.as_tensor(places)
        return Scores(self.measured_on, (vectors @ vectors.T)[first, second].numpy(), pairs.same, self.people[both])

    def ordinary_pairs(self, rows: Indices) -> IndexPairs | None:
        """Of those of `rows` that are in the split that the run is measured on."""
        split = self.validation_rows if self.measured_on == "validation" else self.train_rows
        return validation_pairs(self.snapshot, self.samples, np.intersect1d(split, rows))

    def remember_teacher(self, rows: Indices) -> None:
        """The model starts as its teacher, so the teacher's vectors are taken now, and it needs no copy.

        `teacher_vectors` then has one for each of `rows`, and one for its mirror image.
        """
        views = self.backbone.eval(), lambda images: self.backbone(images.flip(3))
        answers = torch.stack([embed(view, self.images, rows, self.device) for view in views], 1)
        self.register_buffer(
            "teacher_vectors", answers.new_zeros(len(self.samples), *answers.shape[1:]), persistent=False
        )
        self.teacher_vectors[rows] = answers

    def validate(self) -> dict[str, float]:
        return self.scores().figures() if self.measured_on == "validation" else {}

    def facts(self) -> dict[str, float]:
        """Figures for the report that are particular to the recipe."""
        return {}
