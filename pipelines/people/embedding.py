"""Vectors from the crops that a dataset has stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.models import choose_embedder
from facemill.pipelines.faces.plugins import Plugin
from facemill.pipelines.faces.settings import Device, ModelSettings
from facemill.pipelines.faces.stored import realigned, stored_picture
from facemill.pipelines.workers import WorkerCrashedError, Workers
from facemill.storage.consent import usable
from facemill.storage.dataset import Snapshot
from facemill.storage.people.neighbours import Vectors
from facemill.storage.people.views import coded
from facemill.storage.records import ModelUse
from facemill.storage.schema import LOCATED, TRACKLETS, stack
from facemill.storage.shards import read_images
from facemill.storage.tracklet import VECTOR_TYPE

_GEOMETRY = ["key", "crop", "landmarks", "transform"]
_COLUMNS = [
    *_GEOMETRY,
    "source_id",
    "tracklet_id",
    "identity_id",
    "split",
    "time_s",
    "yaw_deg",
    "file",
    "offset",
    "size",
]
_VECTORS = pa.schema([TRACKLETS.field(name) for name in ("tracklet_id", "vector", "embedder", "same_person_cosine")])
_BATCH, _PER_TRACKLET, _PER_PERSON = 64, 5, 4


@dataclass(frozen=True)
class ChosenEmbedder:
    name: str | Plugin
    device: Device
    use: ModelUse

    @classmethod
    def of(cls, snapshot: Snapshot, settings: ModelSettings) -> Self | None:
        name, use = choose_embedder(settings, snapshot.manifest)
        return None if name is None else cls(name, settings.device, use)

    @property
    def same_person_cosine(self) -> float:
        return load_embedder(self.name, self.device).threshold

    def embed(self, snapshot: Snapshot, faces: pa.Table, workers: Workers, progress: Progress) -> Iterator[Vectors]:
        """The unit vectors of `faces`, a batch at a time."""
        progress.start("Embedding faces", faces.num_rows)
        batches = (faces.slice(start, _BATCH) for start in range(0, faces.num_rows, _BATCH))
        work = (
            (rows.select(_GEOMETRY).to_pylist(), list(read_images(snapshot.dataset.store, rows))) for rows in batches
        )
        try:
            for vectors in workers.map(partial(_embed_all, self.name, self.device), work):
                progress.advance(len(vectors))
                yield vectors
        except WorkerCrashedError as error:
            raise FacemillError("A worker crashed or ran out of memory while embedding. Run again.") from error


def faces_of(snapshot: Snapshot, tracklet_ids: pa.Array | None = None) -> pa.Table:
    """One original sample of each face that may be used, the aligned crop where there is one, in the stored order."""
    tables = []
    for rows in snapshot.tables([*_COLUMNS, "variant"]):
        wanted = pc.equal(rows["variant"], "original")
        tables.append(
            rows.filter(
                wanted if tracklet_ids is None else pc.and_(wanted, pc.is_in(rows["tracklet_id"], tracklet_ids))
            )
        )
    rows = usable(snapshot.dataset, stack(tables, LOCATED, [*_COLUMNS, "variant"]))
    order = pc.sort_indices(rows["crop"]).to_numpy()  # `aligned` comes first
    faces, _ = coded(pc.binary_join_element_wise(rows["tracklet_id"], rows["time_s"].cast("string"), " ").take(order))
    return rows.take(np.sort(order[np.unique(faces, return_index=True)[1]]))


def lacking_vectors(
    snapshot: Snapshot, embedder: ChosenEmbedder, workers: Workers, progress: Progress, by_person: bool = False
) -> pa.Table:
    """Vectors of the tracklets that have none from this embedder. `by_person`: only a few, of people who have none."""
    tracklets = snapshot.tracklets(["tracklet_id", "identity_id", "embedder"])
    done = pc.equal(tracklets["embedder"], embedder.use.sha256)
    done = pc.is_in(tracklets["identity_id"], pc.unique(tracklets["identity_id"].filter(done))) if by_person else done
    if not len(lacking := tracklets["tracklet_id"].filter(pc.invert(done))):
        return _VECTORS.empty_table()
    faces = faces_of(snapshot, lacking.combine_chunks())
    faces = _spread(faces, *(("identity_id", _PER_PERSON) if by_person else ("tracklet_id", _PER_TRACKLET)))
    numbers, ids = coded(faces["tracklet_id"])
    sums, start = np.zeros((len(ids), 0), np.float32), 0
    for vectors in embedder.embed(snapshot, faces, workers, progress):
        sums = sums if start else np.zeros((len(ids), vectors.shape[1]), np.float32)
        np.add.at(sums, numbers[start : (start := start + len(vectors))], vectors)
    means = (sums / np.bincount(numbers)[:, None]).astype(VECTOR_TYPE)
    facts = [[value] * len(ids) for value in (embedder.use.sha256, embedder.same_person_cosine)]
    return pa.table([ids, [mean.tobytes() for mean in means], *facts], _VECTORS)


def _spread(faces: pa.Table, column: str, most: int) -> pa.Table:
    """At most this many rows of each value, evenly spaced."""
    numbers, _ = coded(faces[column])
    order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    places = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return faces.take(np.sort(order[places * most % np.repeat(counts, counts) < most]))


def _embed_all(
    name: str | Plugin, device: Device, batch: tuple[Sequence[Mapping[str, Any]], Sequence[bytes]]
) -> Vectors:
    crops = (realigned(stored_picture(data, row), row) for row, data in zip(*batch, strict=True))
    return np.asarray(load_embedder(name, device).embed_all(crops), np.float32)
