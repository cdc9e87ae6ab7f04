"""Watching a real Prefect server, which records what happens a moment after it does."""

import signal
import socket
import subprocess
import time

from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter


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
