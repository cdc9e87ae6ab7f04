"""A job turns some input into staged samples. An executor maps jobs over cores or machines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

from facemill.common.progress import Progress
from facemill.pipelines.faces.plugins import suspect_plugins
from facemill.pipelines.variants.remake import Remake, RemakingStage
from facemill.pipelines.workers import Processes, WorkerCrashedError, Workers, in_order
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance, Source
from facemill.storage.staging import Stage, Staged


@dataclass(frozen=True)
class JobContext:
    """What a job works with."""

    dataset: Dataset
    provenance: Provenance
    stage: Stage
    workers: Workers
    """For everything that is slow or reads untrusted media. `Job.run` itself shares a process with other jobs."""
    advance: Callable[[float], None]
    """Tell of a share of the job, 0 to 1, that has just been finished."""


class Job(ABC):
    """Must pickle, and stay small: it may be sent to another machine."""

    @property
    @abstractmethod
    def job_id(self) -> str:
        """Lower-case letters and digits, the same whenever the same work is asked for."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What an operator would call it."""

    @property
    def weight(self) -> float:
        """Its share of the progress bar, in any unit common to the run's jobs."""
        return 1

    @abstractmethod
    def run(self, context: JobContext) -> Staged:
        """Bad input becomes a source with an outcome and a reason. An exception stops the whole run."""

    @abstractmethod
    def sources(self) -> list[Source]:
        """The ledger rows to mark as failed if the job kills its worker."""


@dataclass(frozen=True)
class Task:
    """A job, and where its result goes."""

    job: Job
    dataset: Dataset
    provenance: Provenance
    remakes: Mapping[str, list[Remake]] = field(default_factory=dict)
    """The variants that the job's sources had, by source."""

    def run(self, workers: Workers, progress: Progress) -> Staged:
        done = 0.0

        def advance(share: float) -> None:
            nonlocal done
            progress.advance(min(share, 1 - done) * self.job.weight)
            done = min(1, done + share)

        place = self.dataset, self.job.job_id, self.provenance
        stage = RemakingStage(*place, self.remakes, workers) if self.remakes else Stage(*place)
        try:
            staged = self.job.run(JobContext(self.dataset, self.provenance, stage, workers, advance))
        except WorkerCrashedError:
            staged = self.crashed()
        advance(1)
        return staged

    def crashed(self) -> Staged:
        suspect_plugins(self.provenance.models, self.job.label)
        failure = {
            "outcome": "failed",
            "reason": "it crashed its worker, or the worker ran out of memory",
            "retry": True,
        }
        stage = Stage(self.dataset, self.job.job_id, self.provenance)
        return stage.finish([source.model_copy(update=failure) for source in self.job.sources()])


class Executor(Protocol):
    def map(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Staged]:
        """Results in the order given, taking tasks only a little ahead of them."""


class LocalExecutor:
    """Runs several jobs at once on shared processes, so that one long video and many short ones both fill the cores."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes

    def map(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Staged]:
        count = self._processes.count
        threads = ThreadPoolExecutor(2 * count)
        try:
            yield from in_order(lambda task: threads.submit(task.run, self._processes, progress), tasks, 16 * count)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
