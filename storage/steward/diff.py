"""What changed between two snapshots."""

from collections import Counter
from typing import Any

from facemill.common.settings import flatten
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Manifest, Record
from facemill.storage.schema import LEDGER, read_table, stack
from facemill.storage.shards import COUNTED
from facemill.storage.steward.changes import SOURCE_VALUES, Change, State, people_changes, source_changes

_COMPARED = ["source_id", "recipe", "identities", *SOURCE_VALUES]


class Diff(Record):
    old: int
    new: int
    samples_before: int
    samples_after: int
    counts: dict[str, dict[str, int]]
    """The change in samples, by split, crop, variant and spectrum."""
    shards_added: list[str]
    shards_removed: list[str]
    settings: list[str]
    """Each setting or model that differs, with both values."""
    detailed: bool = False
    """False where an erasure or a clean-up has removed a ledger, so that the lists below cannot be made."""
    sources_added: list[str] = []
    sources_removed: list[str] = []
    """Those that had samples and now have none."""
    sources_changed: list[str] = []
    identities_added: list[str] = []
    identities_removed: list[str] = []
    sources: list[Change] = []
    people: list[Change] = []
    """With `sources`, only where names and values were asked for."""


def diff(old: Snapshot, new: Snapshot, *, named: bool = False) -> Diff:
    before, after = old.manifest, new.manifest
    counts = {}
    for column in COUNTED:
        change = _counts(after, column)
        change.subtract(_counts(before, column))
        counts[column] = {value: number for value, number in sorted(change.items()) if number}
    shards = [{shard.tar.path for shard in manifest.shards} for manifest in (before, after)]
    was, now = _settings(before), _settings(after)
    totals = Diff(
        old=old.number,
        new=new.number,
        samples_before=before.samples,
        samples_after=after.samples,
        counts=counts,
        shards_added=sorted(shards[1] - shards[0]),
        shards_removed=sorted(shards[0] - shards[1]),
        settings=[
            f"{key}: {was[key]} -> {now[key]}" for key in sorted(was.keys() & now.keys()) if was[key] != now[key]
        ],
    )
    try:
        ids = _details(old, new)
        return totals.model_copy(update={"detailed": True, **ids, **(_named(old, new, ids) if named else {})})
    except FileNotFoundError:
        return totals


def _details(old: Snapshot, new: Snapshot) -> dict[str, list[str]]:
    before, after = _rows(old, new), _rows(new, old)
    differing = {id_ for id_ in before.keys() | after.keys() if before.get(id_) != after.get(id_)}
    added = after.keys() - before.keys()
    removed = {
        id_ for id_ in differing - added if id_ not in after or before[id_]["samples"] > 0 == after[id_]["samples"]
    }
    was, now = (set(s.ledger(["identities"])["identities"].combine_chunks().flatten().to_pylist()) for s in (old, new))
    return {
        "sources_added": sorted(added),
        "sources_removed": sorted(removed),
        "sources_changed": sorted(differing - added - removed),
        "identities_added": sorted(now - was),
        "identities_removed": sorted(was - now),
    }


def _named(old: Snapshot, new: Snapshot, ids: dict[str, list[str]]) -> dict[str, list[Change]]:
    kinds: dict[str, State] = {"sources_added": "new", "sources_removed": "gone", "sources_changed": "changed"}
    states = {id_: state for kind, state in kinds.items() for id_ in ids[kind]}
    return {"sources": source_changes(old, new, states), "people": people_changes(old, new)}


def _rows(snapshot: Snapshot, other: Snapshot) -> dict[str, dict[str, Any]]:
    """The ledger rows on pages that `other` does not share."""
    own = [page for page in snapshot.manifest.ledger if page not in other.manifest.ledger]
    pages = [read_table(snapshot.dataset.store, page.path, _COMPARED) for page in own]
    return {row["source_id"]: row for row in stack(pages, LEDGER, _COMPARED).to_pylist()}


def _counts(manifest: Manifest, column: str) -> Counter[str]:
    return sum((Counter(shard.counts[column]) for shard in manifest.shards), Counter())


def _settings(manifest: Manifest) -> dict[str, object]:
    models = {role: f"{use.name} ({use.sha256[:12]})" for role, use in manifest.models.items()}
    return flatten(manifest.settings) | models
