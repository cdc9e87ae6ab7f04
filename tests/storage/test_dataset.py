import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from facemill.common.errors import DamagedError, FacemillError
from facemill.storage.admit import admit
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.layout import DATA_FOLDERS, own_files
from facemill.storage.schema import read_table, with_column, write_table
from facemill.storage.settings import DatasetSettings
from facemill.storage.shards import edit_shard, member_header, read_images, write_shard
from facemill.storage.status import status
from facemill.storage.verify import verify
from tests.support import commit_staged, make_dataset, stage_source


def test_stock_readers_see_exactly_the_snapshot(tmp_path):
    import datasets
    import duckdb
    import webdataset

    dataset = make_dataset(tmp_path / "d", sources=5, shard_mb=0.1)
    head = commit_staged(dataset, [stage_source(dataset, "f" * 16)], shard_mb=0.1)
    state, table = status(head), head.samples()
    keys = table["key"].to_pylist()
    assert len(state.shards) > 1
    assert len(set(keys)) == 36

    read = list(webdataset.WebDataset(state.shards, shardshuffle=False))
    assert [sample["__key__"] for sample in read] == keys
    assert [sample["jpg"] for sample in read] == list(read_images(dataset.store, table))
    assert [json.loads(sample["json"])["identity_id"] for sample in read] == table["identity_id"].to_pylist()
    assert pq.read_table(state.tables)["key"].to_pylist() == keys
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    assert connection.execute("select count(distinct key) from read_parquet(?)", [state.tables]).fetchone() == (36,)
    loaded = datasets.load_dataset("webdataset", data_files=state.shards, cache_dir=tmp_path / "hf", split="train")
    assert [row["json"]["key"] for row in loaded] == keys
    assert loaded[0]["jpg"].size == (112, 112)


def test_shards_are_plain_ustar_with_little_overhead(tmp_path):
    dataset = make_dataset(tmp_path, sources=1, people=10, each=100)
    (shard,) = dataset.head().manifest.shards
    with tarfile.open(dataset.store.url(shard.tar.path)) as tar:
        members = tar.getmembers()
    assert len(members) == 2000
    assert all(member_header(m.name, m.size) == m.tobuf(tarfile.USTAR_FORMAT) and not m.pax_headers for m in members)
    assert (shard.tar.size_bytes - sum(m.size for m in members if m.name.endswith("jpg"))) / 1000 < 2500


def test_small_runs_fill_one_shard_and_old_snapshots_stay_whole(tmp_path):
    dataset = Dataset(tmp_path)
    for number in range(4):
        commit_staged(dataset, [stage_source(dataset, f"{number:016x}")])
    assert len(dataset.head().manifest.shards) == 1
    assert [dataset.snapshot(n).samples().num_rows for n in dataset.numbers()] == [6, 12, 18, 24]
    assert not any(verify(dataset.snapshot(n), 1) for n in dataset.numbers())


def test_a_writer_that_loses_the_race_rebases_and_leaves_nothing_behind(tmp_path):
    dataset = make_dataset(tmp_path, sources=1)
    mine, rivals = stage_source(dataset, "a" * 16), [stage_source(dataset, "b" * 16)]

    def change(draft):
        admit(draft, [mine], DatasetSettings())
        if rivals:
            commit_staged(dataset, [rivals.pop()])

    head = commit(dataset, "build", change)
    assert (head.number, head.manifest.samples, verify(head, 1)) == (3, 18, [])
    listed = {file.path for number in dataset.numbers() for file in dataset.snapshot(number).manifest.files}
    assert own_files(dataset.store, *DATA_FOLDERS).keys() == listed


def test_many_writers_with_overlapping_work_land_each_source_once(tmp_path):
    def write(number):
        dataset = Dataset(tmp_path)
        commit_staged(dataset, [stage_source(dataset, f"{n:016x}") for n in (number, number + 1)])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    head = Dataset(tmp_path).head()
    assert (head.manifest.samples, verify(head, 1)) == (42, [])


