"""What every flow is made of: its decorator, the executor and progress of its jobs, and its ending."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, cast

from prefect import Flow, flow, get_client, get_run_logger
from prefect.runtime import deployment
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner

from facemill.api.reports import problem_rows
from facemill.api.running import Runner
from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.common.text import one_line
from facemill.flows.artifacts import LISTED_PROBLEMS, publish_report
from facemill.flows.executors import ThreadExecutor
from facemill.flows.logs import drop_explained_tracebacks
from facemill.flows.progress import RunProgress
from facemill.pipelines.jobs import Executor
from facemill.pipelines.report import Report
from facemill.pipelines.workers import Processes
from facemill.settings import Settings, load_settings

P = ParamSpec("P")
R = TypeVar("R")


class JobArguments(TypedDict):
    """What a flow passes on to a job that adds samples."""

    workers: int | None
    config: Literal[False]
    settings: Settings
    progress: Progress
    runner: Runner


def facemill_flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Like Prefect's `flow`, but a user's error fails the run with no traceback."""
    drop_explained_tracebacks()

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except (FacemillError, OSError) as error:
                return cast(R, Failed(message=one_line(error), data=error))

        return flow(name=name)(run)

    return decorate


def run_settings(given: Settings | None) -> Settings:
    """The keys that a run gives, over its deployment's settings, or over `facemill.toml` where there are none."""
    deployed = None
    if deployment.id:
        with get_client(sync_client=True) as client:
            deployed = client.read_deployment(deployment.id).parameters.get("settings")
    return load_settings(False if deployed else None, deployed, given)


@contextmanager
def running(given: Settings | None) -> Iterator[JobArguments]:
    """Has a job report to the flow run, and run its parts as Prefect tasks, here or on Dask."""
    settings = run_settings(given)
    runner = functools.partial(_dask_runner, address) if (address := settings.schedule.dask_address) else _thread_runner
    with RunProgress() as progress:
        yield JobArguments(
            workers=settings.schedule.workers, config=False, settings=settings, progress=progress, runner=runner
        )


def log_report(report: Report, headline: str) -> None:
    log = get_run_logger()
    for row in problem_rows(report.problems)[:LISTED_PROBLEMS]:
        log.warning("%s", one_line(": ".join(row)))
    for line in (*report.notes, headline):
        log.info("%s", one_line(line))


def close_with(report: Report) -> Report:
    """Log and publish a report. If an input failed, so does the run, though the others are committed."""
    log_report(report, report.headline())
    publish_report(report)
    if failures := report.failures:
        which = "1 source failed:" if len(failures) == 1 else f"{len(failures):,} sources failed, the first being"
        raise FacemillError(f"{which} {failures[0].origin} ({failures[0].reason}). {report.headline()}")
    return report


@contextmanager
def _thread_runner(workers: int | None, preload: Sequence[str]) -> Iterator[Executor]:
    processes = Processes(workers, preload)
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(2 * processes.count)
    with runner, processes:  # the processes stop first, since the runner waits for the tasks that wait for them
        yield ThreadExecutor(runner, processes)


def _dask_runner(address: str, workers: int | None, preload: Sequence[str]) -> AbstractContextManager[Executor]:
    if not find_spec("prefect_dask"):
        raise UsageError("schedule.dask_address needs Dask: pip install 'facemill[dask]'")
    from facemill.flows.dask import dask_executor

    return dask_executor(address)
