"""Running the deployments on work pools: the pools themselves, and the `prefect.yaml` that `prefect deploy` reads."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.settings import get_current_settings
from prefect.workers.process import ProcessWorker

from facemill.common.errors import FacemillError, UsageError
from facemill.common.text import read_text
from facemill.flows.announce import announce_missed
from facemill.flows.deployments import Deployment
from facemill.flows.server import connected
from facemill.settings import Settings

PROJECT_FILE = Path("prefect.yaml")
_HEADING = "# Written by `facemill deploy` from the flows and the settings. Change those, and run it again.\n"


def deploy(deployments: list[Deployment], settings: Settings) -> None:
    """Create the pools, write `prefect.yaml` here, and run `prefect deploy --all` on it."""
    if not (url := get_current_settings().api.url):
        raise UsageError("Work pools need a running Prefect server. Set PREFECT_API_URL, or use `facemill serve`.")
    with connected(url):
        _write_project(deployments, settings)
        _create_pools(settings)
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise FacemillError(f"`prefect deploy --all` failed:\n{done.stdout}")
    announce_missed(settings.schedule.dataset)


def project_text(deployments: list[Deployment], settings: Settings) -> str:
    project = {
        "name": "facemill",
        # Workers have facemill installed, so they fetch no code. With no step at all Prefect would copy the folder.
        "pull": [{"prefect.deployments.steps.set_working_directory": {"directory": "."}}],
        "deployments": [_entry(deployment, settings) for deployment in deployments],
    }
    return _HEADING + yaml.safe_dump(project, sort_keys=False, width=120)


def _write_project(deployments: list[Deployment], settings: Settings) -> None:
    if PROJECT_FILE.exists() and not read_text(PROJECT_FILE).startswith(_HEADING.strip()):
        raise UsageError(f"{PROJECT_FILE.absolute()} is not facemill's own. Deploy from another folder.")
    PROJECT_FILE.write_text(project_text(deployments, settings))


def _create_pools(settings: Settings) -> None:
    """Pools that exist, of whatever type, are left as they are."""
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for name in (settings.schedule.cpu_pool, settings.schedule.gpu_pool):
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def _entry(deployment: Deployment, settings: Settings) -> dict[str, Any]:
    schedule, function = deployment.schedule(settings), deployment.flow.fn
    return {
        "name": deployment.name,
        "entrypoint": f"{function.__module__}.{function.__name__}",
        **({"description": deployment.description} if deployment.description else {}),
        "tags": [deployment.pool],
        "work_pool": {
            "name": settings.schedule.gpu_pool if deployment.pool == "gpu" else settings.schedule.cpu_pool,
            # Where the worker was started. In Prefect's temporary folder a relative dataset would end with the run.
            "job_variables": {"working_dir": "."},
        },
        "parameters": deployment.defaults(settings),
        "schedules": [{"cron": schedule.cron, "timezone": schedule.timezone}] if schedule else [],
        "triggers": [trigger.model_dump(mode="json", exclude_unset=True) for trigger in deployment.triggers],
        "concurrency_limit": deployment.limit,
        "paused": False,  # `facemill serve` pauses them when it ends
    }
