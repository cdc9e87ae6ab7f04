"""Finding the people of a test among those that a model learned from."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from facemill.common.text import read_text
from facemill.pipelines.registry import sha256_of
from facemill.pipelines.sheets import folded
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.kinds import KINDS
from facemill.training.runs import read_record, snapshot_of

LEFT_OUT_FILE = "left_out.txt"
"""In a run's folder: the ids of sources that it did not learn from, though its snapshot holds them."""
_COLUMNS = ["source_id", "kind", "person", "searched_name", "content_sha256"]

Identifiers = Mapping[str, set[str]]
"""By person or by source, what it may be known by elsewhere: names, pseudonyms and the hashes of files."""


def identifiers_of_files(people: Mapping[Path, str]) -> Identifiers:
    identifiers: dict[str, set[str]] = defaultdict(set)
    for file, person in people.items():
        identifiers[person] |= {folded(person), sha256_of(file)} - {""}
    return identifiers


def identifiers_of_sources(snapshot: Snapshot, splits: Sequence[str]) -> Identifiers:
    """Of the sources that have samples in `splits`. A video's people may be in several, and only these count."""
    identifiers: dict[str, set[str]] = defaultdict(set)
    for source_id, identity_id, split in _appearances(snapshot):
        if split in splits:
            identifiers[source_id].add(folded(identity_id))
    for row in snapshot.ledger(_COLUMNS).to_pylist():
        if row["source_id"] in identifiers:
            identifiers[row["source_id"]] |= _names(row)
    return identifiers


def identifiers_of_people(snapshot: Snapshot, samples: pa.Table) -> Identifiers:
    """Of the people of `samples`. A video's hash or searched name that spans splits identifies none of them."""
    ledger = {row["source_id"]: row for row in snapshot.ledger(_COLUMNS).to_pylist()}
    splits_of = defaultdict(set)
    for source_id, _, split in _appearances(snapshot):
        if not KINDS[ledger[source_id]["kind"]].stated_labels:
            for name in _names(ledger[source_id]):
                splits_of[name].add(split)
    identifiers: dict[str, set[str]] = defaultdict(set)
    for row in samples.select(["identity_id", "source_id"]).to_pylist():
        names = {name for name in _names(ledger[row["source_id"]]) if len(splits_of[name]) < 2}
        identifiers[row["identity_id"]] |= {folded(row["identity_id"]), *names}
    return identifiers


def _appearances(snapshot: Snapshot) -> Iterator[tuple[str, str, str]]:
    columns = ["source_id", "identity_id", "split"]
    distinct = snapshot.tracklets(columns).group_by(columns, use_threads=False).aggregate([])
    return zip(*(distinct[column].to_pylist() for column in columns), strict=True)


def _names(source: Mapping[str, str]) -> set[str]:
    return {folded(source["person"]), folded(source["searched_name"]), source["content_sha256"]} - {""}


def learned_by(run: Path, splits: Sequence[str], elsewhere: Dataset | None = None) -> Identifiers:
    snapshot = snapshot_of(run, elsewhere)
    left_out = set(read_text(run / LEFT_OUT_FILE).split()) if (run / LEFT_OUT_FILE).exists() else set()
    left_out.update(read_record(run).unselected)
    return {
        source: identifiers
        for source, identifiers in identifiers_of_sources(snapshot, splits).items()
        if source not in left_out
    }


def shared(identifiers: Identifiers, others: Identifiers) -> Collection[str]:
    """Those of `identifiers` that are also among `others`."""
    known = set().union(*others.values())
    return sorted(name for name, own in identifiers.items() if own & known)
