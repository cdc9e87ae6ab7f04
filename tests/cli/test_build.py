import csv
import json
import os
import random
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from facemill.common.progress import Progress
from facemill.demo import scene
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Job, LocalExecutor
from facemill.pipelines.workers import Processes, allowed_cores
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance, Source
from facemill.storage.settings import DatasetSettings
from facemill.storage.verify import verify
from tests.support import FACEMILL, contents, facemill
from tests.video.films import Built, alone, film


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vidéos 動画")
    for number, name in enumerate(["Dr. A 2.0.mp4", "=cmd [b]100%d.MOV", "c.mkv", "d.mp4"]):
        path = film(folder / "new.mkv", lambda t, n=number: alone(n % 2, t + n, n, 60 * n), 2)
        path.rename(folder / name)
    (folder / "notes.txt").write_text("not a video")
    (folder / "._d.mp4").write_text("left by macOS")
    return folder


@pytest.fixture(scope="module")
def unbroken(videos, tmp_path_factory):
    return Built(tmp_path_factory.mktemp("unbroken"), videos).dataset


def test_the_demo_needs_no_input(tmp_path):
    said = facemill("demo", cwd=tmp_path)
    assert "synthetic" in said
    assert "a still picture" in said
    assert (tmp_path / "facemill-demo/cache/contact-sheet.jpg").stat().st_size > 10_000
    assert json.loads(facemill("status", tmp_path / "facemill-demo", "--json"))["samples"] >= 10


def test_build_then_nothing_to_do_then_the_tables(videos, unbroken, tmp_path):
    dataset = tmp_path / "my.data set"
    assert "4  sources built" in facemill("build", videos, "--dataset", dataset, "--workers", 4)
    assert Dataset(dataset).head().manifest.shards[0].tar.sha256 == unbroken.head().manifest.shards[0].tar.sha256

    shutil.copy(videos / "c.mkv", tmp_path / "renamed.mkv")
    assert "Nothing to do" in facemill("build", videos, tmp_path / "renamed.mkv", "--dataset", dataset)
    assert Dataset(dataset).numbers() == [1]

    assert "intact" in facemill("verify", dataset)
    facemill("samples", dataset, "--out", tmp_path / "s.parquet")
    facemill("samples", dataset, "--out", tmp_path / "s.csv")
    keys = pq.read_table(tmp_path / "s.parquet")["key"].to_pylist()
    with (tmp_path / "s.csv").open() as file:
        assert [row["key"] for row in csv.DictReader(file)] == keys
    assert not any("." in key for key in keys)
    next((dataset / "shards").glob("*.tar")).unlink()
    assert "missing" in facemill("verify", dataset, expect=1)


def test_only_what_a_change_affects_is_redone(videos, tmp_path):
    before = Built(tmp_path, videos)
    assert not Built(tmp_path, videos, dataset__shard_mb=5, video__licence="x", limits__max_hours=1).report.outcomes
    after = Built(tmp_path, videos / "c.mkv", crops__kinds="aligned,wide")
    assert after.report.outcomes == {"built": 1}
    assert {row["key"] for row in after.rows if row["crop"] == "aligned"} == {row["key"] for row in before.rows}
    assert sum(row["crop"] == "wide" for row in after.rows) == 2


def test_a_bad_video_is_recorded_and_the_rest_go_on(videos, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(random.Random(0).randbytes(5000))
    (tmp_path / "empty.mp4").touch()
    arguments = "build", tmp_path / "bad.mp4", tmp_path / "empty.mp4", videos, "--dataset", tmp_path / "d"
    assert "bad.mp4: it cannot be opened as a video" in facemill(*arguments, expect=1)
    state = json.loads(facemill("status", tmp_path / "d", "--json"))
    assert state["outcomes"] == {"built": 4, "failed": 2}


def start_build(dataset, *sources):
    command = [*FACEMILL, "build", *sources, "--dataset", dataset, "--set", "dataset.shard_mb=0.02"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.mark.parametrize("seed", range(4))
def test_after_a_kill_the_dataset_verifies_and_a_rerun_finishes_it(videos, unbroken, tmp_path, seed):
    rng, dataset = random.Random(seed), Dataset(tmp_path)
    process = start_build(tmp_path, videos)
    while process.poll() is None and not dataset.store.sizes(["staging", "shards", "ledger", "snapshots"][seed]):
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.02))
    process.kill()
    process.communicate(timeout=60)  # the pipe closes only when the workers have gone too
    assert verify(dataset.head(), 1) == []
    Built(tmp_path, *rng.sample(sorted(videos.glob("[!.n]*")), 4))
    assert contents(dataset) == contents(unbroken)
    assert verify(dataset.head(), 1) == []


def test_two_builds_at_once_both_land(videos, unbroken, tmp_path):
    files = sorted(videos.glob("[!.n]*"))
    for process in [start_build(tmp_path, *files[:3]), start_build(tmp_path, *files[1:])]:
        output, _ = process.communicate()
        assert process.returncode == 0, output
    assert contents(Dataset(tmp_path)) == contents(unbroken)
    assert verify(Dataset(tmp_path).head(), 1) == []


def threads_or_crash(name):
    import cv2

    return os._exit(9) if name == "fatal" else cv2.getNumThreads()


@dataclass(frozen=True)
class Fragile(Job):
    name: str
    job_id = label = property(lambda self: self.name)

    def sources(self):
        return [Source(source_id=self.name, kind="video", origin=self.name)]

    def run(self, context):
        assert list(context.workers.map(threads_or_crash, [self.name] * 3)) == [1] * 3
        return context.stage.finish(self.sources())


def test_a_source_that_crashes_its_worker_takes_no_other_with_it(tmp_path):
    with Processes(64) as processes:
        assert processes.count == allowed_cores()
        jobs = [Fragile(name) for name in ("a", "fatal", "b", "c")]
        intake = Intake(Dataset(tmp_path), DatasetSettings(), Progress())
        report = intake.run(jobs, LocalExecutor(processes), Provenance(operation="build"), "")
    assert report.outcomes == {"built": 3, "failed": 1}
    assert "crashed its worker" in report.failures[0].reason


def test_a_licence_given_later_is_recorded_but_replaces_none(videos, tmp_path):
    film(tmp_path / "wall.mkv", lambda t: scene(0), 1)
    dataset = tmp_path / "d"
    said = facemill("build", videos / "c.mkv", videos / "d.mp4", tmp_path / "wall.mkv", "--dataset", dataset)
    assert "`facemill licence`" in said and "1  source empty" in said
    assert f"no usable face: 1, such as {tmp_path / 'wall.mkv'}" in said
    shards = Dataset(dataset).head().manifest.shards
    facemill("build", videos / "c.mkv", "--dataset", dataset, "--licence", "first")
    facemill("build", videos / "c.mkv", videos / "d.mp4", "--dataset", dataset, "--licence", "second")
    head = Dataset(dataset).head()
    licences = {Path(source.origin).name: source.licence for source in head.sources().values()}
    assert licences == {"c.mkv": "first", "d.mp4": "second", "wall.mkv": ""}
    assert head.manifest.shards == shards
