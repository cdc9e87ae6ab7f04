"""A snapshot's samples for a stock `DataLoader`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import torch
from torch.utils.data import Dataset

from facemill.common.errors import UsageError
from facemill.storage.consent import Purpose, usable
from facemill.storage.dataset import Snapshot
from facemill.training.loader import ConsentWatch, decode_rgb, label_values, places_of, removed_error


class FaceDataset(Dataset[tuple[Any, int | float]]):
    """A map-style dataset of `(picture, label)`, in the order of the samples' keys.

    A picture is a float tensor from 0 to 1, 3 x `size_px` x `size_px`. With a `transform`, it is what that makes of
    the PIL image, as in torchvision. A text label is given as its place in `classes`, and a number as it is.

    It holds no open file, lock or connection, so workers may be forked or spawned. Each picture is one read of its
    own bytes, also from a bucket.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        rows: pa.Table,
        *,
        label: str = "identity_id",
        size_px: int = 112,
        transform: Callable[[PIL.Image.Image], Any] | None = None,
        purpose: Purpose = "training",
    ) -> None:
        if size_px < 1:
            raise UsageError(f"size_px must be 1 or more; got {size_px}.")
        rows = usable(snapshot.dataset, rows, purpose).sort_by("key")
        self.size_px, self.transform = size_px, transform
        self.keys: pa.Array = rows["key"].combine_chunks()
        self.classes, self.targets = _targets(rows, label)
        self._snapshot, self._places = snapshot, places_of(snapshot, rows)
        self._consent = ConsentWatch(snapshot, rows, purpose)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> tuple[Any, int | float]:
        self._consent.check()
        shard, offset, size, width = self._places[index].tolist()
        try:
            jpeg = self._snapshot.dataset.store.read_range(self._snapshot.manifest.shards[shard].tar.path, offset, size)
        except FileNotFoundError as error:
            raise removed_error(self._snapshot) from error
        decode_rgb(jpeg, width, image := np.empty((self.size_px, self.size_px, 3), np.uint8))
        if self.transform:
            return self.transform(PIL.Image.fromarray(image)), self.targets[index].item()
        return torch.from_numpy(image).permute(2, 0, 1).contiguous() / 255, self.targets[index].item()


def _targets(rows: pa.Table, label: str) -> tuple[list[str], np.ndarray[Any, Any]]:
    """An array, since a list of Python objects would be copied into every forked worker as it is read."""
    column, dot, _ = label.partition(".")
    if column not in rows.column_names or (dot and column != "details"):
        raise UsageError(f"'{label}' is not a label. Take a column, such as identity_id or pose, or details.KEY.")
    values = label_values(rows, label)
    if lacking := values.count(None):
        raise UsageError(f"{lacking:,} of these samples have no {label}. Leave them out with `where`.")
    if all(isinstance(value, str) for value in values):
        classes, targets = np.unique(np.array(values, str), return_inverse=True)
        return classes.tolist(), targets
    if not all(isinstance(value, int | float) for value in values):
        raise UsageError(f"'{label}' is not a label: its values must be all text or all single numbers.")
    return [], np.array(values)
