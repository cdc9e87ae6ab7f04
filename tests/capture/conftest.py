import sys

import pytest
from typer.testing import CliRunner

from facemill.cli import app
from tests.capture import picamera2
from tests.capture.support import CONSENT
from tests.photos.support import DLIB_MODELS


@pytest.fixture(autouse=True)
def _dlib(monkeypatch, _models):
    monkeypatch.setenv("FACEMILL_MODELS", DLIB_MODELS, prepend=":")


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", picamera2)
    monkeypatch.setattr(picamera2.Picamera2, "last", None)
    monkeypatch.delenv("DISPLAY", raising=False)
    picamera2.Picamera2.upcoming.clear()
    return picamera2.Picamera2


@pytest.fixture
def record(camera, tmp_path):
    """Run the command with the keys given, then Enter to the end."""

    def run(keys="y\n", *options, subject="S01", consent=CONSENT):
        arguments = ["capture", "record", str(tmp_path / "sessions"), "--subject", subject, "--lighting", "sun"]
        return CliRunner().invoke(app, [*arguments, *consent, *options], keys + "\n" * 40)

    return run
