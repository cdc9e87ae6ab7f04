"""Images a second on one core: the training loader beside stock webdataset with Pillow.

Both read the same shards in shuffled order, and give batches of 112 px RGB arrays with their labels. Our loader's
cache of decoded pictures is off, and its time includes reading the tables and checking each shard's hash.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import webdataset

from facemill.common.grouping import codes
from facemill.demo import talking
from facemill.pipelines.faces.crops import TEMPLATE
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.admit import admit
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.records import Provenance, Source
from facemill.storage.settings import DatasetSettings
from facemill.storage.staging import Stage
from facemill.training.loader import Images, select
from facemill.training.sampling import batches

BATCH = 256
PER_SOURCE = 100


def portraits(folder: Path, count: int) -> Snapshot:
    """Crops of the demo's two portraits, stored with the default settings."""
    face = Face(np.array([80.0, 80, 176, 200]), (TEMPLATE - TEMPLATE[0]) * 1.25 + (106, 116), 0.9)
    pictures = (ArrayPicture(talking(number % 2, number / 3)) for number in range(PER_SOURCE))
    samples = [face_samples(picture, face, CropSettings())[0] for picture in pictures]
    dataset, staged = Dataset(folder), []
    for id_ in (f"{number:016x}" for number in range(max(1, count // PER_SOURCE))):
        for number, sample in enumerate(samples):
            sample.source_id, sample.key = id_, f"{id_}-{number:04d}"
            sample.identity_id = sample.tracklet_id = f"{id_}-p{number % 2}"
        stage = Stage(dataset, id_, Provenance(operation="build"))
        staged.append(stage.finish([Source(source_id=id_, kind="video", origin=id_)], stage.keep(samples)))
    return commit(dataset, "build", lambda draft: admit(draft, staged, DatasetSettings()))


def stock(snapshot: Snapshot) -> int:
    shards = [snapshot.dataset.store.url(shard.tar.path) for shard in snapshot.manifest.shards]
    samples = webdataset.WebDataset(shards, shardshuffle=100).shuffle(1000).decode("rgb8").to_tuple("jpg", "json")
    labelled = samples.map_tuple(None, lambda labels: labels["identity_id"])
    return sum(len(images) for images, _ in labelled.batched(BATCH))


def ours(snapshot: Snapshot) -> int:
    rows = select(snapshot)
    images, people = Images(snapshot, rows, 112, cache_mb=0), codes(rows, "identity_id")
    plan = batches(np.arange(len(rows)), BATCH, np.random.default_rng(0))
    return sum(len(pictures) for pictures, _ in ((images[batch], people[batch]) for batch in plan))


def rate(read: Callable[[Snapshot], int], snapshot: Snapshot) -> float:
    started = time.process_time()
    count = read(snapshot)
    assert count == snapshot.manifest.samples
    return count / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20_000)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        snapshot = portraits(Path(folder), parser.parse_args().samples)
        theirs, own = np.max([[rate(read, snapshot) for read in (stock, ours)] for _ in range(3)], axis=0)
    print("| images a CPU-second, best of 3 | webdataset and Pillow | facemill | ratio |\n|---|---|---|---|")
    print(f"| {snapshot.manifest.samples:,} crops of 112 px | {theirs:,.0f} | {own:,.0f} | {own / theirs:.1f} |")


if __name__ == "__main__":
    main()
