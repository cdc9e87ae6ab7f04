import os

import pytest

from tests.repeat.support import Studio


@pytest.fixture
def studio(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return Studio(tmp_path, monkeypatch)
