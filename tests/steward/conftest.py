import os

import pytest

from facemill.storage.dataset import Dataset


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no test here cuts the power, and they write many small files
    return Dataset(tmp_path / "faces")
