"""Choosing splits. Sources that share a group, or are copies of each other, always share a split."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def assign_splits(snapshot: Snapshot, arriving: Sequence[Source], settings: DatasetSettings) -> dict[str, str]:
    """The split of each arriving source, and of each stored source that has to move, by id.

    Stored sources keep their split. Only where a newcomer ties two splits together do they move, and then
    towards `train`, so that nothing that may have been trained on is ever held out.
    """
    ledger = _relatives(snapshot, arriving).to_pydict()
    stored = dict(zip(ledger["source_id"], ledger["split"], strict=True))
    asked = {source.source_id: source.split for source in arriving}
    neighbours: dict[str, list[str]] = defaultdict(list)
    links = [*zip(ledger["source_id"], ledger["group"], ledger["copy_of"], strict=True)]
    for id_, group, copies in links + [(source.source_id, source.group, source.copy_of) for source in arriving]:
        for other in [f"group:{group}", *copies] if group else copies:
            neighbours[id_].append(other)
            neighbours[other].append(id_)
    splits: dict[str, str] = {}
    for id_ in asked:
        if id_ in splits:
            continue
        family, frontier = {id_}, {id_}
        while frontier := {other for member in frontier for other in neighbours[member]} - family:
            family |= frontier
        taken = {split for member in family for split in (stored.get(member), asked.get(member))}
        named = [member for member in family if member.startswith("group:")]
        split = next((s for s in SPLITS if s in taken), None) or split_of(min(named or family), settings)
        splits |= {member: split for member in family if member in asked or stored.get(member, split) != split}
    return splits


def reunite(snapshot: Snapshot, settings: DatasetSettings) -> dict[str, str]:
    """The sources that must move, and where to, for each person that a steward has merged to be in one split."""
    people = set(snapshot.manifest.corrections.merged.values())
    if not people:
        return {}
    ledger = snapshot.ledger(["source_id", "split", "identities"]).to_pydict()
    ties = [
        Source(source_id=id_, kind="video", origin="", group=f"person:{person}")
        for id_, identities in zip(ledger["source_id"], ledger["identities"], strict=True)
        for person in people.intersection(identities)
    ]
    stored = dict(zip(ledger["source_id"], ledger["split"], strict=True))
    return {id_: split for id_, split in assign_splits(snapshot, ties, settings).items() if split != stored[id_]}


def _relatives(snapshot: Snapshot, arriving: Sequence[Source]) -> pa.Table:
    """The ledger rows that any chain of groups and copies ties to `arriving`."""
    ledger = snapshot.ledger(["source_id", "group", "split", "copy_of"]).combine_chunks()
    copies = pa.table({"source_id": pc.list_flatten(ledger["copy_of"])})
    copies = copies.append_column("by", ledger["source_id"].take(pc.list_parent_indices(ledger["copy_of"])))
    ids = {id_ for source in arriving for id_ in (source.source_id, *source.copy_of)}
    groups = {source.group for source in arriving}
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
