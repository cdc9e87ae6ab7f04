"""Signing a snapshot. The record is the approval; the event that tells Prefect of it can always be sent later."""

import re
from collections.abc import Sequence

import pyarrow as pa

from facemill.common.errors import FacemillError
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.steward.checks import Check, run_checks
from facemill.storage.steward.inventory import record_inventory
from facemill.storage.steward.journal import Signed, encode, load, signature

APPROVED_EVENT = "facemill.snapshot.approved"

_APPROVAL = re.compile(r"approvals/\d{6,}\.json")
_SHOWN_FAULTS = 5


class Approval(Signed):
    snapshot: int
    sha256: str
    """The hash of the snapshot's manifest."""
    automatic: bool = False
    checks: list[str] = []
    """The checks that it passed."""


class ChecksFailedError(FacemillError):
    """The snapshot was not approved."""


def approve(
    snapshot: Snapshot, who: str, why: str = "", threads: int = 1, unstored: pa.Table | None = None
) -> Approval:
    """Run every check, and sign."""
    return sign(snapshot, run_checks(snapshot, threads, unstored=unstored), who, why)


def sign(snapshot: Snapshot, checks: Sequence[Check], who: str, why: str = "", *, automatic: bool = False) -> Approval:
    """Record the approval if all `checks` passed. A snapshot that is approved already keeps its first approval."""
    if failed := [check for check in checks if not check.passed]:
        raise ChecksFailedError("\n".join([f"Snapshot {snapshot.number} is not approved.", *map(_explain, failed)]))
    approval = Approval(
        snapshot=snapshot.number,
        sha256=snapshot.sha256,
        who=signature(who),
        why=why,
        automatic=automatic,
        checks=[check.name for check in checks],
    )
    if snapshot.dataset.store.create(_path(snapshot.number), encode(approval)):
        record_inventory(snapshot)
    if not (recorded := approval_of(snapshot)):
        raise FacemillError(f"The manifest of snapshot {snapshot.number} was changed after its approval. Restore it.")
    return recorded


def approvals(dataset: Dataset) -> list[Approval]:
    """In the order of their snapshots."""
    found = [load(dataset.store, p, Approval) for p in dataset.store.sizes("approvals") if _APPROVAL.fullmatch(p)]
    return sorted(found, key=lambda approval: approval.snapshot)


def last_approved(dataset: Dataset, before: int | None = None) -> Approval | None:
    return next((a for a in reversed(approvals(dataset)) if before is None or a.snapshot < before), None)


def approval_of(snapshot: Snapshot) -> Approval | None:
    """The approval of exactly this manifest."""
    try:
        approval = load(snapshot.dataset.store, _path(snapshot.number), Approval)
    except FileNotFoundError:
        return None
    return approval if approval.sha256 == snapshot.sha256 else None


def unannounced(dataset: Dataset) -> list[Approval]:
    """Approvals that no server has been told of, and whose snapshots can still be trained on."""
    present = dataset.store.sizes("approvals")
    unsent = [approval for approval in approvals(dataset) if _path(approval.snapshot, "sent") not in present]
    return [approval for approval in unsent if not dataset.recorded(approval.snapshot).removed_files()]


def mark_announced(dataset: Dataset, approval: Approval) -> None:
    dataset.store.write(_path(approval.snapshot, "sent"), b"")


def _explain(check: Check) -> str:
    more = check.count - _SHOWN_FAULTS
    lines = check.faults[:_SHOWN_FAULTS] + ([f"... and {more:,} more"] if more > 0 else [])
    return "\n  ".join([f"Failed: {check.name}", *lines, *filter(None, [check.remedy])])


def _path(number: int, ending: str = "json") -> str:
    return f"approvals/{number:06d}.{ending}"
