"""Filters, privacy, credit, and what happens to the folder."""

import csv
import signal
import subprocess
import sys
import tracemalloc
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.generated import generate
from facemill.common.errors import DamagedError, FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.storage.dataset import Dataset
from facemill.storage.export.export import export
from facemill.storage.export.folder import WORK, export_folder
from facemill.storage.export.request import Request
from tests.export.support import NAME, run_export, stage_subject, stored
from tests.support import commit_staged, facemill, make_dataset, stage_source


def credits(out):
    with (out / "ATTRIBUTION.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_filters_combine_and_labels_stay_contiguous(mixed, tmp_path):
    filters = ["--spectrum", "Infrared", "--crop", "wide, aligned", "--split", "test", "--split", "train"]
    facemill("export", mixed.location, tmp_path / "out", "--format", "imagefolder", *filters)
    table = pq.read_table(tmp_path / "out/samples.parquet").to_pylist()
    expected = {key: row for key, row in stored(mixed).items() if row["spectrum"] == "infrared"}
    assert {row["key"]: (tmp_path / "out" / row["file"]).read_bytes() for row in table} == {
        key: row["image"] for key, row in expected.items()
    }
    assert {row["label"] for row in table} == {0, 1, 2}


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"spectrum": ["thermal"]}, "no samples of spectrum 'thermal'. It has: infrared, visible"),
        ({"spectrum": ["infrared"], "split": ["train"]}, "pass all the filters"),
    ],
)
def test_a_filter_that_leaves_nothing_says_so_and_makes_no_folder(mixed, tmp_path, filters, message):
    with pytest.raises(UsageError, match=message):
        run_export(mixed, tmp_path / "out", filters=filters)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format_", ["webdataset", "parquet", "imagefolder", "recordio"])
def test_no_name_title_or_path_leaves_the_ledger(mixed, tmp_path, format_):
    run_export(mixed, tmp_path / "out", format_)
    for path in (path for path in (tmp_path / "out").rglob("*") if path.is_file()):
        data = str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        for secret in (*NAME.split(), mixed.location):
            assert secret.encode() not in data + bytes(path), path


def test_credits_name_author_link_and_licence_as_text(mixed, tmp_path):
    run_export(mixed, tmp_path / "out", filters={"split": ["train"]})
    rows = credits(tmp_path / "out")
    assert [row["url"][-3:] for row in rows] == ["v=1", "", "v=2", "v=3"]
    assert [row["author"] for row in rows[:2]] == ["'=cmd|' /C calc'!A0", "Zoë's channel"]
    assert {row["licence_url"] for row in rows} == {"https://creativecommons.org/licenses/by/4.0/"}
    sheet = (tmp_path / "out/DATASHEET.md").read_text()
    assert all(fact in sheet for fact in (mixed.snapshot().sha256, "| train | 24 | 8 |", "CC BY 4.0 (4)", "No steward"))


@pytest.mark.parametrize("licence", ["CC BY 3.0", "https://creativecommons.org/licenses/by-sa/2.5/"])
def test_a_licence_that_requires_the_title_gets_it(tmp_path, licence):
    dataset = Dataset(tmp_path / "data")
    commit_staged(dataset, [stage_source(dataset, "a" * 16, licence=licence, title="A talk")])
    run_export(dataset, tmp_path / "out")
    assert [row["title"] for row in credits(tmp_path / "out")] == ["A talk"]


def test_a_ported_licence_is_linked_and_an_uploaders_address_is_no_credit(tmp_path):
    dataset, origin = Dataset(tmp_path / "data"), "https://archive.org/details/talk"
    source = stage_source(dataset, "a" * 16, licence="CC BY 3.0 DE", origin=origin, author="me@example.org")
    commit_staged(dataset, [source])
    run_export(dataset, tmp_path / "out")
    (row,) = credits(tmp_path / "out")
    assert (row["author"], row["licence_url"]) == ("", "https://creativecommons.org/licenses/by/3.0/de/")


