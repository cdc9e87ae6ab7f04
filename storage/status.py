"""A snapshot in figures, from its manifest and ledger alone."""

from collections import Counter
from datetime import datetime

import pyarrow.compute as pc

from facemill.common.plurals import counted
from facemill.storage.dataset import Snapshot
from facemill.storage.funnel import Funnel
from facemill.storage.records import ModelUse, Record
from facemill.storage.schema import is_in
from facemill.storage.shards import COUNTED, tally

LISTED_PROBLEMS = 100


class Problem(Record):
    source_id: str
    origin: str
    outcome: str
    reason: str
    standing: bool = False
    """An earlier run has reported it."""

    @property
    def is_failure(self) -> bool:
        return self.outcome in ("failed", "partial")


class Status(Record):
    dataset: str
    snapshot: int
    sha256: str
    created: datetime | None
    operation: str
    sources: int
    outcomes: dict[str, int]
    copies: int
    identities: int
    samples: int
    counts: dict[str, dict[str, int]]
    size_bytes: int
    shards: list[str]
    tables: list[str]
    models: dict[str, ModelUse]
    funnel: Funnel
    problems: list[Problem]
    """The latest sources that failed, were built in part or are gone."""

    def facts(self) -> list[tuple[str, str]]:
        return [
            ("sources", _listed(self.outcomes) + (f"; {counted(self.copies, 're-uploads')}" if self.copies else "")),
            ("identities", f"{self.identities:,}"),
            ("samples", f"{self.samples:,}"),
            *((column, _listed(counts)) for column, counts in self.counts.items()),
            ("shards", f"{len(self.shards):,}, {self.size_bytes / 1e6:,.1f} MB"),
        ]


def status(snapshot: Snapshot) -> Status:
    manifest, store = snapshot.manifest, snapshot.dataset.store
    described = ["source_id", "origin", "outcome", "reason"]
    ledger = snapshot.ledger([*described, "identities", "copy_of"])
    problems = ledger.filter(is_in(ledger, "outcome", ["failed", "partial", "gone"])).select(described)
    counts: dict[str, Counter[str]] = {column: Counter() for column in COUNTED}
    for shard in manifest.shards:
        for column, counter in counts.items():
            counter.update(shard.counts[column])
    return Status(
        dataset=snapshot.dataset.location,
        snapshot=snapshot.number,
        sha256=snapshot.sha256,
        created=manifest.created,
        operation=manifest.operation,
        sources=ledger.num_rows,
        outcomes=tally(ledger["outcome"]),
        copies=len(pc.unique(pc.list_parent_indices(ledger["copy_of"]))),
        identities=len(pc.unique(pc.list_flatten(ledger["identities"]))),
        samples=manifest.samples,
        counts={column: dict(counter) for column, counter in counts.items()},
        size_bytes=sum(file.size_bytes for file in manifest.files),
        shards=[store.url(shard.tar.path) for shard in manifest.shards],
        tables=[store.url(shard.table.path) for shard in manifest.shards],
        models=manifest.models,
        funnel=manifest.funnel,
        problems=[Problem(**row) for row in problems[-LISTED_PROBLEMS:].to_pylist()],
    )


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"
