"""What linking compares: each label's mean vector in each source, from the front and in profile apart."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.people.neighbours import Indices, Vectors, unit
from facemill.storage.people.thresholds import PROFILE_DEG
from facemill.storage.tracklet import VECTOR_TYPE

_FULL_WEIGHT_SAMPLES = 4
_LEAST_COHORT, _COHORT = 8, 200


def vector_batches(tracklets: pa.Table) -> Iterator[tuple[Indices, Vectors]]:
    """The rows that have a vector, and those vectors, a page at a time."""
    start = 0
    for chunk in tracklets["vector"].chunks:
        _, offsets, data = chunk.buffers()
        bounds = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1] if len(chunk) else [0]
        if len(rows := np.flatnonzero(np.diff(bounds))):
            stored = np.frombuffer(data[bounds[0] : bounds[-1]], VECTOR_TYPE).reshape(len(rows), -1)
            yield start + rows, stored.astype(np.float32)
        start += len(chunk)


def coded(column: pa.ChunkedArray) -> tuple[Indices, pa.Array]:
    """Each value's number, counted in the order of first appearance, and the distinct values."""
    encoded = pc.dictionary_encode(column.combine_chunks())
    return encoded.indices.to_numpy(), encoded.dictionary


class Views:
    """Of tracklets that all have a vector. Those marked `together` count as one source, as a person's photos do."""

    def __init__(self, tracklets: pa.Table, together: pa.ChunkedArray) -> None:
        self.tracklet_labels, self.labels = coded(tracklets["identity_id"])
        self.tracklet_sources, _ = coded(tracklets["source_id"])
        turn_deg = tracklets["turn_deg"].to_numpy()
        places, _ = coded(pc.if_else(together, "", tracklets["source_id"]))
        keys = (self.tracklet_labels.astype(np.int64) * (places.max() + 1) + places) * 2 + (turn_deg >= PROFILE_DEG)
        _, first, self.of_tracklet = np.unique(keys, return_index=True, return_inverse=True)
        self.first_tracklet: Indices = first
        self.label: Indices = self.tracklet_labels[first]
        weights = np.minimum(tracklets["samples"].to_numpy(), _FULL_WEIGHT_SAMPLES).astype(np.float32)
        self.turn_deg = np.bincount(self.of_tracklet, weights * turn_deg) / np.bincount(self.of_tracklet, weights)
        self.vectors = np.zeros((len(first), len(tracklets["vector"][0].as_py()) // 2), np.float32)
        for rows, vectors in vector_batches(tracklets):
            order = np.argsort(views := self.of_tracklet[rows], kind="stable")
            distinct, starts = np.unique(views[order], return_index=True)
            self.vectors[distinct] += np.add.reduceat((vectors * weights[rows, None])[order], starts)
        unit(self.vectors)

    def __len__(self) -> int:
        return len(self.label)

    def having(self, tracklet_mask: pa.ChunkedArray) -> npt.NDArray[np.bool_]:
        """A mask of the views that any of these tracklets is in."""
        return np.bincount(self.of_tracklet, tracklet_mask.to_numpy(), len(self)) > 0


class Members:
    """The rows that have each of some numbers."""

    def __init__(self, numbers: Indices) -> None:
        self._order = np.argsort(numbers, kind="stable")
        self._bounds = np.append(0, np.cumsum(np.bincount(numbers)))

    def of(self, number: int) -> Indices:
        return self._order[self._bounds[number] : self._bounds[number + 1]]


def folders_of(details: pa.ChunkedArray) -> pa.ChunkedArray:
    """From ledger rows' `details`, the folder that each was imported with. Empty for a video."""
    return pc.struct_field(pc.extract_regex(details, r'"folder": "(?P<folder>[^"]*)"'), "folder").fill_null("")


def background(vectors: Vectors, labels: Indices, folders: pa.ChunkedArray) -> npt.NDArray[np.floating]:
    """The upper quartile of each row's cosines with the others of its folder, who were stated to be other people."""
    (numbers, names), found = coded(folders), np.zeros(len(vectors))
    members = Members(numbers)
    for number, name in enumerate(names.to_pylist()):
        rows = members.of(number)
        if name and len(np.unique(labels[cohort := rows[:: len(rows) // _COHORT + 1]])) >= _LEAST_COHORT:
            for some in np.array_split(rows, len(rows) // 4096 + 1):
                cosines = np.where(labels[some, None] == labels[cohort], -1, vectors[some] @ vectors[cohort].T)
                found[some] = np.quantile(cosines, 0.75, axis=1)
    return found
