import os
import signal
import tempfile
from pathlib import Path

import pytest

from tests.support import SHARED

# No test may fetch a model, report usage or look for cloud credentials.
os.environ.update(
    FACEMILL_OFFLINE="1",
    FACEMILL_CACHE=str(Path(tempfile.gettempdir(), "facemill-test-cache")),
    OMP_NUM_THREADS="1",  # tests run side by side
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    AWS_EC2_METADATA_DISABLED="true",
)
os.environ.pop("FACEMILL_MODELS", None)
# A shell starts background jobs with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("shared") and not SHARED.is_dir():
            item.add_marker(pytest.mark.skip(reason="needs ../shared"))


@pytest.fixture(autouse=True)
def _models(request, monkeypatch):
    """Tests marked `shared` get the real models; the rest run as on a machine that has none."""
    if request.node.get_closest_marker("shared"):
        monkeypatch.setenv("FACEMILL_MODELS", str(SHARED / "models"))
