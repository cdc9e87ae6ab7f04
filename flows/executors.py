"""Executors that make each job a Prefect task. A task is given an order and returns a small record, never pixels."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from flows.artifacts import one_line
from pipelines.jobs import Order
from pipelines.workers import Processes, Workers, in_order
from storage.errors import FacemillError
from storage.progress import Progress
from storage.staging import Staged


class Errand:
    """A task's one argument. It is no dataclass or tuple, so Prefect and Dask pass it on without taking it apart."""

    def __init__(self, order: Order, workers: Workers, progress: Progress) -> None:
        self.order, self.workers, self.progress = order, workers, progress


def _label(parameters: dict[str, Any]) -> str:
    return one_line(parameters["errand"].order.job.label)


# The ledger decides what is done again, so Prefect keeps no results and no cache.
@task(name="job", task_run_name=_label, cache_policy=NO_CACHE, persist_result=False)  # type: ignore[arg-type]
def carry_out(errand: Errand) -> State[Any]:
    try:
        staged = errand.order.carry_out(errand.workers, errand.progress)
    except (FacemillError, OSError) as error:
        return Failed(message=one_line(error), data=error)
    for source in staged.sources:
        if source.outcome in ("failed", "partial"):
            return Failed(message=one_line(f"{source.origin}: {source.reason}"), data=staged)
    return Completed(message=f"Samples made: {staged.samples:,}", data=staged)


def staged_of(state: State[Any]) -> Staged:
    """A task that failed for its sources has staged their reasons. Any other failure stops the run."""
    result = getattr(state.data, "result", state.data)
    return result if isinstance(result, Staged) else cast(Staged, state.result())


class ThreadExecutor:
    """Tasks in this process, which share `processes` as the jobs of a command do."""

    def __init__(self, runner: ThreadPoolTaskRunner[Any], processes: Processes) -> None:
        self._runner, self._processes = runner, processes

    def map(self, orders: Iterable[Order], progress: Progress) -> Iterator[Staged]:
        def submit(order: Order) -> Future[State[Any]]:
            return self._runner.submit(carry_out, {"errand": Errand(order, self._processes, progress)}).wrapped_future

        return map(staged_of, in_order(submit, orders, 16 * self._processes.count))
