import shutil

import pytest

from facemill.storage.dataset import Dataset
from tests.export.support import mixed_dataset
from tests.review.support import serving


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    return mixed_dataset(tmp_path_factory.mktemp("review") / "data")


@pytest.fixture
def dataset(_original, tmp_path):
    return Dataset(shutil.copytree(_original.location, tmp_path / "data"))


@pytest.fixture
def serve():
    with serving() as start:
        yield start
