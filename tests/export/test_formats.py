"""Each format, read back by the library that users read it with."""

import io
import json
import pickle
import random
import struct

import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image

from facemill.storage.export.recordio import frame
from tests.export.support import run_export, stored
from tests.support import facemill, make_dataset

FORMATS = ("webdataset", "parquet", "imagefolder", "recordio")
MAGIC = struct.pack("<I", 0xCED7230A)


def read_record(file):
    """dmlc-core's reader, from the format's description."""
    pieces = []
    while True:
        assert file.read(4) == MAGIC
        flag, length = divmod(*struct.unpack("<I", file.read(4)), 2**29)
        assert (flag in (0, 1)) == (not pieces)
        pieces.append(file.read(length + -length % 4)[:length])
        if flag in (0, 3):
            return MAGIC.join(pieces)


def read_records(stem):
    records = {}
    with stem.with_suffix(".rec").open("rb") as file:
        for line in stem.with_suffix(".idx").read_text().splitlines():
            key, offset = map(int, line.split("\t"))
            file.seek(offset)
            payload = read_record(file)
            count, label, _, _ = struct.unpack_from("<IfQQ", payload)
            labels = struct.unpack_from(f"<{count}f", payload, 24) if count else (label,)
            records[key] = [int(value) for value in labels], payload[24 + 4 * count :]
    return records


def test_webdataset_holds_every_sample_shuffled_in_even_shards(mixed, tmp_path):
    run_export(mixed, tmp_path / "out", shard_mb=0.05)
    expected, seen = stored(mixed), []
    for split in ("train", "validation", "test"):
        paths = sorted((tmp_path / "out").glob(f"data/{split}-*.tar"))
        shards = [list(webdataset.WebDataset([str(path)], shardshuffle=False)) for path in paths]
        assert len(shards) > 1
        assert max(map(len, shards)) - min(map(len, shards)) <= 1
        for sample in (sample for shard in shards for sample in shard):
            row, labels = expected[sample["__key__"]], json.loads(sample["json"])
            assert (sample["jpg"], labels["identity_id"], labels["split"]) == (row["image"], row["identity_id"], split)
            seen.append(sample["__key__"])
    assert sorted(seen) == sorted(expected)
    assert len({expected[key]["source_id"] for key in seen[:6]}) > 1


def test_the_seed_alone_decides_the_order(mixed, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        run_export(mixed, tmp_path / name, seed=seed)
    a, b, c = ((tmp_path / name / "data/train-00000-of-00001.tar").read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("format_", FORMATS[:3])
def test_hugging_face_shows_pictures_in_their_splits(mixed, tmp_path, load_dataset, format_):
    run_export(mixed, tmp_path / "out", format_, shard_mb=0.1)
    loaded = load_dataset(str(tmp_path / "out"))
    assert loaded.num_rows == {"train": 24, "validation": 12, "test": 45}
    sample = loaded["train"][0]
    assert sample["jpg" if format_ == "webdataset" else "image"].size == (112, 112)
    assert sample.get("json", sample)["label"] >= 0


@pytest.mark.parametrize("format_", FORMATS)
def test_croissant_validates_and_loads_records(mixed, tmp_path, format_):
    import mlcroissant  # late: Prefect's logging set-up would close the stream that absl took from pytest

    out = tmp_path / "my faces v1.0"
    done = run_export(mixed, out, format_, shard_mb=0.2)
    described, expected = mlcroissant.Dataset(out / "croissant.json"), stored(mixed)
    assert not described.metadata.issues.warnings
    records = list(described.records("samples"))
    assert len({record["samples/key"] for record in records}) == len(records) == sum(done.samples.values())
    for record in records:
        row = expected[record["samples/key"].decode()]
        assert record["samples/identity_id"].decode() == row["identity_id"]
        assert record["samples/box_xyxy"] == row["box_xyxy"]
        if format_ in ("parquet", "imagefolder"):
            assert record["samples/image"].tobytes() == Image.open(io.BytesIO(row["image"])).tobytes()


def test_three_identities_load_as_arcface_torch_reads_them(tmp_path):
    dataset = make_dataset(tmp_path / "data", sources=3, people=1, each=4, validation_share=0)
    printed = facemill("export", tmp_path / "data", tmp_path / "out", "--format", "recordio", "--shard-mb", 0.02)
    assert "Exported 12 samples" in printed
    records = read_records(tmp_path / "out/train")
    (pictures_end, people_end), _ = records[0]
    assert [records[key][0] for key in range(1, pictures_end)] == [[0]] * 4 + [[1]] * 4 + [[2]] * 4
    assert [records[key][0] for key in range(pictures_end, people_end)] == [[1, 5], [5, 9], [9, 13]]
    assert [records[key][1] for key in range(1, 13)] == [row["image"] for row in stored(dataset).values()]
    assert (tmp_path / "out/property").read_text().strip() == "3,112,112"


def test_recordio_takes_aligned_crops_at_one_size_with_pairs(mixed, tmp_path):
    done = run_export(mixed, tmp_path / "out", "recordio")
    assert set(pq.read_table(tmp_path / "out/samples.parquet")["crop"].to_pylist()) == {"aligned"}
    records = read_records(tmp_path / "out/test")
    assert {Image.open(io.BytesIO(image)).size for _, image in records.values() if image} == {(112, 112)}
    assert {labels[0] for labels, image in read_records(tmp_path / "out/train").values() if image} == set(range(8))
    images, same = pickle.loads((tmp_path / "out/pairs.bin").read_bytes())
    assert len(images) == 2 * len(same) == 4 * sum(same) == 2 * done.pair_lists[0].pairs


def test_a_payload_that_holds_the_marker_survives():
    rng = random.Random(1)
    for _ in range(300):
        payload = b"".join(rng.choice([MAGIC, MAGIC, b"abcd", b"x"]) for _ in range(rng.randrange(8)))
        file = io.BytesIO(framed := frame(payload))
        assert read_record(file) == payload
        assert file.tell() == len(framed)
        markers = sum(framed[at : at + 4] == MAGIC for at in range(0, len(framed), 4))
        assert markers == 1 + sum(payload[at : at + 4] == MAGIC for at in range(0, len(payload), 4))
