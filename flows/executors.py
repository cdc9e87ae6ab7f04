"""Executors that make each job a Prefect task. Each returns a small record, never pixels."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.common.text import one_line
from facemill.pipelines.jobs import Task
from facemill.pipelines.workers import Processes, Workers, in_order
from facemill.storage.staging import Staged


class TaskArguments:
    """A task's one argument. It is no dataclass or tuple, so Prefect and Dask pass it on without taking it apart."""

    def __init__(self, task: Task, workers: Workers, progress: Progress) -> None:
        self.task, self.workers, self.progress = task, workers, progress


def _label(parameters: dict[str, Any]) -> str:
    return one_line(parameters["arguments"].task.job.label)


# The ledger decides what is done again, so Prefect keeps no results and no cache.
@task(name="job", task_run_name=_label, cache_policy=NO_CACHE, persist_result=False)  # type: ignore[arg-type]
def run_task(arguments: TaskArguments) -> State[Any]:
    try:
        staged = arguments.task.run(arguments.workers, arguments.progress)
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

    def map(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Staged]:
        def submit(task: Task) -> Future[State[Any]]:
            return self._runner.submit(
                run_task, {"arguments": TaskArguments(task, self._processes, progress)}
            ).wrapped_future

        return map(staged_of, in_order(submit, tasks, 16 * self._processes.count))