@pytest.mark.parametrize("kind", ["tar", "table", "ledger"])
@pytest.mark.parametrize(("harm", "words"), [("flip", "SHA-256"), ("cut", "bytes"), ("delete", "missing")])
def test_verify_names_the_damaged_file(tmp_path, kind, harm, words):
    head = make_dataset(tmp_path).head()
    file = head.manifest.ledger[0] if kind == "ledger" else getattr(head.manifest.shards[0], kind)
    path, data = tmp_path / file.path, bytearray((tmp_path / file.path).read_bytes())
    data[700] ^= 1
    path.unlink() if harm == "delete" else path.write_bytes(data if harm == "flip" else data[:1024])
    (fault,) = verify(head, 2)
    assert file.path in fault
    assert words in fault


def test_verify_checks_offsets_even_under_a_matching_hash(tmp_path):
    dataset = make_dataset(tmp_path)

    def shift(draft):
        (shard,), rows = draft.snapshot.manifest.shards, draft.snapshot.samples()
        wrong = with_column(rows, "offset", [offset + 512 for offset in rows["offset"].to_pylist()])
        draft._update(shards=[shard.model_copy(update={"table": write_table(draft.store, "shards/x.parquet", wrong)})])

    (fault,) = verify(commit(dataset, "test", shift), 1)
    assert "offsets" in fault


def test_damage_is_never_copied_under_a_fresh_hash(tmp_path):
    dataset = make_dataset(tmp_path)
    (tar,) = Path(tmp_path, "shards").glob("*.tar")
    tar.write_bytes(tar.read_bytes().replace(b"JFIF", b"JFIX"))
    with pytest.raises(DamagedError, match=tar.name):
        commit_staged(dataset, [stage_source(dataset, "f" * 16)])
    assert dataset.head().number == 1


def test_a_newer_format_is_refused(tmp_path):
    dataset = make_dataset(tmp_path)
    manifest = tmp_path / "snapshots/000001.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(FacemillError, match="Upgrade"):
        dataset.head()


def test_a_failed_rebuild_keeps_the_earlier_samples(tmp_path):
    dataset = make_dataset(tmp_path, sources=1)
    head = commit_staged(dataset, [stage_source(dataset, "0" * 16, people=0, outcome="failed", recipe="new")])
    assert head.manifest.samples == 6


def test_groups_share_a_split_and_a_bridge_pulls_both_ends_to_train(tmp_path):
    dataset, rng = Dataset(tmp_path), np.random.default_rng(0)
    first, second = rng.bytes(160), rng.bytes(160)
    commit_staged(dataset, [stage_source(dataset, "a", fingerprint=first)], validation_share=0)
    commit_staged(dataset, [stage_source(dataset, "b", fingerprint=second, group="g")], validation_share=1)
    head = commit_staged(dataset, [stage_source(dataset, "c", group="g")], validation_share=0)
    assert status(head).counts["split"] == {"train": 6, "validation": 12}
    head = commit_staged(dataset, [stage_source(dataset, "d", fingerprint=first + second)], validation_share=1)
    assert status(head).counts["split"] == {"train": 24}
    assert verify(head, 1) == []


def test_an_edited_shard_has_the_bytes_of_one_packed_afresh(tmp_path):
    dataset = make_dataset(tmp_path / "faces")
    (shard,), before = dataset.head().manifest.shards, dataset.head().samples()
    after = before.take([0, 2, 3, 7, 17])
    after = with_column(after, "identity_id", [after["identity_id"][0].as_py(), *["p" * 700] * 3, "q"])
    after = with_column(after, "parent_key", [None, None, "a-parent", None, None])

    edited, afresh = edit_shard(dataset.store, "a", shard, before, after), write_shard(dataset.store, "b", after)

    assert edited.tar.sha256 == afresh.tar.sha256
    first, second = (read_table(dataset.store, each.table.path).drop_columns("file") for each in (edited, afresh))
    assert first.equals(second)
