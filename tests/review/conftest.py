import shutil
import threading
from contextlib import ExitStack

import pytest

from facemill.review.handlers import Handlers
from facemill.review.listener import Listener
from facemill.review.server import ReviewServer
from facemill.storage.dataset import Dataset
from tests.export.support import mixed_dataset


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    return mixed_dataset(tmp_path_factory.mktemp("review") / "data")


@pytest.fixture
def dataset(_original, tmp_path):
    return Dataset(shutil.copytree(_original.location, tmp_path / "data"))


@pytest.fixture
def serve():
    with ExitStack() as running:

        def start(dataset):
            server = running.enter_context(ReviewServer(Handlers(dataset, "ana"), Listener()))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            running.callback(server.shutdown)
            return server

        yield start
