import socket
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from facemill import build, crawl
from facemill.demo import FPS, scene, talking, write_video
from facemill.pipelines.jobs import LocalExecutor
from facemill.pipelines.workers import Inline
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from tests.crawl.site import PLUGINS, serving
from tests.support import facemill


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch, tmp_path):
    resolve = socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"a test tried to reach {host}")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("FACEMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def site():
    with serving() as site:
        yield site


class Operator:
    """Crawls the site into one dataset. Keyword arguments are crawl settings."""

    def __init__(self, site, folder):
        self.site, self.folder, self.dataset = site, folder, Dataset(folder / "data set")
        self.executor = LocalExecutor(SimpleNamespace(count=1, map=Inline().map))

    def settings(self, names=(), video=(), limits=(), **crawl):
        if names:
            crawl["names"] = self.folder / "names.txt"
            crawl["names"].write_text("\n".join(names), encoding="utf-8")
        return Settings(crawl=self.site.settings | crawl, video=dict(video), limits=dict(limits))

    def crawl(self, *names, **changes):
        return crawl(**self._arguments(self.settings(names, **changes)))

    def build(self, *sources, **changes):
        return build(sources, **self._arguments(self.settings(**changes)))

    def _arguments(self, settings):
        self.site.log.clear()
        return {"dataset": self.dataset.location, "settings": settings, "runner": lambda *_: nullcontext(self.executor)}

    def options(self):
        return [f"--set=crawl.{key}={value}" for key, value in self.site.settings.items()]

    def command(self, *arguments, expect=0):
        self.site.log.clear()
        return facemill(*arguments, *self.options(), expect=expect, env={"PYTHONPATH": PLUGINS})

    def ledger(self):
        """By the last part of each source's URL."""
        rows = self.dataset.head().sources().values()
        named = {row.origin.rpartition("/")[2].removesuffix(".mp4") or row.source_id: row for row in rows}
        assert len(named) == len(rows), "a URL has two rows"
        return named

    def outcomes(self):
        return {name: row.outcome for name, row in self.ledger().items()}

    def downloads(self):
        return {path: size for path, size in self.dataset.store.sizes("downloads").items() if size}


@pytest.fixture
def operator(site, tmp_path):
    return Operator(site, tmp_path)


@pytest.fixture(scope="session")
def interview(tmp_path_factory):
    path = tmp_path_factory.mktemp("interview") / "interview.mp4"
    write_video(path, (scene(0, (talking(0, frame / FPS), 140, 0, 360)) for frame in range(2 * FPS)))
    return path
