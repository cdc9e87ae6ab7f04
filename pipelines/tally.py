"""Counting what a run does, for its report."""

import shlex
from collections.abc import Mapping, Sequence

import pyarrow.compute as pc
from pydantic_core import from_json, to_json

from facemill.pipelines.files import id_of
from facemill.pipelines.report import Report
from facemill.pipelines.stored import StoredSource
from facemill.storage.admit import Admission
from facemill.storage.dataset import Snapshot
from facemill.storage.funnel import total
from facemill.storage.people.derive import recorded_settings_of
from facemill.storage.schema import is_in
from facemill.storage.settings import DatasetSettings
from facemill.storage.staging import Staged
from facemill.storage.status import Problem

_PROBLEMS = ("failed", "partial", "refused", "gone", "erased")
_PINNED = (
    "Sources left as they are, despite new settings, because an erasure trimmed them, or because facemill 0.1 "
    "corrected them in a snapshot that has been freed"
)
_REPORTED = "staging/failures.json"
"""Hashes of the problems that runs have reported and that have no ledger row."""


class Tally:
    def __init__(self, base: Snapshot) -> None:
        self.report = Report(dataset=base.dataset.location)
        self.built: set[str] = set()
        self._base = base
        self._recorded: set[Problem] = set()
        self._empty: list[str] = []
        self._rebuilt = self._pinned = self._copies = 0

    def add_problem(self, source_id: str, origin: str, outcome: str, reason: str) -> None:
        """One that the ledger will not record."""
        self.report.problems.append(Problem(source_id=source_id, origin=origin, outcome=outcome, reason=reason))

    def compare_shares(self, settings: DatasetSettings) -> None:
        """A run's shares place only the people whom it adds."""
        before = recorded_settings_of(self._base)
        names = [
            name for name in ("validation_share", "test_share") if getattr(settings, name) != getattr(before, name)
        ]
        if names and self._base.manifest.samples:
            options = " ".join(f"--{name.replace('_', '-')} {getattr(settings, name):g}" for name in names)
            self.report.notes.append(
                "The new shares apply only to people who are added from now on. To move those who are stored, run "
                f"`facemill resplit {shlex.quote(self.report.dataset)} {options}`."
            )

    def leave(self, row: StoredSource, origin: str, outdated: bool) -> None:
        """A stored source stays as it is."""
        self._pinned += row.pinned and outdated and row.outcome != "erased"
        self.report.unchanged += row.outcome != "erased"
        if row.outcome in _PROBLEMS:
            self._add_recorded(row.source_id, origin, row.outcome, row.reason, standing=True)

    def add_commit(self, results: Sequence[Staged], admission: Admission, before: Mapping[str, StoredSource]) -> None:
        report = self.report
        worked = {source.source_id: source for result in results for source in result.sources}
        for source in admission.lost:
            reason = "its staged work was removed by an erasure or a clean-up; run again"
            worked[source.source_id] = source.model_copy(update={"outcome": "failed", "reason": reason})
        for id_, source in worked.items():
            stored = admission.sources.get(id_, source)
            if id_ not in admission.sources and stored.outcome not in _PROBLEMS:
                report.unchanged += 1  # another run got there first
                continue
            report.outcomes[stored.outcome] = report.outcomes.get(stored.outcome, 0) + 1
            self._copies += bool(stored.copy_of)
            if stored.outcome == "empty":
                self._empty.append(source.origin)
            if stored.outcome in _PROBLEMS:
                again = id_ in before and (before[id_].outcome, before[id_].reason) == (stored.outcome, stored.reason)
                self._add_recorded(id_, source.origin, stored.outcome, stored.reason, standing=again)
        funnels = [source.funnel for source in admission.sources.values()] + [result.funnel for result in results]
        report.funnel = total([report.funnel, *funnels])
        report.samples += admission.samples
        report.removed += admission.removed
        self.built |= admission.sources.keys()
        self._rebuilt += admission.rebuilt

    def close(self) -> Report:
        report, head = self.report, self._base.dataset.head()
        report.snapshot, report.total_samples = head.number, head.manifest.samples
        report.changed = head.number != self._base.number
        if "identities" in report.funnel.counts:  # each video counted its own people, before they were linked
            ledger = head.dataset.on_head(lambda newest: newest.ledger(["source_id", "identities"]))
            labels = pc.list_flatten(ledger["identities"].filter(is_in(ledger, "source_id", self.built)))
            report.funnel.counts["identities"] = len(pc.unique(labels))
        if head.number and len(report.problems) > len(self._recorded):
            self._mark_repeats()
        if self._empty:
            report.notes.append(
                f"Sources with no usable face: {len(self._empty):,}, such as {min(self._empty)}. "
                "`facemill sources` lists each, with what was dropped."
            )
        standing = sum(problem.standing and problem.is_failure for problem in report.problems)
        for count, note in (
            (self._rebuilt, "Sources built again, as their settings, models or labels changed or you asked for it"),
            (self._pinned, _PINNED),
            (self._copies, "Videos recognised as re-uploads, and kept in the split of the video that they repeat"),
            (standing, "Inputs that an earlier run already reported as failed, and that do not fail this one"),
        ):
            if count:
                report.notes.append(f"{note}: {count:,}.")
        return report

    def _add_recorded(self, source_id: str, origin: str, outcome: str, reason: str, standing: bool) -> None:
        problem = Problem(source_id=source_id, origin=origin, outcome=outcome, reason=reason, standing=standing)
        self._recorded.add(problem)
        self.report.problems.append(problem)

    def _mark_repeats(self) -> None:
        store, problems = self._base.dataset.store, self.report.problems
        try:
            before = set(from_json(store.read(_REPORTED)))
        except FileNotFoundError:
            before = set()
        hashes = {p: id_of(p.model_dump_json()) for p in problems if p not in self._recorded and p.outcome != "erased"}
        problems[:] = [p.model_copy(update={"standing": True}) if hashes.get(p) in before else p for p in problems]
        if not before.issuperset(hashes.values()):
            store.write(_REPORTED, to_json(sorted(before.union(hashes.values()))))
