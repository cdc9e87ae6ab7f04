"""One real Prefect server for every test in this folder."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from prefect import get_client
from prefect.logging.handlers import APILogHandler
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

from facemill.demo import FPS, scene, talking, write_video
from facemill.flows.server import local_server
from tests.flows.support import free_port, stop, wait_until
from tests.support import FACEMILL


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("prefect"))


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    home = tmp_path_factory.mktemp("prefect")
    server = local_server(free_port())
    with pytest.MonkeyPatch.context() as patch, temporary_settings({PREFECT_HOME: home}):
        patch.setenv("PREFECT_HOME", str(home))
        url = server.__enter__()
    yield url
    with temporary_settings({PREFECT_HOME: home}):
        server.__exit__(None, None, None)


@pytest.fixture(autouse=True)
def prefect_server(_server, monkeypatch, tmp_path_factory):
    """The API's address. Flows called here use it, and so do commands started here."""
    home = tmp_path_factory.mktemp("prefect-home")
    monkeypatch.setenv("PREFECT_API_URL", _server)
    monkeypatch.setenv("PREFECT_HOME", str(home))
    with temporary_settings({PREFECT_API_URL: _server, PREFECT_HOME: home}):
        yield _server
        APILogHandler().flush()  # while their server is still there


@pytest.fixture
def client(prefect_server):
    with get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def serve(client, tmp_path):
    """`serve(*arguments, env=...)` runs `facemill serve` in `tmp_path` until the test ends. Its log is serve.log."""
    started, log = [], tmp_path / "serve.log"

    def start(*arguments, env=None):
        with log.open("wb") as output:
            command = [*FACEMILL, "serve", *map(str, arguments)]
            environment = os.environ | (env or {})
            process = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=output, stderr=output)
        started.append(process)
        wait_until(lambda: "Serving." in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    yield start
    for process in started:
        stop(process, signal.SIGINT)
    for deployment in client.read_deployments():  # with their triggers and the runs that still wait
        client.delete_deployment(deployment.id)


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """A folder of four short videos, each of one person talking."""
    folder = tmp_path_factory.mktemp("videos")
    for number in range(4):
        frames = (scene(number, (talking(number % 2, 9 * number + n / FPS), 140, 0, 360)) for n in range(2 * FPS))
        write_video(folder / f"talk {number}.mp4", frames)
    return folder
