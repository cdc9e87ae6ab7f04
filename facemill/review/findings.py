"""What `link` and `audit` have found, as questions with two sides for a steward to settle."""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.pipelines.workers import WorkerCrashedError
from facemill.review.effects import merge_sentences
from facemill.review.sheets import Row
from facemill.review.view import SnapshotView
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import is_in
from facemill.storage.steward.decisions import Decision

if TYPE_CHECKING:
    from facemill.pipelines.people.audit import AuditReport

_STOP_LIMIT_S = 10


@dataclass(frozen=True)
class Finding:
    kind: Literal["same_person", "wrong_label", "near_duplicate"]
    labels: tuple[str, ...]
    """Of its left and right side."""
    evidence: str
    keys: tuple[str, ...] = ()
    """The pictures in question, where it is not about whole people. The last is the one to reject."""

    @property
    def digest(self) -> int:
        """Of the mark that dismisses it."""
        return int(hashlib.sha256(" ".join([self.kind, *sorted(self.keys)]).encode()).hexdigest()[:16], 16)


class Audit(Progress):
    """An audit embeds every face, so it runs only when asked for, and in the background."""

    def __init__(self) -> None:
        self.report: AuditReport | None = None
        self._thread: threading.Thread | None = None
        self._error, self._total, self._done = "", 0.0, 0.0
        self._stopping = False

    def run(self, snapshot: Snapshot) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._error, self._done = "", 0
            self._thread = threading.Thread(target=self._audit, args=[snapshot], daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """End its workers before Python's own exit does, which would print a traceback."""
        self._stopping = True
        if self._thread:
            self._thread.join(_STOP_LIMIT_S)

    def start(self, label: str, total: float | None) -> None:
        self._total = total or self._total

    def advance(self, amount: float) -> None:
        if self._stopping:
            raise FacemillError("The audit was stopped.")
        self._done += amount

    def status(self) -> Row:
        return {
            "running": bool(self._thread and self._thread.is_alive()),
            "share": min(1, self._done / (self._total or 1)),
            "error": self._error,
            "snapshot": self.report.snapshot if self.report else None,
        }

    def _audit(self, snapshot: Snapshot) -> None:
        from facemill.api.people import audit

        try:
            self.report = audit(snapshot.dataset.location, snapshot=snapshot.number, progress=self)
        except (FacemillError, OSError) as error:
            self._error = str(error)
        except WorkerCrashedError:
            self._error = "A worker of the audit crashed twice. It may have run out of memory."


def findings(view: SnapshotView, report: "AuditReport | None") -> list[Finding]:
    """Those that hold in this snapshot. The audit may be of an earlier one."""
    present = set(view.index().ids.to_pylist())
    seen = set(map(frozenset, view.snapshot.manifest.corrections.distinct))
    found = list(_found(view, report))
    keys = {key for finding in found for key in finding.keys}
    tables = view.snapshot.tables(["key", "identity_id"]) if keys else ()
    owners = {r["key"]: r["identity_id"] for rows in tables for r in rows.filter(is_in(rows, "key", keys)).to_pylist()}
    held = []
    for finding in found:
        moved = any(owners.get(key) != label for key, label in zip(finding.keys, finding.labels, strict=False))
        if (
            (about := frozenset(finding.keys or finding.labels)) not in seen
            and present >= {*finding.labels}
            and not moved
        ):
            seen.add(about)
            held.append(finding)
    return held


def unsettled(
    view: SnapshotView, found: Sequence[Finding], waiting: Sequence[Decision], marks: frozenset[int]
) -> list[Finding]:
    judged = [set(decision.targets) for decision in waiting if decision.action in ("merge", "distinct")]
    rejected = view.leaving(waiting) if any(finding.keys for finding in found) else set()
    return [
        finding
        for finding in found
        if (
            rejected.isdisjoint(finding.keys) and finding.digest not in marks
            if finding.keys
            else not any(labels.issuperset(finding.labels) for labels in judged)
        )
    ]


def side_by_side(view: SnapshotView, finding: Finding) -> Row:
    numbers = [view.number_of(label) for label in finding.labels]
    keys: list[pa.Array | None] = [pa.array([key]) for key in finding.keys] or [None, None]
    if finding.kind == "wrong_label":
        own = view.index().samples_of(numbers[1])["key"]
        keys.append(own.filter(pc.not_equal(own, finding.keys[0])) if len(own) > 1 else None)
    return {
        "kind": finding.kind,
        "evidence": finding.evidence,
        "keys": finding.keys,
        "mark": f"{finding.digest:016x}",
        "sides": view.outlines(numbers, keys),
        "effect": [] if finding.keys else merge_sentences(view, finding.labels),
    }


def _found(view: SnapshotView, report: "AuditReport | None") -> Iterator[Finding]:
    for row in view.snapshot.suggestions().to_pylist():
        yield Finding("same_person", (row["first"], row["second"]), f"Linking found a cosine of {row['cosine']:.2f}.")
    if not report:
        return
    for same in report.same_person:
        yield Finding("same_person", tuple(same.identity_ids), f"The audit found a cosine of {same.cosine:.2f}.")
    for stray in report.wrong_label:
        evidence = f"Its cosine with the others is {stray.cosine:.2f}."
        if stray.resembles:
            evidence += f" With {stray.resembles} it is {stray.resembles_cosine:.2f}."
        yield Finding("wrong_label", (stray.identity_id,) * 2, evidence, (stray.key,))
    for copy in report.near_duplicates:
        labels = tuple(picture.identity_id for picture in copy.pictures)
        yield Finding("near_duplicate", labels, f"Their pixels correlate at {copy.correlation:.2f}.", tuple(copy.keys))
