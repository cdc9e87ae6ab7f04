"""The one way into a dataset: skip what is done, run the rest, and commit as shards fill."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from facemill.common.progress import Progress
from facemill.pipelines.files import identify, printable, stamp_of
from facemill.pipelines.jobs import Executor, Job, Task
from facemill.pipelines.recipes import recalled
from facemill.pipelines.report import Report
from facemill.pipelines.stored import PathChanges, stored_sources
from facemill.pipelines.tally import Tally
from facemill.pipelines.variants.remake import VariantRemakes
from facemill.storage.admit import Admission, admit
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.kinds import KindName
from facemill.storage.layout import require_commits, require_room
from facemill.storage.records import Provenance, Source
from facemill.storage.settings import DatasetSettings
from facemill.storage.staging import Staged, discard, waiting
from facemill.storage.steward.erased import load_erased
from facemill.storage.steward.recovery import recoverable, unpin

_MAX_WAIT_S = 900  # slow runs show their progress in the dataset even before a shard is full
_ASKED_FOR = {"source_id", "recipe", "origin", "person", "licence", "consent_reference", "consent_scope"}
_ASKED_FOR |= {"consent_expires"}


class Intake:
    """One run's dealings with a dataset: ask `needs` of each source, then `run` the jobs for those that it does."""

    def __init__(self, dataset: Dataset, settings: DatasetSettings, progress: Progress) -> None:
        self.dataset, self._progress = dataset, progress
        self._staged = waiting(dataset)  # before the head is read, so that work committed in between is not missed
        self.base, self.stored = dataset.on_head(lambda head: (head, stored_sources(head)))
        if not self.base.number:
            require_room(dataset.store)
        self._recoverable = recoverable(self.base, [id_ for id_, row in self.stored.items() if row.pinned]).keys()
        self.stored |= {id_: self.stored[id_]._replace(pinned=False) for id_ in self._recoverable}
        self.settings = recalled(settings, self.base.manifest.settings.get("dataset"))
        self.tally = Tally(self.base)
        self.tally.compare_shares(self.settings)
        self.asked: set[str] = set()
        """The sources that this run was given."""
        self._hashed = {row.file_stamp: row.content_sha256 for row in self.stored.values()}
        self._erased, self._paths = load_erased(dataset), PathChanges(self.stored)
        self._pending: list[Staged] = []

    @property
    def report(self) -> Report:
        return self.tally.report

    def settings_of(self, source_id: str) -> str:
        """The settings that a source was built with, for `Recipes`."""
        return self.stored[source_id].settings if source_id in self.stored else ""

    def without_built(self, files: Iterable[str], outdate: Callable[[str], bool]) -> list[Path]:
        """Leave out untouched files that are built. It spares a large, finished folder the cost of `needs`."""
        left = []
        for file in files:
            with suppress(OSError):  # `identify` reports it
                row = self.stored.get(self._hashed.get(stamp_of(os.stat(file)), "")[:16])  # noqa: PTH116
                done = row and row.origin == file and row.outcome in ("built", "empty") and not row.retry
                if row and done and not outdate(row.settings):
                    self._paths.see(row.origin, row.source_id, row.file_stamp)
                    self.asked.add(row.source_id)
                    self.report.unchanged += 1
                    continue
            left.append(Path(file))
        return left

    def identify(self, files: Sequence[Path], kind: KindName) -> list[Source]:
        return identify(files, kind, self._hashed, self.fail, self._progress)

    def fail(self, path: Path, reason: str) -> None:
        """Report a file or folder that never became a source."""
        self.tally.add_problem("", printable(path), "failed", reason)

    def needs(self, source: Source, outdated: bool = False) -> bool:
        """Whether to build a source, which is `outdated` if this run asks for other samples of it than it has."""
        id_, row = source.source_id, self.stored.get(source.source_id)
        self._paths.see(source.origin, id_, source.file_stamp)
        if id_ in self.asked:
            self.report.unchanged += 1
            return False
        self.asked.add(id_)
        if self._erased.denies(source):
            self.tally.add_problem(id_, source.origin, "erased", self._erased.redact(source).reason)
            return False
        if row and (row.is_frozen or row.outcome == "erased" or not (outdated or row.retry)):
            self.tally.leave(row, source.origin, outdated)
            return False
        return True

    def resume(self, wanted: Callable[[Staged], bool]) -> list[Source]:
        """Take over work that a killed run left, for a run whose jobs are not known in advance."""
        self._pending += (taken := list(filter(wanted, self._staged)))
        return [source for result in taken for source in result.sources]

    def run(self, jobs: Iterable[Job], executor: Executor, provenance: Provenance, label: str) -> Report:
        """Run the jobs and commit their results. Jobs may come lazily."""
        if isinstance(jobs, Sequence):
            jobs = self._not_staged(jobs)
        if jobs:
            require_commits(self.dataset.store)
        self._progress.start(label, sum(job.weight for job in jobs) if isinstance(jobs, Sequence) else None)
        shard_bytes = self.settings.shard_mb * 1e6
        tail = self.base.manifest.shards[-1].tar.size_bytes if self.base.manifest.shards else 0
        size = sum(result.size_bytes for result in self._pending) + (tail if tail < 0.8 * shard_bytes else 0)
        due, remakes = time.monotonic() + _MAX_WAIT_S, VariantRemakes(self.base, self.stored)
        tasks = (Task(job, self.dataset, provenance, remakes.for_sources(job.sources())) for job in jobs)
        for result in executor.map(tasks, self._progress):
            self._pending.append(result)
            size += result.size_bytes
            if size >= shard_bytes or time.monotonic() > due:
                self._commit(provenance.operation)
                size, due = 0, time.monotonic() + _MAX_WAIT_S
        self._commit(provenance.operation, last=True)
        return self.tally.close()

    def _not_staged(self, jobs: Sequence[Job]) -> list[Job]:
        """A killed run's work is taken only in place of the very same job. That of a cancelled mistake never lands."""
        by_job, left = defaultdict(list), []
        for result in self._staged:
            by_job[result.job_id].append(result)
        for job in jobs:
            if done := [result for result in by_job.get(job.job_id, ()) if _answers(result, job)]:
                self._pending += done
            else:
                left.append(job)
        return left

    def _commit(self, operation: str, last: bool = False) -> None:
        results, self._pending = self._pending, []
        admission, notes = Admission(), list[str]()

        def change(draft: Draft) -> None:
            nonlocal admission, notes
            unpin(draft, self._recoverable & {source.source_id for result in results for source in result.sources})
            admission = admit(draft, results, self.settings) if results else Admission()
            if last:
                notes = self._paths.record(draft, self.tally.built | admission.sources.keys())
            admission.removed = draft.base.manifest.samples + admission.samples - draft.snapshot.manifest.samples

        commit(self.dataset, operation, change)
        discard(self.dataset, {result.job_id for result in results}, {result.folder for result in results})
        self.tally.add_commit(results, admission, self.stored)
        self.report.notes += notes


def _answers(result: Staged, job: Job) -> bool:
    asked, made = ([s.model_dump(include=_ASKED_FOR) for s in sources] for sources in (job.sources(), result.sources))
    return asked == made and not any(source.retry for source in result.sources)
