"""Serving every deployment from one process, with no work pool."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from facemill.common.errors import FacemillError
from facemill.flows.announce import announce_missed
from facemill.flows.deployments import Deployment
from facemill.flows.server import connected, is_up, local_server
from facemill.settings import Settings

_POLL_S = 2
_PATIENCE_S = 30


def serve(deployments: list[Deployment], settings: Settings, port: int, ready: Callable[[str], None]) -> None:
    """Run until interrupted, on the configured server or a new local one. `ready` is given the API's address."""
    served = [_for_runner(deployment, settings) for deployment in deployments]
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():  # so that the server is not left behind
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
            signal.signal(signal.Signals[name], signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt, TerminationSignal):
        url = get_current_settings().api.url or stack.enter_context(local_server(port))
        with connected(url):
            runner = Runner("facemill", query_seconds=_POLL_S)
            for deployment in served:
                runner.add_deployment(deployment)
            announce_missed(settings.schedule.dataset)
            ready(url)
            asyncio.run(_run_while_up(runner, url))


async def _run_while_up(runner: Runner, url: str) -> None:
    """Sit out a restart of the server. If it stays away, say so before Prefect gives up with a page of tracebacks."""
    serving, seen = asyncio.create_task(runner.start()), time.monotonic()
    while not (await asyncio.wait([serving], timeout=_POLL_S))[0]:
        if await asyncio.to_thread(is_up, url):
            seen = time.monotonic()
        elif time.monotonic() - seen > _PATIENCE_S:
            runner.pause_on_shutdown = False
            logging.disable()
            raise FacemillError(
                f"The Prefect server at {url} has stopped answering, so runs under way were ended. Their finished "
                "work is kept: serve again, and the next run carries on from it."
            )
    serving.result()


def _for_runner(deployment: Deployment, settings: Settings) -> RunnerDeployment:
    cron = deployment.schedule(settings)
    served = RunnerDeployment.from_flow(
        deployment.flow,
        deployment.name,
        description=deployment.description or None,
        parameters=deployment.defaults(settings),
        schedules=[cron] if cron else [],
        triggers=list(deployment.triggers),
        concurrency_limit=deployment.limit,
        tags=[deployment.pool],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    served.work_pool_name = None  # takes it off its pool, if it was deployed to one
    return served
