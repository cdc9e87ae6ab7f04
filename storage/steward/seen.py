"""The faces that a decision's author saw, by source, time and box, and how they are found again in a later snapshot.

The table has every sample of the sources concerned. Its `group` is the number of the person among a decision's
targets, or 0 where it has no people, and -1 for the other faces, which keep a match from straying onto them.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facemill.common.errors import DamagedError, UsageError
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.decided import having, mask_of
from facemill.storage.layout import own_files
from facemill.storage.people.continuity import SAME_MOMENT_S, TrackedSamples, face_ids, same_faces
from facemill.storage.schema import LOCATED, is_in, read_table, stack, write_table
from facemill.storage.steward.erased import ErasureScope

COLUMNS = ["source_id", "key", "parent_key", "tracklet_id", "time_s", "box_xyxy", "identity_id"]
TARGETS = {"reject_sample": "key", "reject_tracklet": "tracklet_id", "split": "tracklet_id"}
TARGETS |= dict.fromkeys(["reject_person", "merge", "distinct"], "identity_id")
NOUNS = {"key": "sample", "tracklet_id": "tracklet", "identity_id": "person"}


class Found(NamedTuple):
    group: npt.NDArray[np.int64]
    """For each sample that was searched."""
    extent: pa.ChunkedArray
    missing: int
    """How many of the samples that were decided on have nothing in their place."""


def faces_seen(
    snapshot: Snapshot, action: str, targets: Sequence[str], left_out: Collection[str] = (), exact: bool = False
) -> pa.Table:
    """`left_out` are tracklets that the author has already split off. `exact` samples take no other crop."""
    column = TARGETS[action]
    rows = _of_sources_with(snapshot, column, targets)
    named, wanted = is_in(rows, column, targets), pa.array(targets, pa.string())
    if len(unknown := wanted.filter(pc.invert(pc.is_in(wanted, pc.unique(rows[column].filter(named)))))):
        raise UsageError(f"Snapshot {snapshot.number} has no {NOUNS[column]} {unknown[0]}.")
    extent = pa.repeat("person" if action == "reject_person" else "tracklet", len(rows))
    if action == "reject_sample":
        named, extent = with_crops_and_variants(rows, named, exact)
    elif column == "identity_id":
        rest = pc.and_not(named, is_in(rows, "tracklet_id", left_out))
        named = pc.if_else(having(rows, column, rows[column].filter(rest)), rest, named)
    group = pc.if_else(named, pc.index_in(rows[column], wanted) if action in ("merge", "distinct") else 0, -1)
    if action == "split":
        if len(people := pc.unique(rows["identity_id"].filter(named))) > 1:
            raise UsageError("The tracklets to split off must all belong to one person.")
        group = pc.if_else(pc.and_not(pc.is_in(rows["identity_id"], people), named), 1, group)
    return described(snapshot, rows, group, extent)


def described(snapshot: Snapshot, rows: pa.Table, group: object, extent: object) -> pa.Table:
    """Samples as the table of a decision."""
    ids = set(pc.unique(rows["source_id"]).to_pylist())
    spans = snapshot.tracklets(["tracklet_id", "start_s", "end_s"], ids)
    spans = spans.take(pc.index_in(rows["tracklet_id"], spans["tracklet_id"].combine_chunks()))
    added = {"start_s": spans["start_s"], "end_s": spans["end_s"], "group": group, "extent": extent}
    return pa.table({name: rows[name] for name in COLUMNS} | added)


def find_again(seen: pa.Table, now: TrackedSamples, rebuilt: Collection[str]) -> Found:
    """Which of the samples `now` a decision is about. Ids count only in sources that are as its author saw them."""
    rows, chosen = now.samples, pc.greater_equal(seen["group"], 0)
    lost = pc.and_not(chosen, pc.is_in(_sample_ids(seen), pc.unique(_sample_ids(rows))))
    changed = {*rebuilt, *pc.unique(seen["source_id"].filter(lost)).to_pylist()}
    faces = face_ids(seen)
    same = pc.index_in(face_ids(rows), faces.combine_chunks())
    on_track = pc.index_in(rows["tracklet_id"], seen["tracklet_id"].combine_chunks())
    places, near = np.array(pc.coalesce(same, on_track).fill_null(-1), np.int64), mask_of(pc.is_valid(same))
    if (moved := mask_of(is_in(rows, "source_id", changed))).any():
        match = same_faces(TrackedSamples(rows.filter(moved), now.tracklets), TrackedSamples(seen, seen))
        places[moved], near[moved] = match.row, match.gap_s <= SAME_MOMENT_S

    single = pc.equal(seen["extent"], "sample")
    partly = having(seen, "tracklet_id", seen["tracklet_id"].filter(pc.invert(chosen)))
    whole = mask_of(pc.invert(pc.or_(single, pc.and_(pc.equal(seen["extent"], "face"), partly))))
    # Where nothing was rebuilt, a face that its author did not see is one that an earlier decision rejected.
    on_its_track = np.where(moved, whole[places], mask_of(pc.not_equal(seen["extent"], "face"))[places])
    reached = (places >= 0) & ~mask_of(single)[places] & (near | on_its_track)
    keys = seen["key"].filter(pc.and_(single, chosen))
    by_key = mask_of(pc.or_(having(rows, "key", keys), having(rows, "parent_key", keys)))
    group = np.where(reached, seen["group"].to_numpy()[places], -1)
    extent = pc.if_else(group >= 0, seen["extent"].take(places.clip(0)), "sample")

    hit = places[reached]
    found = pc.if_else(
        whole, having(seen, "tracklet_id", seen["tracklet_id"].take(hit)), pc.is_in(faces, pc.unique(faces.take(hit)))
    )
    found = pc.if_else(single, having(seen, "key", rows["key"]), found)
    missing = pc.sum(pc.and_not(pc.equal(seen["group"], 0), found), min_count=0).as_py()
    return Found(np.where(by_key & (group < 0), 0, group), extent, missing)


def save_seen(dataset: Dataset, seen: pa.Table) -> str:
    """Returns its path, which is the same for the same faces."""
    sink = pa.BufferOutputStream()
    pq.write_table(seen.combine_chunks(), sink, compression="zstd", write_page_checksum=True)
    data = sink.getvalue().to_pybytes()
    dataset.store.write(path := f"decisions/faces-{hashlib.sha256(data).hexdigest()[:16]}.parquet", data)
    return path


def purge_seen(head: Snapshot, scope: ErasureScope) -> None:
    """Take an erasure's faces out of the table of every decision. Of a trimmed source, those stay that it still has."""
    store, ids = head.dataset.store, pa.array(list(scope.sources | scope.trimmed), pa.string())
    left = cache(lambda: TrackedSamples(head.samples_of(scope.trimmed), head.tracklets(None, scope.trimmed)))
    for path in (path for path in own_files(store, "decisions") if path.endswith(".parquet")):
        with suppress(DamagedError):
            if not pc.any(pc.is_in(read_table(store, path, ["source_id"])[0], ids)).as_py():
                continue
            rows = read_table(store, path)
            gone = mask_of(
                pc.or_(is_in(rows, "source_id", scope.sources), is_in(rows, "identity_id", scope.identities))
            )
            if (trimmed := mask_of(is_in(rows, "source_id", scope.trimmed))).any():
                gone[trimmed] |= same_faces(TrackedSamples(rows.filter(trimmed), rows), left()).row < 0
            if gone.any():
                write_table(store, path, rows.filter(~gone))


