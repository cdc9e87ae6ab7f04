"""The flow `start-training`: an approval starts the listed recipes, and this reports how each of them ends."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import DeploymentStatus
from prefect.events import DeploymentEventTrigger
from prefect.exceptions import ObjectNotFound

from facemill.common.errors import FacemillError
from facemill.common.markdown import markdown_table
from facemill.common.text import one_line
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.running import facemill_flow, run_settings
from facemill.settings import Settings
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.steward.approvals import APPROVED_EVENT, approval_of, last_approved

COMPLETED = "completed"
_POLL_S = 2


@facemill_flow("start-training")
def start_training(dataset: str, snapshot: int | None = None, settings: Settings | None = None) -> dict[str, str]:
    """Start each recipe of train.recipes on an approved snapshot, once, and report how they end.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        snapshot: An approved snapshot's number. Default: the last that was approved.
        settings: Changes to the deployment's settings.
    """
    settings = run_settings(settings)
    if not settings.train.recipes:
        get_run_logger().info("Nothing to train: train.recipes lists no recipe.")
        return {}
    with get_client(sync_client=True) as client:
        training = _Training(client, _approved(Dataset(dataset), snapshot), settings)
        training.follow()
    rows = [(recipe, outcome, training.folder(recipe)) for recipe, outcome in training.outcomes.items()]
    title = f"Training on snapshot {training.snapshot.number}"
    publish("training-runs", title, markdown_table(("recipe", "outcome", "run"), rows))
    if faults := [f"{recipe} {outcome}" for recipe, outcome, _ in rows if outcome != COMPLETED]:
        raise FacemillError(f"{title}: {'; '.join(faults)}")
    return training.outcomes


def deployments(settings: Settings) -> list[Deployment]:
    parameters = {"dataset": "{{ event.payload.dataset }}", "snapshot": "{{ event.payload.snapshot }}"}
    approved = DeploymentEventTrigger(expect={APPROVED_EVENT}, parameters=parameters)
    # One at a time, or watchers could take every place that `facemill serve` has for the runs that they watch.
    return [Deployment(start_training, triggers=[approved], limit=1)]


def _approved(dataset: Dataset, number: int | None) -> Snapshot:
    """An event is only a hint. The approval in the dataset decides."""
    if number is None and (last := last_approved(dataset)):
        number = last.snapshot
    if not approval_of(snapshot := dataset.snapshot(number)):
        raise FacemillError(
            f"Snapshot {snapshot.number} of {dataset.location} is not approved: see `facemill approve`."
        )
    return snapshot


@dataclass
class _Started:
    run_id: UUID
    deployment_id: UUID
    worker_seen_at: float


class _Training:
    def __init__(self, client: SyncPrefectClient, snapshot: Snapshot, settings: Settings) -> None:
        self.client, self.snapshot, self.settings = client, snapshot, settings
        self.outcomes: dict[str, str] = {}
        self._started: dict[str, _Started] = {}

    def folder(self, recipe: str) -> str:
        dataset = PurePosixPath(self.snapshot.dataset.location.replace("\\", "/")).name
        return f"{self.settings.train.runs}/{dataset}-{self.snapshot.number}-{self.snapshot.sha256[:8]}/{recipe}"

    def follow(self) -> None:
        train = self.settings.train
        deadline = time.monotonic() + 3600 * train.run_timeout_h
        while True:
            for recipe in [recipe for recipe in train.recipes if recipe not in self.outcomes]:
                outcome = None
                with suppress(httpx.TransportError):  # the server may be back for the next round
                    outcome = self._look_at(recipe)
                if not outcome and time.monotonic() > deadline:
                    outcome = (
                        f"has not ended after {train.run_timeout_h:g} h (train.run_timeout_h), and is left as it is"
                    )
                if outcome:
                    self.outcomes[recipe] = outcome
                    get_run_logger().info("%s %s", recipe, one_line(outcome))
            if len(self.outcomes) == len(train.recipes):
                return
            time.sleep(_POLL_S)

    def _look_at(self, recipe: str) -> str | None:
        """Start the recipe if its time has come. Returns its outcome once there is no more to wait for."""
        train = self.settings.train
        pretrained = recipe == "finetune" and "contrastive" in train.recipes and not train.finetune.start
        if pretrained and self.outcomes.get("contrastive") != COMPLETED:
            return "was not started, since contrastive did not complete" if "contrastive" in self.outcomes else None
        try:
            if recipe not in self._started:
                self._started[recipe] = self._start(recipe, pretrained)
            return self._outcome(self._started[recipe])
        except ObjectNotFound:
            return f"has no deployment train-{recipe}/default, or its run was deleted"

    def _start(self, recipe: str, pretrained: bool) -> _Started:
        given = self.settings.model_dump(mode="json", include={"train", "study"}, exclude_unset=True)
        if pretrained:
            given["train"].setdefault("finetune", {})["start"] = self.folder("contrastive")
        deployment = self.client.read_deployment_by_name(f"train-{recipe}/default")
        where = {
            "dataset": self.snapshot.dataset.location,
            "snapshot": self.snapshot.number,
            "out": self.folder(recipe),
        }
        run = self.client.create_flow_run_from_deployment(
            deployment.id,
            parameters=where | {"settings": given},
            name=f"{recipe}-snapshot-{self.snapshot.number}",
            idempotency_key=f"{self.snapshot.sha256}-{recipe}",
        )
        return _Started(run.id, deployment.id, time.monotonic())

    def _outcome(self, started: _Started) -> str | None:
        run = self.client.read_flow_run(started.run_id)
        if run.state and run.state.is_final():
            cause = f"{run.state.type.value.lower()}: {run.state.message or 'see its log'}"
            return COMPLETED if run.state.is_completed() else cause
        # A deployment is ready while something polls for its runs. A worker that is only busy still does.
        if self.client.read_deployment(started.deployment_id).status == DeploymentStatus.READY:
            started.worker_seen_at = time.monotonic()
        elif time.monotonic() - started.worker_seen_at > (limit_s := self.settings.train.worker_timeout_s):
            pool = run.work_pool_name or self.settings.schedule.gpu_pool
            then = "its worker was lost in mid-run" if run.state and run.state.is_running() else "the run stays queued"
            return f"had no worker on the pool {pool} for {limit_s:g} s (train.worker_timeout_s); {then}"
        return None
