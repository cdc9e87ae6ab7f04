"""Exports and training runs, recorded so that an erasure's receipt can say where the data went."""

import hashlib
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.layout import own_files
from facemill.storage.records import Record
from facemill.storage.schema import is_in, read_table, write_table
from facemill.storage.steward.journal import current_user, encode, load


class Use(Record):
    use_id: str
    kind: Literal["export", "training"]
    what: str
    """The export's format, or the recipe."""
    where: str
    who: str
    when: datetime
    snapshot: int
    sha256: str


def record_use(
    snapshot: Snapshot,
    kind: Literal["export", "training"],
    where: str,
    what: str = "",
    source_ids: Collection[str] | None = None,
) -> Use:
    """Call before reading any picture: an erasure reads these last, so it misses no reader that got its faces."""
    if source_ids is None:
        ledger = snapshot.ledger(["source_id", "samples"])
        source_ids = ledger["source_id"].filter(pc.greater(ledger["samples"], 0)).to_pylist()
    ids = sorted(set(source_ids))
    use_id = hashlib.sha256(repr([snapshot.sha256, kind, where, what, ids]).encode()).hexdigest()[:16]
    use = Use(
        use_id=use_id,
        kind=kind,
        what=what,
        where=where.encode(errors="backslashreplace").decode(),
        who=current_user(),
        when=datetime.now(UTC),
        snapshot=snapshot.number,
        sha256=snapshot.sha256,
    )
    store = snapshot.dataset.store
    # The sources are listed here, since the snapshot's own ledger may be gone by the time that it matters.
    write_table(store, f"uses/{use_id}.parquet", pa.table({"source_id": pa.array(ids, pa.string())}))
    store.create(f"uses/{use_id}.json", encode(use))
    return use


def forget_use(dataset: Dataset, use: Use) -> None:
    """Unless the record is of an earlier reader, which went by the same name."""
    if use in uses(dataset):
        dataset.store.delete([f"uses/{use.use_id}.json", f"uses/{use.use_id}.parquet"])


def uses(dataset: Dataset) -> list[Use]:
    """Oldest first."""
    found = [load(dataset.store, path, Use) for path in own_files(dataset.store, "uses") if path.endswith(".json")]
    return sorted(found, key=lambda use: use.when)


def uses_of(dataset: Dataset, source_ids: frozenset[str]) -> list[Use]:
    def read_any(use: Use) -> bool:
        read = read_table(dataset.store, f"uses/{use.use_id}.parquet")
        return bool(pc.any(is_in(read, "source_id", source_ids)).as_py())

    return list(filter(read_any, uses(dataset)))
