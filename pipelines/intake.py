"""The one way into a dataset: skip what is done, run the rest, and commit as shards fill."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from facemill.common.progress import Progress
from facemill.pipelines.jobs import Executor, Job, Task
from facemill.pipelines.registry import sha256_of
from facemill.pipelines.report import Report
from facemill.pipelines.workers import allowed_cores
from facemill.storage.admit import Admission, admit, is_settled
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.funnel import total
from facemill.storage.records import Provenance, Source
from facemill.storage.settings import DatasetSettings
from facemill.storage.staging import discard, waiting
from facemill.storage.status import Problem
from facemill.storage.steward.erased import load_erased

_STATE = ("recipe", "outcome", "retry", "pinned")
_PROBLEMS = ("failed", "partial", "refused", "gone", "erased")
_THREADED_BYTES = 1 << 18  # threads that hash smaller files only take turns at the interpreter
_MAX_WAIT_S = 900  # slow runs show their progress in the dataset even before a shard is full


def id_of(text: str) -> str:
    """An id for what has no content to hash."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def printable(path: Path) -> str:
    """A path as text that can be stored, even if its name is not valid Unicode."""
    return os.fsencode(path.resolve() if ".." in path.parts else path.absolute()).decode(errors="backslashreplace")


class Intake:
    """One run's dealings with a dataset: ask `needs` of each source, then `run` the jobs for those that it does."""

    def __init__(self, dataset: Dataset, settings: DatasetSettings, progress: Progress) -> None:
        self.dataset, self._settings, self._progress = dataset, settings, progress
        self._pending = waiting(dataset)  # before the head is read, so that work committed in between is not missed
        self.base = dataset.head()
        self.report = Report(dataset=dataset.location)
        ledger = self.base.ledger(["source_id", *_STATE]).to_pydict()
        self._state = dict(zip(ledger["source_id"], zip(*(ledger[name] for name in _STATE), strict=True), strict=True))
        self._resumed = {source.source_id: source for result in self._pending for source in result.sources}
        self._asked: set[str] = set()
        self._erased = load_erased(dataset)
        self._standing_problems: dict[str, str] = {}
        self._empty: list[str] = []
        self._rebuilt = self._pinned = self._copies = 0

    @cached_property
    def _hashed(self) -> dict[str, str]:
        ledger = self.base.ledger(["file_stamp", "content_sha256"]).to_pydict()
        return dict(zip(ledger["file_stamp"], ledger["content_sha256"], strict=True))

    def without_built(self, files: Iterable[str], recipe: str) -> list[Path]:
        """Leave out untouched files that `recipe` has built. It spares a large, finished folder the cost of `needs`."""
        left = []
        for file in files:
            with suppress(OSError):  # `identify` reports it
                id_ = self._hashed.get(_stamp(os.stat(file)), "")[:16]  # noqa: PTH116
                if self._state.get(id_, ())[:2] in ((recipe, "built"), (recipe, "empty")):
                    self._asked.add(id_)
                    self.report.unchanged += 1
                    continue
            left.append(Path(file))
        return left

    def identify(self, files: Sequence[Path], kind: str) -> list[Source]:
        """A ledger row for each file that can be read, with its content hash. Untouched files are not read again."""
        found: list[tuple[Path, int, str, Future[str] | None]] = []
        sources = []
        self._progress.start("Identifying files", len(files))
        pool = ThreadPoolExecutor(allowed_cores())
        try:
            for path in files:
                with self._reporting(path):
                    stamp = _stamp(stat := path.stat())
                    threaded = stat.st_size >= _THREADED_BYTES and not self._hashed.get(stamp)
                    found.append((path, stat.st_size, stamp, pool.submit(sha256_of, path) if threaded else None))
            for path, size, stamp, hashing in found:
                with self._reporting(path):
                    sha256 = hashing.result() if hashing else self._hashed.get(stamp) or sha256_of(path)
                    sources.append(
                        Source(
                            source_id=sha256[:16],
                            kind=kind,
                            origin=printable(path),
                            content_sha256=sha256,
                            file_stamp=stamp,
                            size_bytes=size,
                        )
                    )
                self._progress.advance(1)
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the files still queued
        return sources

    def fail(self, path: Path, reason: str) -> None:
        """Report a file that never became a source."""
        self.report.problems.append(Problem(source_id="", origin=printable(path), outcome="failed", reason=reason))

    @contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.fail(path, str(error.strerror))

    def needs(self, source: Source) -> bool:
        """Whether to build a source with its `recipe`. If not, the report says why."""
        id_, state, resumed = source.source_id, self._state.get(source.source_id), self._resumed.get(source.source_id)
        repeated = id_ in self._asked
        self._asked.add(id_)
        if not repeated and self._erased.bars(source):
            self.report.problems.append(_problem(self._erased.redact(source), source.origin))
            return False
        if repeated or (state and is_settled(source.recipe, *state)):
            if state and not repeated:
                recipe, outcome, _, pinned = state
                self._pinned += pinned and recipe != source.recipe and outcome != "erased"
                if outcome in _PROBLEMS:
                    self._standing_problems[id_] = source.origin
                    if outcome == "erased":
                        return False
            self.report.unchanged += 1
            return False
        return not (resumed and resumed.recipe == source.recipe and not resumed.retry)

    def supply_licence(self, licence: str, operation: str) -> None:
        """Give a licence to the stored sources asked about so far that have none. One on record may be a steward's."""

        def bare(snapshot: Snapshot) -> set[str]:
            rows = zip(*snapshot.ledger(["source_id", "licence", "outcome"]).to_pydict().values(), strict=True)
            return {id_ for id_, held, outcome in rows if not held and outcome != "erased"} & self._asked

        if ids := bare(self.base):
            stated = {"licence": licence}
            commit(self.dataset, operation, lambda draft: draft.set_fields(dict.fromkeys(bare(draft.base), stated)))
            self.report.notes.append(f"Sources whose licence is now recorded: {len(ids):,}.")

    def run(self, jobs: Iterable[Job], executor: Executor, provenance: Provenance, label: str) -> Report:
        """Run the jobs and commit their results, with any that a killed run left. Jobs may come lazily."""
        self._progress.start(label, sum(job.weight for job in jobs) if isinstance(jobs, Sequence) else None)
        shard_bytes = self._settings.shard_mb * 1e6
        tail = self.base.manifest.shards[-1].tar.size_bytes if self.base.manifest.shards else 0
        size = sum(result.size_bytes for result in self._pending) + (tail if tail < 0.8 * shard_bytes else 0)
        due = time.monotonic() + _MAX_WAIT_S
        for result in executor.map((Task(job, self.dataset, provenance) for job in jobs), self._progress):
            self._pending.append(result)
            size += result.size_bytes
            if size >= shard_bytes or time.monotonic() > due:
                self._commit(provenance.operation)
                size, due = 0, time.monotonic() + _MAX_WAIT_S
        self._commit(provenance.operation)
        return self._close()

    def _commit(self, operation: str) -> None:
        results, self._pending = self._pending, []
        if not results:
            return
        admission = Admission()

        def change(draft: Draft) -> None:
            nonlocal admission
            admission = admit(draft, results, self._settings)

        commit(self.dataset, operation, change)
        discard(self.dataset, {result.job_id for result in results}, {result.folder for result in results})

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
                report.problems.append(_problem(stored, source.origin))
        funnels = [source.funnel for source in admission.sources.values()] + [result.funnel for result in results]
        report.funnel = total([report.funnel, *funnels])
        report.samples += admission.samples
        self._rebuilt += admission.rebuilt

    def _close(self) -> Report:
        report, head = self.report, self.dataset.head()
        report.snapshot, report.total_samples = head.number, head.manifest.samples
        report.changed = head.number != self.base.number
        for id_, source in head.sources(self._standing_problems).items():
            report.problems.append(_problem(source, self._standing_problems[id_]))
        if self._empty:
            report.notes.append(
                f"Sources with no usable face: {len(self._empty):,}, such as {min(self._empty)}. "
                "`facemill sources` lists each, with what was dropped."
            )
        for count, note in (
            (self._rebuilt, "Sources built again because the settings or models changed"),
            (self._pinned, "Sources left as they are, despite new settings, because a steward has corrected them"),
            (self._copies, "Videos recognised as re-uploads, and kept in the split of the video that they repeat"),
        ):
            if count:
                report.notes.append(f"{note}: {count:,}.")
        return report


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_dev}:{stat.st_ino}"


def _problem(source: Source, origin: str) -> Problem:
    return Problem(source_id=source.source_id, origin=origin, outcome=source.outcome, reason=source.reason)