def rebuilt_since(recipes: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    return {id_ for id_, recipe in recipes.items() if now.get(id_) != recipe}


def _of_sources_with(snapshot: Snapshot, column: str, targets: Sequence[str]) -> pa.Table:
    wanted, held, ids = pa.array(targets, pa.string()), [], set()
    for rows in snapshot.tables([column, "source_id"]):
        held.append(pc.unique(rows["source_id"]))
        ids.update(pc.unique(rows["source_id"].filter(pc.is_in(rows[column], wanted))).to_pylist())
    sources = pa.array(list(ids), pa.string())
    tables = [
        read_table(snapshot.dataset.store, shard.table.path, COLUMNS)
        for shard, own in zip(snapshot.manifest.shards, held, strict=True)
        if pc.any(pc.is_in(sources, own)).as_py()
    ]
    rows = stack(tables, LOCATED, COLUMNS)
    return rows.filter(pc.is_in(rows["source_id"], sources))


def with_crops_and_variants(
    rows: pa.Table, named: pa.ChunkedArray, exact: bool = False
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """An original takes its face's other crops, unless `exact`, and its variants. Also gives each one's extent."""
    faces = face_ids(rows)
    whole = pc.is_in(faces, pc.unique(faces.filter(pc.and_(named, pc.is_null(rows["parent_key"])))))
    if exact:
        spared = faces.filter(pc.and_not(pc.is_null(rows["parent_key"]), named))
        whole = pc.and_not(whole, pc.is_in(faces, pc.unique(spared)))
        named = pc.or_(named, having(rows, "parent_key", rows["key"].filter(named)))
    return pc.or_(named, whole), pc.if_else(whole, "face", "sample")


def _sample_ids(rows: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(rows["key"], face_ids(rows), " ")
