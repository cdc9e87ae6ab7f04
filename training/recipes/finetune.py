"""A prediction layer on an encoder, trained with it on any label column."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import SAMPLES
from facemill.training.augment import augment, random_affine
from facemill.training.devices import embed, to_batch
from facemill.training.loader import label_values
from facemill.training.losses import MarginHead
from facemill.training.models.load import load_backbone
from facemill.training.models.vit import VisionTransformer
from facemill.training.recipes.base import TrainingRecipe, usable_samples
from facemill.training.sampling import batches
from facemill.training.settings import TrainSettings

_LABEL_COLUMNS = [f.name for f in SAMPLES if f.type in (pa.string(), pa.int32()) and f.name not in ("key", "details")]
_OF_PEOPLE = ("identity_id", "tracklet_id", "source_id")


class Finetune(TrainingRecipe):
    label_of: Tensor

    def __init__(self, snapshot: Snapshot, settings: TrainSettings) -> None:
        own = settings.finetune
        column, _, key = own.label.partition(".")
        if own.label not in _LABEL_COLUMNS and not (column == "details" and key):
            raise UsageError(f"'{own.label}' is not a label. Take one of {', '.join(_LABEL_COLUMNS)}, or details.KEY.")
        samples = usable_samples(snapshot, settings, [column])
        encoder = load_backbone(own.start) if own.start else VisionTransformer(**settings.encoder.model_dump())
        super().__init__(encoder, snapshot, samples, settings)
        self.settings = own
        self.prepare(own.max_samples)

        names = ["" if value is None else str(value) for value in label_values(samples, own.label)]
        self.classes = sorted({names[row] for row in self.train_rows} - {""})
        if len(self.classes) < 2:
            found = f"only '{self.classes[0]}'" if self.classes else "no value"
            raise UsageError(f"There is nothing to predict: the train split has {found} for {own.label}.")
        number_of = {name: number for number, name in enumerate(self.classes)}
        labels = np.array([number_of.get(name, -1) for name in names])
        self.train_rows = self.train_rows[labels[self.train_rows] >= 0]
        # People are never in two splits, so a label of people is validated by comparing embeddings instead.
        self.predictable = self.validation_rows[(labels[self.validation_rows] >= 0) & (column not in _OF_PEOPLE)]
        self.register_buffer("label_of", torch.as_tensor(labels), persistent=False)
        with torch.no_grad():
            shape = encoder.eval()(to_batch(self.images[[0]], self.device)).shape[1], len(self.classes)
        self.head = nn.Linear(*shape) if own.loss == "softmax" else MarginHead(*shape, own.loss, own.scale)

    def plan(self, rng: np.random.Generator) -> list[Indices]:
        return batches(self.train_rows, self.settings.batch_size, rng)

    def forward(self, data: Tensor, indices: Tensor) -> dict[str, Tensor]:
        # Mirroring or relighting a picture would falsify a label such as its pose or spectrum.
        vary = augment if self.settings.label in _OF_PEOPLE else random_affine
        vectors, labels = self.backbone(vary(to_batch(data))), self.label_of[indices]
        logits = self.head(vectors, labels) if isinstance(self.head, MarginHead) else self.head(vectors)
        return {"loss": functional.cross_entropy(logits.float(), labels)}

    def validate(self) -> dict[str, float]:
        if not len(self.predictable):
            figures = super().validate() if self.settings.label in _OF_PEOPLE else {}
            return figures and figures | {"score": figures["validation_auc"]}
        parts = np.array_split(self.predictable, -(-len(self.predictable) // 1024))
        guesses = [embed(lambda x: self.head(self.backbone(x)), self.images, p, self.device).argmax(1) for p in parts]
        accuracy = (torch.cat(guesses) == self.label_of[self.predictable]).float().mean().item()
        return {"validation_label_accuracy": accuracy, "score": accuracy}

    def facts(self) -> dict[str, float]:
        return {"classes": len(self.classes)}
