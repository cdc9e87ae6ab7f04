"""Opening a dataset to read it."""

from typing import TYPE_CHECKING

from facemill.api.options import Location

if TYPE_CHECKING:
    from facemill.api.view import DatasetView


def open(dataset: Location, snapshot: int | None = None) -> "DatasetView":
    """Open the newest snapshot of a dataset, or the one numbered, for its samples, sources and pictures."""
    from facemill.api.view import DatasetView
    from facemill.storage.dataset import Dataset

    return DatasetView(Dataset(dataset).snapshot(snapshot))
