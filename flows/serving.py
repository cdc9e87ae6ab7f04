"""Serving every deployment from one process, with no work pool."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import httpx
from prefect import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from flows.deployments import Deployment
from flows.events import deliver
from flows.server import local_server
from flows.settings import Settings
from storage.errors import FacemillError

_POLL_S = 2


def serve(deployments: list[Deployment], settings: Settings, port: int, ready: Callable[[str], None]) -> None:
    """Run until interrupted, on the configured server or a new local one. `ready` is given the API's address."""
    served = [_for_runner(deployment, settings) for deployment in deployments]
    with ExitStack() as stack, suppress(KeyboardInterrupt, TerminationSignal):
        url = get_current_settings().api.url or stack.enter_context(local_server(port))
        with connected(url):
            runner = Runner("facemill", query_seconds=_POLL_S)
            for deployment in served:
                runner.add_deployment(deployment)
            deliver()
        ready(url)
        with connected(url):
            asyncio.run(runner.start())


@contextmanager
def connected(url: str) -> Iterator[None]:
    """Point Prefect's clients at a server, and explain a failure to reach it."""
    try:
        with temporary_settings({PREFECT_API_URL: url}):
            with get_client(sync_client=True) as client:
                client.hello()
            yield
    except httpx.HTTPError as error:
        raise FacemillError(f"The Prefect server at {url} cannot be used: {error}") from error


def _for_runner(deployment: Deployment, settings: Settings) -> RunnerDeployment:
    cron = deployment.schedule(settings)
    return RunnerDeployment.from_flow(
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