def test_expired_consent_is_left_out(tmp_path):
    dataset = Dataset(tmp_path / "data")
    commit_staged(dataset, [stage_subject(dataset, 0), stage_subject(dataset, 1, consent_expires=date(2020, 1, 1))])
    done = run_export(dataset, tmp_path / "out")
    assert set(pq.read_table(tmp_path / "out/samples.parquet")["source_id"].to_pylist()) == {f"c{0:015x}"}
    assert "consent has ended or does not cover this: 1" in done.notes[0]


def test_an_erasure_receipt_names_the_exports_that_hold_the_source(tmp_path):
    dataset = Dataset(tmp_path / "data")
    commit_staged(
        dataset, [stage_source(dataset, "a" * 16, split="train"), stage_source(dataset, "b" * 16, split="test")]
    )
    for split in ("train", "test"):
        run_export(dataset, tmp_path / f"only-{split}", filters={"split": [split]})
    receipt = facemill("erase", dataset.location, "--source", "a" * 16, "--yes")
    assert ("only-train" in receipt, "only-test" in receipt) == (True, False)


@pytest.mark.parametrize("step", ["Exporting", "Writing pairs and metadata"])
def test_an_erasure_during_an_export_leaves_no_copy(tmp_path, step):
    dataset = make_dataset(tmp_path / "data")

    class Eraser(Progress):
        def start(self, label, total):
            if label == step:
                facemill("erase", dataset.location, "--source", f"{1:016x}", "--yes")

    with pytest.raises(FacemillError, match="eras"):
        export(dataset.snapshot(), tmp_path / "out", Request(), Eraser())
    assert not (tmp_path / "out").exists()


def test_files_of_the_user_are_never_touched(mixed, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for out, message in ((tmp_path, "holds README.md"), (tmp_path / "README.md", "is a file")):
        with pytest.raises(UsageError, match=message):
            run_export(mixed, out)

    class Meddler(Progress):
        def advance(self, amount):
            (tmp_path / "out/README.md").write_text("mine")

    with pytest.raises(UsageError, match="not empty"):
        export(mixed.snapshot(), tmp_path / "out", Request(), Meddler())
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine", "mine"]


def test_two_exports_do_not_share_a_folder(mixed, tmp_path):
    with export_folder(tmp_path / "out") as (folder, _):
        with pytest.raises(FacemillError, match="Another export"):
            run_export(mixed, tmp_path / "out")
        (folder / "croissant.json").touch()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["croissant.json"]


def test_damage_is_not_exported(tmp_path):
    dataset = make_dataset(tmp_path / "data")
    tar = next((tmp_path / "data/shards").glob("*.tar"))
    tar.write_bytes(tar.read_bytes()[:900] + b"?" + tar.read_bytes()[901:])
    with pytest.raises(DamagedError, match=tar.name):
        run_export(dataset, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_memory_does_not_hold_the_shards(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.generated.SAMPLES_PER_SHARD", 100)
    dataset, held = generate(tmp_path / "data", 2000, per_source=50), []

    class Meter(Progress):
        def advance(self, amount):
            held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes())

    tracemalloc.start()
    try:
        export(dataset.snapshot(), tmp_path / "out", Request("parquet", shard_mb=0.3, pairs=0), Meter())
    finally:
        tracemalloc.stop()
    assert max(held) - held[0] < sum(file.size_bytes for file in dataset.snapshot().manifest.files) / 4


KILLED = """
import os, pathlib, sys
from facemill.cli import main
method, calls = sys.argv.pop(1), [int(sys.argv.pop(1))]
real = getattr(pathlib.Path, method)
def dying(*arguments):
    calls[0] -= 1
    return real(*arguments) if calls[0] else os.kill(os.getpid(), 9)
setattr(pathlib.Path, method, dying)
main()
"""


@pytest.mark.parametrize(("method", "call"), [("write_bytes", 30), ("rename", 4)])
def test_a_killed_export_is_redone_by_the_same_command(mixed, tmp_path, method, call):
    out = tmp_path / "out"
    command = [sys.executable, "-c", KILLED, method, str(call), "export", mixed.location, out, "--format=imagefolder"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert (out / WORK).is_dir()
    assert not (out / "croissant.json").exists()
    run_export(mixed, out, "imagefolder")
    assert len([*out.glob("t*/*/*.jpg"), *out.glob("validation/*/*.jpg")]) == 81
    assert not (out / WORK).exists()
