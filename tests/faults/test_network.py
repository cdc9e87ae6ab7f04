"""With local inputs and models, nothing is looked up or connected to. Python's audit hook sees each attempt."""

import pytest

from tests.support import facemill

GUARD = """
import os, sys
def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.sendto") or (
        event == "socket.connect" and isinstance(arguments[1], tuple)
    ):
        with open(os.environ["ATTEMPTS"], "a") as log:
            print(event, arguments, file=log)
        raise ConnectionRefusedError("no network in this test")
sys.addaudithook(guard)
open(os.environ["ATTEMPTS"], "a").close()
"""


@pytest.mark.shared
def test_a_whole_job_uses_no_network(inputs, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    # The switches that the other tests rely on are off, so that the product's own defaults are what is seen.
    defaults = dict.fromkeys(["FACEMILL_OFFLINE", "HF_HUB_OFFLINE", "DO_NOT_TRACK", "PREFECT_API_URL"], "")
    env = defaults | {"PYTHONPATH": str(tmp_path), "ATTEMPTS": str(tmp_path / "log"), "PREFECT_HOME": str(tmp_path)}
    for arguments in (
        ["build", inputs / "videos", "--dataset", "d", "--licence", "own"],
        ["import", inputs / "photos", "--dataset", "d", "--licence", "own"],
        ["augment", "d"],
        ["report", "d", "--out", "report.html"],
        ["approve", "d"],
        ["export", "d", "exported"],
        ["train", "contrastive", "--dataset", "d", "--out", "run", "--preset", "small", "--epochs", 1],
        ["evaluate", "run", "--gallery", inputs / "photos/*/0.jpg", "--probe", inputs / "photos/*/1.jpg"],
        ["erase", "d", "--person", "person 0", "--yes"],
        ["gc", "d"],
        ["verify", "d"],
    ):
        facemill(*arguments, env=env, cwd=tmp_path)
    assert (tmp_path / "log").read_text() == ""
