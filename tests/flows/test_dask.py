"""A real scheduler with two workers, and a bucket, all on 127.0.0.1."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import pytest
from distributed import Client

from facemill.flows.build import build_tracklets
from facemill.pipelines.faces.plugins import PluginError
from facemill.storage.dataset import Dataset
from facemill.storage.shards import read_images
from facemill.storage.verify import verify
from tests.flows.jobs import named_jobs
from tests.flows.support import free_port, stop, task_runs
from tests.s3 import bucket, s3_server  # noqa: F401


@pytest.fixture
def cluster(request, tmp_path):
    """A client of the cluster. Workers that are killed come back."""
    request.getfixturevalue("bucket")  # the workers inherit its variables
    port, own = free_port(), ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    worker = ["worker", address, "--nworkers=2", "--nthreads=1", f"--local-directory={tmp_path}"]
    # By default a task may kill four workers before Dask gives it up, which only takes longer.
    env = os.environ | {
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    with ExitStack() as stack:
        for arguments in (["scheduler", f"--port={port}"], worker):
            stack.callback(stop, subprocess.Popen([sys.executable, "-m", "dask", *arguments, *own], env=env))
        client = stack.enter_context(Client(address, timeout=300, set_as_default=False))
        client.wait_for_workers(2, 300)
        yield client


def contents(location):
    head = Dataset(location).head()
    rows = head.samples().sort_by("key")
    return rows.drop_columns(["file", "offset"]).to_pylist(), list(read_images(head.dataset.store, rows))


def test_workers_that_die_cost_no_samples(cluster, client, bucket, videos, tmp_path, monkeypatch):  # noqa: F811
    settings = {"schedule": {"dask_address": cluster.scheduler.address}}
    pids, ended = cluster.run(os.getpid), Event()

    def kill_a_busy_worker():
        while not ended.wait(0.05):
            for worker, tasks in cluster.processing().items():
                if tasks:
                    os.kill(pids[worker], signal.SIGKILL)
                    return True
        return False

    with ThreadPoolExecutor() as threads:
        killed = threads.submit(kill_a_busy_worker)
        try:
            state = build_tracklets(f"{bucket}/faces", [str(videos)], settings=settings, return_state=True)
        finally:
            ended.set()
    assert state.result().outcomes == {"built": 4}
    assert killed.result()
    assert task_runs(client, state.state_details.flow_run_id, 4).keys() == {f"talk {n}.mp4" for n in range(4)}
    assert verify(Dataset(f"{bucket}/faces").head(), 1) == []
    assert build_tracklets(str(tmp_path / "local"), [str(videos)]).samples > 0
    assert contents(f"{bucket}/faces") == contents(tmp_path / "local")

    # A plug-in reaches workers that work in another folder, and its fault is its own.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("on_dask.py").write_text("def faulty(face):\n    raise KeyError(face.pose)")
    with pytest.raises(PluginError, match=r"(?s)on_dask:faulty failed.*line 2"):
        build_tracklets(f"{bucket}/own", [str(videos)], settings=settings | {"plugins": {"filters": "on_dask:faulty"}})
    assert Dataset(f"{bucket}/own").head().sources() == {}

    # One job kills every worker that takes it. Those queued behind it are not blamed.
    named_jobs(f"{bucket}/named", ["crash", "a", "b", "c"], settings, return_state=True)
    outcomes = {s.origin: (s.outcome, s.retry) for s in Dataset(f"{bucket}/named").head().sources().values()}
    assert outcomes == {"crash": ("failed", True), **dict.fromkeys("abc", ("built", False))}
