import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import webdataset
from PIL import Image

from facemill.common.errors import DamagedError, UsageError
from facemill.common.grouping import Groups, codes
from facemill.training.loader import Images, select
from facemill.training.sampling import batches, illumination_triplets
from tests.s3 import bucket, s3_server  # noqa: F401
from tests.support import make_dataset


@pytest.mark.parametrize("cache_mb", [0, 100])
def test_pictures_are_those_that_webdataset_and_pillow_read(tmp_path, cache_mb):
    snapshot = make_dataset(tmp_path, sources=4, shard_mb=0.05).snapshot()
    urls = [snapshot.dataset.store.url(shard.tar.path) for shard in snapshot.manifest.shards]
    stock = {s["__key__"]: Image.open(io.BytesIO(s["jpg"])) for s in webdataset.WebDataset(urls, shardshuffle=False)}
    rows = select(snapshot)
    order = np.random.default_rng(0).integers(len(rows), size=(20, 2))
    assert len(urls) > 1
    for side in (112, 48, 128):
        expected = np.stack([stock[key].resize((side, side), Image.BILINEAR) for key in rows["key"].to_pylist()])
        images = Images(snapshot, rows, side, cache_mb)
        for _ in range(2):
            assert np.abs(images[order] - expected[order].astype(float)).mean() < (0.5 if side == 112 else 2)


@pytest.mark.xdist_group("s3")
def test_a_bucket_gives_the_same_pictures_and_each_shard_is_fetched_once(tmp_path, bucket, monkeypatch):  # noqa: F811
    local, remote = (make_dataset(place, sources=4, shard_mb=0.05).snapshot() for place in (tmp_path, bucket))
    images = Images(remote, select(remote), 112, cache_mb=0)
    fetched, read = [], remote.dataset.store.read
    monkeypatch.setattr(remote.dataset.store, "read", lambda path: fetched.append(path) or read(path))
    order = np.random.default_rng(0).integers(len(images), size=(16, 12))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(images.__getitem__, order)), Images(local, select(local), 112)[order])
    assert sorted(fetched) == sorted(shard.tar.path for shard in remote.manifest.shards)


def test_a_damaged_or_removed_shard_is_named(tmp_path):
    snapshot = make_dataset(tmp_path).snapshot()
    rows, tar = select(snapshot), Path(tmp_path, snapshot.manifest.shards[0].tar.path)
    reading = Images(snapshot, rows, 112)
    reading[[0]]
    data = bytearray(tar.read_bytes())
    data[2000] ^= 1
    tar.write_bytes(data)
    with pytest.raises(DamagedError, match=tar.name):
        Images(snapshot, rows, 112)[[0]]
    tar.unlink()
    with pytest.raises(DamagedError, match="erasure"):
        reading[[1]]


def test_selecting_what_is_not_there_says_what_is(dataset):
    with pytest.raises(UsageError, match=r"crop is 'wide'. It has 60 'aligned'"):
        select(dataset.snapshot(), crop="wide")
    assert codes(select(dataset.snapshot(), split="test"), "spectrum").tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("count", [2, 3, 5, 9, 65, 100])
@pytest.mark.parametrize("size", [2, 8, 64])
def test_batches_hold_everything_once_and_no_lone_sample(count, size):
    plan = batches(np.arange(count), size, np.random.default_rng(0))
    assert sorted(np.concatenate(plan)) == list(range(count))
    assert min(map(len, plan)) > 1


def test_a_partner_is_any_other_member_of_the_group():
    labels, rng = np.array([2, 0, 2, 0, 2, 2, 1]), np.random.default_rng(0)
    groups, rows = Groups(np.array([0, 1, 2, 3, 4]), labels), np.tile([0, 1, 4], 50)
    assert set(zip(rows, groups.other(rows, rng), strict=True)) == {(0, 2), (0, 4), (1, 3), (4, 0), (4, 2)}
    assert set(groups.member(np.full(50, 5), rng)) == {0, 2, 4}
    assert groups.size(np.array([6])) == 0


def test_triplets_follow_algorithm_1():
    anchors, positives, negatives = illumination_triplets(np.arange(9), np.arange(20, 25), np.random.default_rng(0)).T
    assert sorted(anchors) == sorted(positives) == list(range(9))
    assert (anchors != positives).all() and (negatives >= 20).all()
