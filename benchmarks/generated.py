"""A valid dataset of any size, of generated pictures, written by the product's own shard writer."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa

from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import Source
from facemill.storage.schema import LOCATED
from facemill.storage.settings import DatasetSettings
from facemill.storage.shards import packed_size
from facemill.storage.splits import split_of

SAMPLES_PER_SHARD = 9000  # what 64 MB holds of real 112 px crops
PEOPLE, TRACKLETS = 2, 10  # of each source
_PICTURES = "staging/generated.bin"


def generate(location: Path, samples: int, per_source: int = 500, people: int = PEOPLE) -> Dataset:
    """About 3.4 GB for a million samples. A dataset that is already there is returned as it is."""
    dataset = Dataset(location)
    if dataset.numbers():
        return dataset
    rng = np.random.default_rng(0)
    patterns = (cv2.resize(rng.integers(40, 220, (3, 3, 3), np.uint8), (112, 112)) for _ in range(64))
    pictures = [cv2.imencode(".jpg", pattern, [cv2.IMWRITE_JPEG_QUALITY, 20])[1].tobytes() for pattern in patterns]
    sizes = np.array([len(picture) for picture in pictures])
    dataset.store.write(_PICTURES, b"".join(pictures))

    def change(draft: Draft) -> None:
        count, step = -(-samples // per_source), max(1, 10 * SAMPLES_PER_SHARD // per_source)
        for first in range(0, count, step):
            sources = [_source(number) for number in range(first, min(first + step, count))]
            rows = _rows(sources, per_source, people, sizes, rng).slice(0, samples - first * per_source)
            draft.append(rows, packed_size(SAMPLES_PER_SHARD, SAMPLES_PER_SHARD * int(sizes.mean())), sources)

    commit(dataset, "build", change)
    dataset.store.delete([_PICTURES])
    return dataset


def _source(number: int) -> Source:
    id_ = hashlib.sha256(b"%d" % number).hexdigest()[:16]
    return Source(
        source_id=id_,
        kind="video",
        origin=f"/videos/{number:07d}.mp4",
        title=f"Interview {number}",
        licence="CC BY 4.0",
        split=split_of(id_, DatasetSettings()),
    )


def _rows(sources: list[Source], each: int, people: int, sizes: np.ndarray, rng: np.random.Generator) -> pa.Table:
    count = len(sources) * each
    tracklets = [index * TRACKLETS // each for index in range(each)]
    places = [(s.source_id, index, tracklet) for s in sources for index, tracklet in enumerate(tracklets)]
    picture = np.array([(int(id_[:4], 16) + tracklet % people) % len(sizes) for id_, _, tracklet in places])
    drawn = {
        "doubt": rng.beta(1, 30, count),
        "confidence": rng.uniform(0.8, 1, count),
        "face_px": rng.gamma(9, 18, count),
        "sharpness": rng.uniform(0.05, 0.3, count),
        "exposure": rng.beta(7, 7, count),
        "dynamic_range": rng.beta(7, 5, count),
        **{angle: rng.normal(0, 14, count) for angle in ("yaw_deg", "pitch_deg", "roll_deg")},
    }
    hashes = rng.integers(0, 2**64, count, np.uint64)
    hashes[4::5] = hashes[3::5][: count // 5] ^ np.uint64(0b111)  # one in five is a near-copy, as in real footage
    fixed = {
        "crop": "aligned",
        "variant": "original",
        "parent_key": None,
        "spectrum": "visible",
        "pose": "frontal",
        "box_xyxy": [22.0, 16.0, 90.0, 108.0],
        "landmarks": [56.0] * 10,
        "transform": [1.0, 0, 0, 0, 1, 0],
        "lighting": "",
        "details": "",
        "padded_share": 0.0,
        "width": 112,
        "height": 112,
        "file": _PICTURES,
    }
    columns = {
        "key": [f"{id_}-t{tracklet}-{index * 200:08d}-aligned" for id_, index, tracklet in places],
        "source_id": [id_ for id_, _, _ in places],
        "shot": np.tile(tracklets, len(sources)),
        "time_s": np.tile(np.arange(each) / 5, len(sources)),
        "tracklet_id": [f"{id_}-t{tracklet}" for id_, _, tracklet in places],
        "identity_id": [f"{id_}-p{tracklet % people}" for id_, _, tracklet in places],
        "split": [source.split for source in sources for _ in range(each)],
        "phash": hashes.view(np.int64),
        "offset": (sizes.cumsum() - sizes)[picture],
        "size": sizes[picture],
        **{name: values.round(3) for name, values in drawn.items()},
        **{name: pa.repeat(pa.scalar(value, LOCATED.field(name).type), count) for name, value in fixed.items()},
    }
    return pa.table(columns, LOCATED)
