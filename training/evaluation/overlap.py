"""Finding the people of a test among those that a model learned from."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from facemill.common.text import read_text
from facemill.pipelines.registry import sha256_of
from facemill.pipelines.sheets import folded
from facemill.storage.dataset import Snapshot
from facemill.training.runs import snapshot_of

LEFT_OUT_FILE = "left_out.txt"
"""In a run's folder: the ids of sources that it did not learn from, though its snapshot holds them."""
_COLUMNS = ["source_id", "split", "samples", "person", "searched_name", "content_sha256", "identities"]

Identifiers = Mapping[str, set[str]]
"""By person or by source, what it may be known by elsewhere: names, pseudonyms and the hashes of files."""


def identifiers_of_files(people: Mapping[Path, str]) -> Identifiers:
    identifiers: dict[str, set[str]] = defaultdict(set)
    for file, person in people.items():
        identifiers[person] |= {folded(person), sha256_of(file)} - {""}
    return identifiers


def identifiers_of_sources(snapshot: Snapshot, splits: Sequence[str]) -> Identifiers:
    return {
        row["source_id"]: {
            *map(folded, (row["person"], row["searched_name"], *row["identities"])),
            row["content_sha256"],
        }
        - {""}
        for row in snapshot.ledger(_COLUMNS).to_pylist()
        if row["samples"] and row["split"] in splits
    }


def learned_by(run: Path, splits: Sequence[str]) -> Identifiers:
    snapshot = snapshot_of(run)
    left_out = set(read_text(run / LEFT_OUT_FILE).split()) if (run / LEFT_OUT_FILE).exists() else set()
    return {
        source: identifiers
        for source, identifiers in identifiers_of_sources(snapshot, splits).items()
        if source not in left_out
    }


def shared(identifiers: Identifiers, others: Identifiers) -> Collection[str]:
    """Those of `identifiers` that are also among `others`."""
    known = set().union(*others.values())
    return sorted(name for name, own in identifiers.items() if own & known)
