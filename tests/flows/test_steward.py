from datetime import timedelta

from prefect.settings import PREFECT_API_URL, temporary_settings

import facemill
from facemill.flows.announce import announce
from facemill.flows.steward import approve_snapshot, collect_garbage, deployments, enforce_retention
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from facemill.storage.purposes import today
from facemill.storage.steward.approvals import approvals, approve, unannounced
from facemill.storage.steward.uses import record_use
from tests.flows.support import artifacts, free_port, payloads, wait_until
from tests.steward.support import A, B, add, keys, traces

AUTOMATIC = Settings(steward={"auto_approve": True})


def test_an_approval_given_with_no_server_is_announced_by_the_schedule(client, tmp_path):
    dataset = Dataset(tmp_path / "faces")
    snapshot = add(dataset, A)
    approve(snapshot, "kim")
    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        assert "No Prefect server" in announce(dataset)
    add(dataset, B)

    assert approve_snapshot(dataset.location) is None
    expected = {"dataset": dataset.location, "snapshot": 1, "sha256": snapshot.sha256, "approver": "kim"}
    assert wait_until(lambda: payloads(client, snapshot))[0] == expected
    assert (len(approvals(dataset)), unannounced(dataset)) == (1, [])


def test_serving_announces_what_was_approved_before(serve, client, tmp_path):
    snapshot = add(Dataset(tmp_path / "faces"), A)
    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        assert "No Prefect server" in facemill.approve(tmp_path / "faces", by="kim").announcement
    serve("--dataset", "faces")
    assert [payload["approver"] for payload in wait_until(lambda: payloads(client, snapshot))] == ["kim"]


def test_the_schedule_approves_only_when_every_check_passes(client, tmp_path):
    dataset = Dataset(tmp_path / "faces")
    snapshot = add(dataset, A)
    assert approve_snapshot(dataset.location, AUTOMATIC).automatic
    assert wait_until(lambda: payloads(client, snapshot))[0]["approver"] == "schedule"

    add(dataset, B, licence="")
    state = approve_snapshot(dataset.location, AUTOMATIC, return_state=True)
    assert state.is_failed()
    assert "has neither" in state.message
    assert B in artifacts(client, state.state_details.flow_run_id)["checks"]
    assert len(approvals(dataset)) == 1


def test_retention_erases_and_names_the_uses(client, tmp_path):
    dataset = Dataset(tmp_path / "faces")
    assert enforce_retention(dataset.location) == []
    add(dataset, A, consent_reference="form", consent_expires=today() - timedelta(1))
    record_use(add(dataset, B), "training", "/runs/first")
    doomed = keys(dataset, A)
    state = enforce_retention(dataset.location, return_state=True)
    assert "/runs/first" in artifacts(client, state.state_details.flow_run_id)["erasure-receipts"]
    assert traces(dataset, doomed) == []
    assert collect_garbage(dataset.location).kept == [3]


def test_approval_and_retention_are_scheduled_once_a_dataset_is_named():
    settings = Settings(schedule={"dataset": "faces"})
    scheduled = [deployment.full_name for deployment in deployments(settings) if deployment.schedule(settings)]
    assert scheduled == ["approve-snapshot/scheduled", "enforce-retention/daily"]
