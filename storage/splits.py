"""The splits of sources. Those that share a group, or are copies of each other, share one."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.grouping import components
from facemill.storage.copies import PAIR_BYTES, Catalogue, find_copies, pairs_of
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Source
from facemill.storage.schema import is_in
from facemill.storage.settings import DatasetSettings

SPLITS = ("train", "validation", "test")


def split_of(group: str, settings: DatasetSettings) -> str:
    draw = int.from_bytes(hashlib.sha256(f"split:{group}".encode()).digest()[:8]) / 2**64
    if draw < settings.test_share:
        return "test"
    return "validation" if draw >= 1 - settings.validation_share else "train"


def link_copies(snapshot: Snapshot, arriving: Sequence[Source]) -> list[Source]:
    """`arriving`, with `copy_of` naming the stored and the earlier arriving videos that each one repeats."""
    if not any(source.fingerprint for source in arriving):
        return list(arriving)
    stored = list(_catalogues(snapshot.ledger(["source_id", "fingerprint"])))
    ids = [source.source_id for source in arriving]
    hashes = pairs_of(b"".join(source.fingerprint for source in arriving))
    bounds = np.cumsum([0, *(len(source.fingerprint) // PAIR_BYTES for source in arriving)])
    linked = []
    for index, source in enumerate(arriving):
        others = [*stored, (ids, hashes[: bounds[index]], bounds)]
        copies = set(find_copies(source.fingerprint, others)) if source.fingerprint else set()
        linked.append(source.model_copy(update={"copy_of": sorted(copies - {source.source_id})}))
    return linked


def nearest_train(splits: Iterable[str]) -> str:
    """The one that is least held out, or nothing if none is a split."""
    present = set(splits)
    return next((split for split in SPLITS if split in present), "")


class Family(NamedTuple):
    """Sources that a chain of groups and copies ties together."""

    name: str
    """For `split_of`."""
    splits: dict[str, str]
    """What the ledger has for each, by id."""


def families(ledger: pa.Table, source_ids: Collection[str]) -> Iterator[Family]:
    """Those of these sources, in the ledger's order."""
    if not source_ids:
        return
    rows = _relatives(ledger.select(["source_id", "group", "split", "copy_of"]), set(source_ids)).to_pydict()
    stored = dict(zip(rows["source_id"], rows["split"], strict=True))
    ties = (
        [id_, f"group:{group}", *copies] if group else [id_, *copies]
        for id_, group, copies in zip(rows["source_id"], rows["group"], rows["copy_of"], strict=True)
    )
    for family in components(stored, ties):
        name = min([member for member in family if member.startswith("group:")] or family)
        yield Family(name, {member: stored[member] for member in sorted(family) if member in stored})


def _relatives(ledger: pa.Table, ids: set[str]) -> pa.Table:
    """The ledger rows that any chain of groups and copies ties to these sources."""
    copies = pa.table({"source_id": pc.list_flatten(ledger["copy_of"])})
    copies = copies.append_column("by", ledger["source_id"].take(pc.list_parent_indices(ledger["copy_of"])))
    groups: set[str] = set()
    while True:
        rows = ledger.filter(pc.or_(is_in(ledger, "source_id", ids), is_in(ledger, "group", groups - {""})))
        more = {*rows["source_id"].to_pylist(), *pc.list_flatten(rows["copy_of"]).to_pylist()}
        more |= set(copies.filter(is_in(copies, "source_id", ids))["by"].to_pylist())
        if more <= ids and groups.issuperset(rows["group"].to_pylist()):
            return rows
        ids, groups = ids | more, groups.union(rows["group"].to_pylist())


def _catalogues(ledger: pa.Table) -> Iterator[Catalogue]:
    for page in ledger.to_batches():
        column = page["fingerprint"]
        _, offsets, data = column.buffers()
        bounds = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1] // PAIR_BYTES
        if bounds[-1] > bounds[0]:
            hashes = pairs_of(data[: bounds[-1] * PAIR_BYTES])[bounds[0] :]
            yield page["source_id"].to_pylist(), hashes, bounds - bounds[0]
