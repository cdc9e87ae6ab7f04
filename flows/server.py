"""Finding the Prefect server, and starting one on this machine."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prefect import get_client
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings

from facemill.common.errors import FacemillError

_START_LIMIT_S = 300


def find_server() -> str | None:
    """The API's address: the one that Prefect is configured with, or that of a running `facemill serve`."""
    with suppress(FileNotFoundError):
        return get_current_settings().api.url or _address_file().read_text()
    return None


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


@contextmanager
def local_server(port: int) -> Iterator[str]:
    """A server on 127.0.0.1, with its database and log in Prefect's home folder. Gives the API's address."""
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise FacemillError(
                f"Port {port} is in use. Choose another with --port, or, if a Prefect server has it, "
                f"set PREFECT_API_URL=http://127.0.0.1:{port}/api."
            )
    url, log = f"http://127.0.0.1:{port}/api", _address_file().with_suffix(".log")
    log.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "prefect", "--no-prompt", "server", "start", "--host=127.0.0.1", f"--port={port}"]
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",  # Prefect's default names port 4200, whatever the port is
        # By default any page open in the operator's browser could call the API, which can run commands.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url.removesuffix("/api"),
    }
    with log.open("wb") as output:
        # In its own session, Ctrl-C spares it until the runs have told it how they ended.
        server = subprocess.Popen(
            command, stdout=output, stderr=output, env=settings | dict(os.environ), start_new_session=True
        )
    try:
        deadline = time.monotonic() + _START_LIMIT_S
        while not is_up(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise FacemillError(f"The Prefect server did not start. Its log is {log}.")
            time.sleep(0.2)
        _address_file().write_text(url)
        yield url
    finally:
        _address_file().unlink(missing_ok=True)
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        server.kill()


def is_up(url: str) -> bool:
    with suppress(FacemillError), temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), connected(url):
        return True
    return False


def _address_file() -> Path:
    return get_current_settings().home / "facemill-server.url"
