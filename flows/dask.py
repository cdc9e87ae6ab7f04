"""Running a flow's jobs on the workers of a Dask cluster."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Future, KilledWorker
from distributed.client import FutureCancelledError
from prefect_dask.task_runners import DaskTaskRunner

from flows.executors import Errand, carry_out, staged_of
from pipelines.jobs import Order
from pipelines.workers import Inline, in_order
from storage.errors import FacemillError
from storage.progress import Progress
from storage.staging import Staged


class DaskExecutor:
    """Each worker writes its samples to the dataset itself, and the flow commits them."""

    def __init__(self, runner: DaskTaskRunner) -> None:
        self._runner = runner

    def map(self, orders: Iterable[Order], progress: Progress) -> Iterator[Staged]:
        if not (threads := sum(self._runner.client.nthreads().values())):  # type: ignore[no-untyped-call]
            progress.note(f"The Dask scheduler at {self._runner.address} has no workers. Waiting for one.")
        submitted: deque[Order] = deque()

        def submit(order: Order) -> Any:
            submitted.append(order)
            return _Attempt(self._submit(order))

        for staged in in_order(submit, orders, max(64, 16 * threads)):
            order = submitted.popleft()
            # Dask blames every task that a dead worker held, so a suspect runs once more, apart from the others.
            staged = staged or _Attempt(self._submit(order)).result()
            if staged is None:
                progress.note(f"{order.job.label} keeps killing its Dask worker.")
            progress.advance(order.job.weight)
            yield staged or order.crashed()

    def _submit(self, order: Order) -> Future[Any]:
        return self._runner.submit(carry_out, {"errand": Errand(order, Inline(), Progress())}).wrapped_future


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
