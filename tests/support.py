"""What many tests need: the command line, and small datasets of generated pictures."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np

from facemill.pipelines.faces.crops import TEMPLATE
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.admit import admit
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance, Source
from facemill.storage.settings import DatasetSettings
from facemill.storage.shards import read_images
from facemill.storage.staging import Stage, discard

SHARED = Path(__file__).parents[2] / "shared"
FACEMILL = [sys.executable, "-m", "facemill"]


def facemill(*arguments, expect=0, env=None, cwd=None):
    """Run the command, check its exit status, and return all that it printed."""
    done = subprocess.run(
        [*FACEMILL, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def stage_source(dataset, source_id, people=2, each=3, **fields):
    """Stage one source of generated pictures: `people` patterns, each seen `each` times."""
    rng = np.random.default_rng(zlib.crc32(source_id.encode()))
    face = Face(np.array([22.0, 16, 90, 108]), TEMPLATE + 0.5, 0.9)
    samples = []
    for person in range(people):
        pattern = cv2.resize(rng.uniform(30, 220, (7, 7, 3)), (112, 112), interpolation=cv2.INTER_CUBIC)
        for second in range(each):
            image = (pattern + rng.normal(0, 4, pattern.shape)).clip(0, 255).astype(np.uint8)
            (sample,) = face_samples(ArrayPicture(image), face, CropSettings())
            sample.source_id, sample.time_s = source_id, float(second)
            sample.tracklet_id, sample.identity_id = f"{source_id}-t{person}", f"{source_id}-p{person}"
            sample.key = f"{sample.tracklet_id}-{second * 1000:08d}-aligned"
            samples.append(sample)
    stage = Stage(dataset, source_id, Provenance(operation="build"))
    source = Source(**{"source_id": source_id, "kind": "video", "origin": f"/videos/{source_id}.mp4"} | fields)
    return stage.finish([source], stage.keep(samples))


def commit_staged(dataset, results, **settings):
    snapshot = commit(dataset, "build", lambda draft: admit(draft, results, DatasetSettings(**settings)))
    discard(dataset, {result.job_id for result in results}, {result.folder for result in results})
    return snapshot


def make_dataset(location, sources=3, people=2, each=3, **settings):
    dataset = Dataset(location)
    commit_staged(dataset, [stage_source(dataset, f"{n:016x}", people, each) for n in range(sources)], **settings)
    return dataset


def contents(dataset):
    """Each sample's labels and picture by key, wherever they are stored."""
    table = dataset.head().samples()
    rows = table.drop_columns(["file", "offset", "size"]).to_pylist()
    assert len({row["key"] for row in rows}) == len(rows)
    return {row["key"]: (row, image) for row, image in zip(rows, read_images(dataset.store, table), strict=True)}
