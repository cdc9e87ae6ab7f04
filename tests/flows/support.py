"""Watching a real Prefect server, which records what happens a moment after it does."""

import signal
import socket
import subprocess
import sys
import time

from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter

from facemill.storage.steward.approvals import APPROVED_EVENT

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(find, limit_s=300):
    """The first true value that `find` returns."""
    deadline = time.monotonic() + limit_s
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.25)
    return found


def stop(process, first=signal.SIGTERM):
    process.send_signal(first)
    try:
        process.wait(60)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


def finished(client, run_id):
    """A flow run, once it has ended."""
    wait_until(lambda: client.read_flow_run(run_id).state.is_final())
    return client.read_flow_run(run_id)


def artifacts(client, run_id):
    """What a flow run published, by key."""
    found = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run_id]}))
    return {artifact.key: artifact.data for artifact in found}


def task_runs(client, run_id, count):
    """A flow run's tasks by name, once `count` of them have ended."""

    def ended():
        runs = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run_id]}))
        runs = {run.name: run for run in runs if run.state and run.state.is_final()}
        return len(runs) >= count and runs

    return wait_until(ended)


def prefect(*arguments, expect=0, cwd=None):
    """Run Prefect's own command, check its exit status, and return all that it printed."""
    done = subprocess.run([*PREFECT, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=600)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


def runs_of(client, full_name):
    """The runs of a deployment that are not waiting for their hour."""
    chosen = FlowRunFilter(deployment_id={"any_": [client.read_deployment_by_name(full_name).id]})
    return [run for run in client.read_flow_runs(flow_run_filter=chosen) if not run.auto_scheduled]


def payloads(client, snapshot):
    wanted = {"event": {"name": [APPROVED_EVENT]}, "resource": {"id": [f"facemill.snapshot.{snapshot.sha256}"]}}
    events = client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]
    return [event["payload"] for event in events]
