"""What every flow is made of: its decorator, the executor and progress of its jobs, and its ending."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Flow, flow, get_client, get_run_logger
from prefect.runtime import deployment
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.callables import call_with_parameters, get_call_parameters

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

DEFAULTS = Settings()
"""The default of a flow's `settings` parameter. It changes nothing that the deployment or `facemill.toml` sets."""


def facemill_flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Like Prefect's `flow`, but `settings` arrives complete, and a user's error fails the run with no traceback."""
    drop_explained_tracebacks()

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            parameters = get_call_parameters(function, args, kwargs)
            try:
                if "settings" in parameters:
                    parameters["settings"] = _complete(parameters["settings"])
                return call_with_parameters(function, parameters)
            except (FacemillError, OSError) as error:
                return cast(R, Failed(message=one_line(error), data=error))

        return flow(name=name)(run)

    return decorate


@contextmanager
def running(settings: Settings, preload: Sequence[str] = ()) -> Iterator[tuple[Executor, Progress]]:
    """An executor with a task per job, here or on Dask, and the run's progress. `preload` is for `Processes`."""
    with ExitStack() as stack:
        progress = stack.enter_context(RunProgress())
        if address := settings.schedule.dask_address:
            if not find_spec("prefect_dask"):
                raise UsageError("schedule.dask_address needs Dask: pip install 'facemill[dask]'")
            from facemill.flows.dask import dask_executor

            yield stack.enter_context(dask_executor(address)), progress
        else:
            processes = Processes(settings.schedule.workers, preload)
            runner: ThreadPoolTaskRunner[Any] = stack.enter_context(ThreadPoolTaskRunner(2 * processes.count))
            # The processes stop first, since the runner waits for the tasks that wait for them.
            yield ThreadExecutor(runner, stack.enter_context(processes)), progress


def close_with(report: Report) -> Report:
    """Log and publish a report. If an input failed, so does the run, though the others are committed."""
    log = get_run_logger()
    for problem in report.problems[:LISTED_PROBLEMS]:
        log.warning("%s", one_line(f"{problem.outcome}: {problem.origin}: {problem.reason}"))
    for line in (*report.notes, report.headline()):
        log.info("%s", one_line(line))
    publish_report(report)
    if failures := report.failures:
        which = "1 source failed:" if len(failures) == 1 else f"{len(failures):,} sources failed, the first being"
        raise FacemillError(f"{which} {failures[0].origin} ({failures[0].reason}). {report.headline()}")
    return report


def _complete(given: Settings) -> Settings:
    """The keys that a run gives, over its deployment's settings, or over `facemill.toml` where there are none."""
    deployed = {}
    if deployment.id:
        with get_client(sync_client=True) as client:
            deployed = client.read_deployment(deployment.id).parameters
    base = deployed.get("settings") or load_settings().model_dump(exclude_unset=True)
    return Settings.model_validate(_overlay(base, given.model_dump(exclude_unset=True)))


def _overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in top if isinstance(top[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **top, **{key: _overlay(base[key], top[key]) for key in both}}
