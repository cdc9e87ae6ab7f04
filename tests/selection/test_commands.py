import json
import shutil
from dataclasses import replace
from datetime import date

import pyarrow.parquet as pq
import pytest
from PIL import Image

import facemill
from facemill.api import contact_sheet
from facemill.common.errors import FacemillError, UsageError
from facemill.storage.dataset import Dataset
from facemill.storage.layout import CONTACT_SHEET
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.steward.uses import uses_of
from facemill.training.runs import open_run, read_record
from tests.evaluation.support import write_model
from tests.export.support import stage_subject
from tests.steward.support import A, B, C, add, add_still, correct, erase_now
from tests.steward.test_commands import invoke
from tests.support import commit_staged, make_dataset, stage_source
from tests.training.support import KEYS, two_spectra

ASKED = {"where": "time_s != 1", "max_per_person": 3, "min_per_person": 2}
OPTIONS = ["--where", "time_s != 1", "--max-per-person", 3, "--min-per-person", 2]


def keys(table):
    return set(table["key"].to_pylist())


def test_every_command_takes_the_same_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_dataset("faces", each=6)
    expected = keys(facemill.open("faces").samples(**ASKED))
    assert len(expected) == 18 and set(facemill.open("faces").torch(**ASKED).keys.to_pylist()) == expected
    for command in (("samples", "faces", "--out", "samples.parquet"), ("export", "faces", "out")):
        assert "--max-per-person 3 removed 12 samples and 0 people." in invoke(*command, *OPTIONS)
    assert keys(pq.read_table("samples.parquet")) == keys(pq.read_table("out/samples.parquet")) == expected
    assert "| 12 | 0 |" in (tmp_path / "out/DATASHEET.md").read_text()

    (tmp_path / "facemill.toml").write_text("[selection]\n" + "".join(f"{k} = {v!r}\n" for k, v in ASKED.items()))
    assert "The selection holds 18 samples of 6 people." in facemill.augment("faces", workers=1).notes
    made = facemill.open("faces").samples("variant != 'original'")
    assert set(made["parent_key"].to_pylist()) == expected
    assert keys(facemill.open("faces").samples(**ASKED)) == expected | keys(made)
    assert facemill.export("faces", "originals", variant="original").selection.samples == 18
    with pytest.raises(UsageError, match=r"leaves no sample.*--min-per-person 9 removed 48 samples and 6 people"):
        facemill.export("faces", "none", min_per_person=9)


def test_a_run_learns_from_its_selection_and_records_it(tmp_path):
    dataset, out, first = two_spectra(tmp_path / "faces"), tmp_path / "run", f"{0:016x}"
    asked = {"where": f"source_id != '{first}'", "max_per_person": 4}
    record = facemill.train("contrastive", dataset.location, out, settings=KEYS, **asked)
    assert record.metrics["training_samples"] == 5 * 4 and record.unselected == [first]
    assert "removed 6 samples and 1 person" in (out / "report.md").read_text()
    assert not uses_of(dataset, frozenset([first]))
    result = facemill.evaluate(out, split="all", distinct=False, max_per_person=5, settings=KEYS)
    assert json.loads(json.dumps(result.as_json()))["selection"]["samples"] == 50 and len(result.overlap) == 5
    with pytest.raises(UsageError, match="does not go with --pairs"):
        facemill.evaluate(out, pairs="pairs.txt", distinct=True)


def test_a_resumed_run_keeps_its_selection(tmp_path):
    dataset, out = make_dataset(tmp_path / "faces"), tmp_path / "run"

    def opened(**parts):
        with open_run("diu", dataset.location, out, {}, None, SelectionSettings(**parts)) as run:
            return run

    first = opened(max_per_person=2)
    (out / "checkpoint.safetensors").touch()
    commit_staged(dataset, [stage_source(dataset, "f" * 16)])
    assert keys(opened(max_per_person=2).snapshot.samples()) == keys(first.snapshot.samples())
    for parts in ({}, {"max_per_person": 1}):
        with pytest.raises(UsageError, match=r"another selection \(--max-per-person 2\)"):
            opened(**parts)
    other = first.record.selection.model_copy(update={"sha256": "0"})
    replace(first, record=first.record.model_copy(update={"selection": other})).save()
    with pytest.raises(FacemillError, match="no longer gives the samples"):
        opened(max_per_person=2)


def test_a_run_whose_dataset_has_moved_says_so(tmp_path):
    dataset, out, moved = two_spectra(tmp_path / "faces"), tmp_path / "run", tmp_path / "moved"
    with open_run("diu", dataset.location, out, {}) as run:
        write_model(out / "model.onnx")
        run.finish({})
    shutil.move(dataset.location, moved)
    with pytest.raises(UsageError, match=r"no dataset there now: it was moved.*--dataset DIR --snapshot 1"):
        facemill.evaluate(out)
    make_dataset(read_record(out).dataset)
    with pytest.raises(UsageError, match=r"another dataset is there now.*--dataset"):
        facemill.evaluate(out)
    assert len(facemill.evaluate(out, dataset=moved, split="all").overlap) == 6


def test_diff_gives_names_and_both_values(tmp_path):
    dataset = Dataset(tmp_path)
    add(dataset, A, title="[bold]An evening", split="train")
    add(dataset, B, split="train")
    facemill.licence(tmp_path, "CC BY 4.0", source=A)
    correct(dataset, "merge", f"{A}-p0", f"{A}-p1")
    correct(dataset, "reject_source", B)
    add_still(dataset, C, "Ann Lee", "ann", split="test")
    shown = " ".join(invoke("diff", tmp_path, 2).split())
    for text in (
        f"1 source changed {A} [bold]An evening licence: CC0 -> CC BY 4.0; people: 2 -> 1",
        f"1 source gone {B} /videos/{B}.mp4",
        "samples: 6 -> 0",
        "1 person new ann Ann Lee samples: 2; sources: 1; split: test",
        f"{A}-p1 in [bold]An evening samples: 2; sources: 1; split: train; faces went to {A}-p0",
        f"1 person changed {A}-p0 in [bold]An evening samples: 4 -> 6",
    ):
        assert text in shown
    assert "and 2 more" in invoke("diff", tmp_path, 2, "--limit", 1)
    sources = json.loads(invoke("diff", tmp_path, 2, 3, "--json"))["sources"]
    assert [source["values"] for source in sources] == [{"licence": ["CC0", "CC BY 4.0"]}]


def test_the_contact_sheet_shows_no_consenting_subject_and_outlives_no_erasure(tmp_path, monkeypatch):
    dataset, sheet = make_dataset(tmp_path), tmp_path / CONTACT_SHEET
    commit_staged(dataset, [stage_subject(dataset, 0, consent_expires=date(2999, 1, 1))])
    assert contact_sheet.store_contact_sheet(dataset, replace=True) == str(sheet)
    with Image.open(sheet) as picture:
        assert picture.height == 6 * 112
    erase_now(dataset, sources=[f"{0:016x}"])
    assert not sheet.exists()

    def erasing_meanwhile(picture):
        erase_now(dataset, sources=[f"{1:016x}"])
        return b"faces"

    monkeypatch.setattr(contact_sheet, "as_jpeg", erasing_meanwhile)
    assert contact_sheet.store_contact_sheet(dataset, replace=False) == "" and not sheet.exists()
