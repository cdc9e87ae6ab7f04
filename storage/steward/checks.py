"""What must hold of a snapshot before it is approved."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import computed_field, model_validator

from facemill.common.errors import DamagedError
from facemill.common.progress import UNWATCHED, Progress
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.layout import DATA_FOLDERS, own_files
from facemill.storage.people.leaks import likely_leaks
from facemill.storage.people.splitting import is_closed_set
from facemill.storage.records import Record
from facemill.storage.schema import LOCATED, is_in, stack
from facemill.storage.steward.decisions import pending
from facemill.storage.steward.erased import unfinished
from facemill.storage.verify import verify

LISTED_FAULTS = 100
HASHES_MATCH = "Files match their hashes"
ONE_SPLIT_EACH = "No person is in two splits"
HAS_TERMS = "Every source has a licence or consent"
_LEDGER = ["source_id", "origin", "outcome", "reason", "split", "copy_of", "samples", "details"]
_SETTLING = (
    "`facemill link DIR` moves people whose split was drawn. For a split that you gave, confirm with "
    "`facemill link DIR --same A,B`, or dismiss with `--different A,B`."
)
_TERMS = ["licence", "consent_reference"]


class Check(Record):
    name: str
    faults: list[str] = []
    count: int = 0
    """How many faults there are. Only the first are listed."""
    remedy: str = ""
    notes: list[str] = []
    """Things for a steward to judge, which do not fail the check."""

    @model_validator(mode="before")
    @classmethod
    def _counted(cls, fields: dict[str, Any]) -> dict[str, Any]:
        faults = fields.get("faults", [])
        return {"count": len(faults)} | fields | {"faults": _listed(faults, fields.get("count"))}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.faults


def run_checks(
    snapshot: Snapshot,
    threads: int = 1,
    progress: Progress = UNWATCHED,
    hashes: bool = True,
    unstored: pa.Table | None = None,
    approved: bool = False,
) -> list[Check]:
    """Without `hashes`, only tables and the sizes of files are read.

    `unstored` has vectors of people for whom the snapshot has none. If it is `approved`, no decision was waiting
    then, and those made since are for a later snapshot.
    """
    checks = []
    if hashes:
        faults = verify(snapshot, threads, progress)
        checks.append(Check(name=HASHES_MATCH, faults=faults, remedy="Restore them from a backup."))
    else:
        checks.append(_present(snapshot))
    try:
        ledger = snapshot.ledger(_LEDGER + _TERMS)
        used = ledger.filter(pc.greater(ledger["samples"], 0))
        checks += [_people(snapshot, used, unstored), _copies(used), _terms(used), _consent(snapshot, used)]
    except (DamagedError, FileNotFoundError) as error:
        checks.append(Check(name="Tables can be read", faults=[str(error)], remedy="Restore them from a backup."))
    return [*checks, _settled(snapshot, approved)]


def without_terms(ledger: pa.Table) -> pa.Table:
    """The ledger rows that have samples but neither a licence nor a consent record."""
    bare = pc.and_(is_in(ledger, "licence", [""]), is_in(ledger, "consent_reference", [""]))
    return ledger.filter(pc.and_(bare, pc.greater(ledger["samples"], 0)))


def ids_without_terms(snapshot: Snapshot) -> list[str]:
    ledger = snapshot.ledger(["source_id", "samples", "licence", "consent_reference"])
    return list(without_terms(ledger)["source_id"].to_pylist())


def _present(snapshot: Snapshot) -> Check:
    sizes = own_files(snapshot.dataset.store, *DATA_FOLDERS)
    faults = [
        f"{file.path}: {'its size is not the one recorded' if file.path in sizes else 'missing'}"
        for file in snapshot.manifest.files
        if sizes.get(file.path) != file.size_bytes
    ]
    return Check(name="Every file is there, at its size", faults=faults, remedy="Restore them from a backup.")


def _people(snapshot: Snapshot, used: pa.Table, unstored: pa.Table | None) -> Check:
    columns = ["identity_id", "split", "source_id"]
    seen = stack([rows.group_by(columns).aggregate([]) for rows in snapshot.tables(columns)], LOCATED, columns)
    marked = used.filter(pc.match_substring(used["details"], "closed-set")).to_pylist()
    closed = [row["source_id"] for row in marked if is_closed_set(row["details"])]
    seen = seen.append_column("closed", is_in(seen, "source_id", closed))
    people = seen.group_by("identity_id").aggregate([("split", "distinct"), ("closed", "all")])
    torn = people.filter(pc.greater(pc.list_value_length(people["split_distinct"]), 1)).sort_by("identity_id")
    faults = [
        f"{row['identity_id']} is in {' and '.join(sorted(row['split_distinct']))}"
        for row in torn.filter(pc.invert(torn["closed_all"])).to_pylist()
    ]
    exempt, leaks, notes = torn.num_rows - len(faults), likely_leaks(snapshot, unstored), list[str]()
    for leak in leaks.found:
        pair = " and ".join(f"{label} in {split}" for label, split in zip(leak.labels, leak.splits, strict=True))
        (faults if leak.sure else notes).append(
            f"{pair} {'are' if leak.sure else 'may be'} one person (cosine {leak.cosine:.2f})"
        )
    notes = _listed(notes) + [_SETTLING] * bool(notes and not faults)
    if leaks.not_compared:
        cause = "Approval compares them." if unstored is None else "There is no embedder, so this check could not look."
        notes.append(
            f"People whose faces were not compared with those of other splits: {leaks.not_compared:,}. {cause}"
        )
    if exempt:
        notes.append(f"People in several splits by design, under the closed-set protocol: {exempt:,}")
    return Check(name=ONE_SPLIT_EACH, faults=faults, remedy=_SETTLING, notes=notes)


def _copies(used: pa.Table) -> Check:
    columns = used.select(["source_id", "split", "copy_of"]).to_pydict()
    splits = dict(zip(columns["source_id"], columns["split"], strict=True))
    faults = [
        f"{id_} in {split} repeats {other} in {splits[other]}"
        for id_, split, copies in zip(*columns.values(), strict=True)
        for other in copies
        if splits.get(other, split) != split
    ]
    return Check(name="No re-upload is in two splits", faults=faults, remedy="Reject one of each pair.")


def _terms(used: pa.Table) -> Check:
    gone, bare = used.filter(is_in(used, "outcome", ["gone"])), without_terms(used)
    return Check(
        name=HAS_TERMS,
        faults=_sources(bare, "has neither"),
        count=bare.num_rows,
        remedy='Record the terms under which you use them: facemill licence DIR "TERMS"',
        notes=_sources(gone, "has been taken down where it was published; erase it or keep it"),
    )


def _consent(snapshot: Snapshot, used: pa.Table) -> Check:
    lacking = used.filter(is_in(used, "source_id", Permission(snapshot.dataset).without_consent))
    return Check(
        name="No consent has expired",
        faults=_sources(lacking, "is past the end of its consent, has withdrawn it, or is outside its scope"),
        count=lacking.num_rows,
        remedy="Ingest the renewed consent, or run `facemill enforce-retention`.",
    )


def _settled(snapshot: Snapshot, approved: bool) -> Check:
    dataset = snapshot.dataset
    waiting = [] if approved else pending(dataset, snapshot)
    faults = [] if snapshot.manifest.samples else ["it has no samples"]
    faults += [f"decision {entry.number} is not applied; apply or undo it in `facemill review`" for entry in waiting]
    faults += [f"erasure {order.erasure_id} is unfinished; run it again" for order in unfinished(dataset)]
    return Check(name="It has samples, and no decision or erasure is pending", faults=faults)


def _sources(rows: pa.Table, fault: str) -> list[str]:
    first = rows.select(["source_id", "origin"]).slice(0, LISTED_FAULTS).to_pylist()
    return _listed([f"{row['source_id']} ({row['origin']}) {fault}" for row in first], rows.num_rows)


def _listed(faults: list[str], count: int | None = None) -> list[str]:
    more = (count or len(faults)) - LISTED_FAULTS
    return faults[:LISTED_FAULTS] + ([f"... and {more:,} more"] if more > 0 else [])
