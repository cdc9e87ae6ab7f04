"""The faces that are not samples, but that applied decisions are about. `DECIDED` has a row for each and each decision.

A rejected sample keeps its `file`, an older tar, so that it can be restored until that is freed. A row with no `file`
is a placeholder: the latest build of its source lacks the face, and a later one may find it again.
"""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.commit import Draft
from facemill.storage.dataset import Snapshot
from facemill.storage.funnel import Drop, Funnel, total
from facemill.storage.layout import own_files
from facemill.storage.records import REJECTED, File
from facemill.storage.schema import DECIDED, LOCATED, is_in, with_column

Extent = Literal["sample", "face", "tracklet", "person", "source", "label"]
"""What a decision rejected. A `label` row rejects nothing: it keeps a face's label for the next build."""


def rejected_keys(snapshot: Snapshot) -> pa.ChunkedArray:
    """No variant is made under one of these."""
    rows = snapshot.decided(["key", "extent"])
    keys = rows["key"].filter(pc.not_equal(rows["extent"], "label"))
    return pa.chunked_array([*keys.chunks, snapshot.manifest.corrections.rejected_variants], pa.string())


def as_decided(samples: pa.Table, decisions: object, extents: object) -> pa.Table:
    return pa.table([*samples.select(LOCATED.names).columns, decisions, extents], schema=DECIDED)


def each_once(rows: pa.Table) -> pa.Table:
    """The first row of each key."""
    return rows.take(pc.index_in(pc.unique(rows["key"]), rows["key"].combine_chunks()))


def having(rows: pa.Table, column: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A mask of the rows whose `column` holds one of `values`."""
    return pc.is_in(rows[column], pc.unique(values))


def is_stored(snapshot: Snapshot, rows: pa.Table) -> pa.ChunkedArray:
    """A mask of the rows whose picture is still in the dataset's files."""
    return is_in(rows, "file", own_files(snapshot.dataset.store, "shards"))


def with_rejections(funnel: Funnel, samples: int) -> Funnel:
    """With this many more samples rejected, or fewer."""
    counted = sum(drop.count for drop in funnel.drops if drop.reason == REJECTED)
    drop = Drop(unit="samples", reason=REJECTED, setting="", count=max(samples, -counted))
    return total([funnel, Funnel(drops=[drop])])


def set_aside(draft: Draft, rows: pa.Table, moving: pa.ChunkedArray) -> pa.Table:
    """Decided `rows`, once the pictures of those that are `moving` have been copied to tars of their own."""
    if not (copied := rows.filter(moving)).num_rows:
        return rows
    places = draft.set_aside(each_once(copied).select(LOCATED.names))
    places = places.take(pc.index_in(copied["key"], places["key"].combine_chunks()))
    for name in ("file", "offset"):
        copied = with_column(copied, name, places[name])
    return pa.concat_tables([rows.filter(pc.invert(moving)), copied])


def forget(draft: Draft, source_ids: Collection[str]) -> None:
    """For an erasure: drop these sources' rows, and keep the pictures of others that share a tar with them."""
    if not draft.snapshot.manifest.decided:
        return
    draft.put_decided(source_ids, DECIDED.empty_table())
    rows, dataset = draft.snapshot.decided(["source_id", "file"]), draft.base.dataset
    shared = [
        tar
        for tar in pc.unique(rows["file"].filter(is_stored(draft.snapshot, rows))).to_pylist()
        if not dataset.source_ids(File(path=f"{tar[:-4]}.parquet", size_bytes=0, sha256="", rows=0)).isdisjoint(
            source_ids
        )
    ]
    others = set(pc.unique(rows["source_id"].filter(is_in(rows, "file", shared))).to_pylist())
    rows = draft.snapshot.decided(source_ids=others)
    draft.put_decided(others, set_aside(draft, rows, is_in(rows, "file", shared)))


def mask_of(column: pa.ChunkedArray) -> "np.ndarray[tuple[int], np.dtype[np.bool_]]":
    """Arrow's booleans as NumPy's, to be changed in place."""
    return np.array(column.fill_null(False), bool)
