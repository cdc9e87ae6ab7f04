"""Running a flow's jobs on the workers of a Dask cluster."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Future, KilledWorker
from distributed.client import FutureCancelledError
from prefect_dask.task_runners import DaskTaskRunner

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.flows.executors import TaskArguments, run_task, staged_of
from facemill.pipelines.jobs import Task
from facemill.pipelines.workers import Inline, in_order
from facemill.storage.staging import Staged


class DaskExecutor:
    """Each worker writes its samples to the dataset itself, and the flow commits them."""

    def __init__(self, runner: DaskTaskRunner) -> None:
        self._runner = runner

    def map(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Staged]:
        if not (threads := sum(self._runner.client.nthreads().values())):  # type: ignore[no-untyped-call]
            progress.note(f"The Dask scheduler at {self._runner.address} has no workers. Waiting for one.")
        submitted: deque[Task] = deque()

        def submit(task: Task) -> Any:
            submitted.append(task)
            return _Attempt(self._submit(task))

        for staged in in_order(submit, tasks, max(64, 16 * threads)):
            task = submitted.popleft()
            # Dask blames every task that a dead worker held, so a suspect runs once more, apart from the others.
            staged = staged or _Attempt(self._submit(task)).result()
            if staged is None:
                progress.note(f"{task.job.label} keeps killing its Dask worker.")
            progress.advance(task.job.weight)
            yield staged or task.crashed()

    def _submit(self, task: Task) -> Future[Any]:
        return self._runner.submit(run_task, {"arguments": TaskArguments(task, Inline(), Progress())}).wrapped_future


class _Attempt:
    """A future whose result is None if Dask gave the task up for killing workers."""

    def __init__(self, future: Future[Any]) -> None:
        self._future, self.done, self.cancel = future, future.done, future.cancel

    def result(self) -> Staged | None:
        try:
            return staged_of(self._future.result())
        except KilledWorker:
            return None
        except FutureCancelledError as error:
            raise FacemillError("The Dask scheduler was lost. Finished work is kept: run again.") from error


@contextmanager
def dask_executor(address: str) -> Iterator[DaskExecutor]:
    with DaskTaskRunner(address=address) as runner:
        try:
            _ = runner.client  # connects
        except (OSError, ValueError) as error:
            raise FacemillError(f"No Dask scheduler answers at {address} (schedule.dask_address): {error}") from error
        yield DaskExecutor(runner)
