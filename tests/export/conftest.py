import pytest

from tests.export.support import mixed_dataset


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    return mixed_dataset(tmp_path_factory.mktemp("export") / "data")


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path / "downloads")
    return lambda *arguments, **options: datasets.load_dataset(*arguments, cache_dir=str(tmp_path / "cache"), **options)
