"""From videos to a trained model, and the ways in which the last link can fail."""

import pytest
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.states import Completed, Failed

from facemill.common.errors import FacemillError
from facemill.demo import render_interview
from facemill.flows.trigger import start_training
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import approve
from tests.flows.support import artifacts, finished, runs_of, wait_until
from tests.support import commit_staged, facemill, stage_source

SETTINGS = """
dataset.validation_share = 0
video.licence = "CC0"
schedule = {dataset = "faces", workers = 1, nightly_cron = ""}
[train]
recipes = ["contrastive"]
preset = "small"
encoder = {size_px = 32, width = 16, depth = 1}
contrastive = {epochs = 20, batch_size = 16}
"""


def test_videos_become_a_model_once_their_snapshot_is_approved(client, serve, tmp_path):
    (tmp_path / "facemill.toml").write_text(SETTINGS)
    render_interview(video := tmp_path / "interview.mp4")
    serve()
    for name, parameters in (("build-tracklets", {"sources": [str(video)]}), ("synthesize-variants", {})):
        deployment = client.read_deployment_by_name(f"{name}/default")
        run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
        assert finished(client, run.id).state.is_completed()
    assert not runs_of(client, "start-training/default")

    facemill("approve", "faces", cwd=tmp_path)
    (watcher,) = wait_until(lambda: runs_of(client, "start-training/default"))
    assert (state := finished(client, watcher.id).state).is_completed(), state.message
    assert "| contrastive | completed |" in artifacts(client, watcher.id)["training-runs"]
    (training,) = runs_of(client, "train-contrastive/default")
    snapshot, metrics = Dataset(tmp_path / "faces").snapshot(), artifacts(client, training.id)["training-metrics"]
    assert "gpu" in training.tags and snapshot.sha256 in metrics
    assert f"| training samples | {snapshot.manifest.samples} |" in metrics and "training auc" in metrics
    assert "the untrained model, which it started from" in metrics and "| this run |" in metrics

    again = start_training(snapshot.dataset.location, settings=Settings(train={"recipes": ["contrastive"]}))
    assert again == {"contrastive": "completed"} and len(runs_of(client, "train-contrastive/default")) == 1
    model = tmp_path / training.parameters["out"] / "model.onnx"
    build = ("build", video, "--dataset", "second", f"--set=models.embedder={model}")
    assert "not known to be good enough" in facemill(*build, cwd=tmp_path, expect=2)
    assert "Added" in facemill(*build, "--set=models.allow_poor_embedder=true", cwd=tmp_path)


@pytest.fixture
def idle_pool(client):
    """The deployments of two recipes, on a pool that has no worker."""
    client.create_work_pool(WorkPoolCreate(name="idle", type="process"))
    flows = [client.create_flow_from_name(f"train-{recipe}") for recipe in ("contrastive", "finetune")]
    deployments = [client.create_deployment(flow, "default", work_pool_name="idle") for flow in flows]
    yield
    for deployment in deployments:
        client.delete_deployment(deployment)
    client.delete_work_pool("idle")


def test_no_approval_no_worker_and_a_failed_run_are_reported(client, idle_pool, tmp_path):
    dataset = Dataset(tmp_path / "faces")
    snapshot = commit_staged(dataset, [stage_source(dataset, "a" * 16, licence="CC0")])

    def reported(**train):
        train = {"recipes": ["finetune", "contrastive", "diu"], "worker_timeout_s": 0.01} | train
        with pytest.raises(FacemillError) as raised:
            start_training(dataset.location, settings=Settings(train=train))
        return str(raised.value)

    assert "is not approved" in reported()
    approve(snapshot, "steward")
    message = reported()
    assert "contrastive had no worker on the pool idle" in message and "diu has no deployment" in message
    assert "finetune was not started" in message and not runs_of(client, "train-finetune/default")
    assert "has not ended after" in reported(recipes=["contrastive"], worker_timeout_s=600, run_timeout_h=1e-9)

    (queued,) = runs_of(client, "train-contrastive/default")
    client.set_flow_run_state(queued.id, Failed(message="out of memory"), force=True)
    assert "contrastive failed: out of memory" in reported(recipes=["contrastive"])

    client.set_flow_run_state(queued.id, Completed(), force=True)
    assert "finetune had no worker" in reported()
    (finetune,) = runs_of(client, "train-finetune/default")
    assert finetune.parameters["settings"]["train"]["finetune"]["start"] == queued.parameters["out"]
