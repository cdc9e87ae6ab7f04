"""Putting samples in a new order with one shard in memory: deal them into parts on disk, then sort each part.

Shards are read whole and once, which suits a bucket and lets their hashes be checked on the way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.progress import Progress
from facemill.storage.export.selection import ExportSelection
from facemill.storage.schema import SAMPLES, read_file
from facemill.storage.shards import packed_size

LABELLED = SAMPLES.append(pa.field("label", pa.int64()))
LISTED = LABELLED.append(pa.field("file", pa.string()))
_DEALT = pa.schema([*LABELLED, pa.field("image", pa.large_binary()), pa.field("place", pa.int64())])
_RANKS = 8  # a multiple of this many shards divides evenly among the GPUs of one machine


@dataclass(frozen=True)
class ExportShard:
    split: str
    number: int
    of: int
    rows: pa.Table
    """The columns of `LABELLED`."""
    images: pa.Array

    @property
    def stem(self) -> str:
        return f"data/{self.split}-{self.number:05d}-of-{self.of:05d}"


def parts(
    selection: ExportSelection, shard_bytes: float, seed: int | None, scratch: Path, progress: Progress
) -> Iterator[ExportShard]:
    """Each split in parts whose lengths differ by one at most: shuffled by `seed`, or without one, by label.

    `progress` is told of every sample twice: when it is dealt, and when its part has been used.
    """
    places = np.empty(len(selection.labels), np.int64)
    planned: list[tuple[str, int, int]] = []
    bounds, rng = [0], np.random.default_rng(seed)
    for split, members in selection.splits():
        order = np.argsort(selection.labels[members], kind="stable") if seed is None else rng.permutation(len(members))
        start = bounds[-1]
        places[members[order]] = np.arange(start, start + len(members))
        count = math.ceil(packed_size(len(members), int(selection.sizes[members].sum())) / shard_bytes)
        count = min(math.ceil(count / _RANKS) * _RANKS if count > _RANKS else count, len(members))
        planned += [(split, number, count) for number in range(count)]
        bounds += [start + len(members) * (number + 1) // count for number in range(count)]

    dealt = 0
    for shard in selection.shards:
        rows = selection.read(shard)
        tar = read_file(selection.snapshot.dataset.store, shard.tar)
        here = slice(dealt, dealt := dealt + rows.num_rows)
        order = np.argsort(places[here])
        rows, sorted_places = rows.take(order), places[here][order]
        spans = zip(rows["offset"].to_pylist(), rows["size"].to_pylist(), strict=True)
        # Slices of bytes, because pyarrow never releases a memoryview, and so would keep every tar alive.
        images = pa.array([tar[offset : offset + size] for offset, size in spans], pa.large_binary())
        columns = [column.combine_chunks() for column in rows.select(SAMPLES.names).columns]
        batch = pa.record_batch([*columns, selection.labels[here][order], images, sorted_places], schema=_DEALT)
        cuts = np.searchsorted(sorted_places, bounds)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            with (scratch / f"{index}.arrow").open("ab") as file:
                file.write(batch[cuts[index] : cuts[index + 1]].serialize())
        progress.advance(rows.num_rows)

    for index, (split, number, count) in enumerate(planned):
        rows = _collect(scratch / f"{index}.arrow")
        yield ExportShard(split, number, count, rows.select(LABELLED.names), rows["image"].combine_chunks())
        progress.advance(rows.num_rows)


def _collect(path: Path) -> pa.Table:
    messages = pa.ipc.MessageReader.open_stream(path.read_bytes())
    path.unlink()
    rows = pa.Table.from_batches([pa.ipc.read_record_batch(message, _DEALT) for message in messages], _DEALT)
    return rows.take(pc.sort_indices(rows["place"]))
