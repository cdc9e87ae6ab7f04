import inspect
import re
import sys

import pytest

import facemill
from facemill.api.options import options_of, settings_of
from facemill.api.running import watching
from facemill.common.settings import flatten
from tests.api.project import ROOT, example, run
from tests.support import make_dataset
from tests.video.films import alone, film

JOBS = [job for job in map(vars(facemill).get, facemill.__all__) if inspect.isfunction(job)]


def given(job, *arguments, **options):
    """The settings that a call would mark as set."""
    call = inspect.signature(job).bind(*arguments, **options)
    call.apply_defaults()
    return flatten(settings_of(job, call.arguments).model_dump(exclude_unset=True))


def test_importing_loads_nothing_but_the_standard_library():
    code = "import sys; before = set(sys.modules); import facemill; print(*set(sys.modules) - before)"
    loaded = {name.partition(".")[0] for name in run(sys.executable, "-c", code).stdout.split()}
    assert loaded - sys.stdlib_module_names == {"facemill"}


def test_every_option_names_a_real_setting():
    known = flatten(facemill.Settings().model_dump())
    for job in JOBS:
        for _, option in options_of(job).values():
            keys = {option.setting.format(recipe=recipe) for recipe in option.only or [""]} - {""}
            assert keys <= known.keys()


def test_the_manual_names_every_job():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in facemill.__all__ if not re.search(rf"`(facemill\.)?{name}\b", page)] == []


def test_an_option_beats_settings_which_beat_the_file_and_nothing_else_counts_as_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert given(facemill.build, "v", "d") == given(facemill.import_photos, "p", "d") == {}
    assert given(facemill.import_photos, "p", "d", aligned=False, filters=[]) == {
        "photos.aligned": False,
        "plugins.filters": (),
    }
    (tmp_path / "facemill.toml").write_text("[video]\nmin_face_px = 20\nmax_samples = 3\nlicence = 'own'\n")
    changes = {"min_face_px": 30, "max_samples": 4}
    for settings in ({"video": changes}, flatten({"video": changes}), facemill.Settings(video=changes)):
        assert given(facemill.build, "v", "d", min_face=64, settings=settings) == {
            "video.min_face_px": 64,
            "video.max_samples": 4,
            "video.licence": "own",
        }
    assert given(facemill.train, "diu", "d", "o", epochs=2, preset="small", config=False) == {
        "train.preset": "small",
        "train.diu.epochs": 2,
    }


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: facemill.Settings(video={"min_face": 1}), "did you mean 'min_face_px'"),
        (lambda: facemill.build([], "d"), "nothing to build"),
        (lambda: facemill.build("v.mp4", "d", workers=-1), "workers must be at least 1"),
        (lambda: facemill.export("d", "out", format="zip"), "one of webdataset, parquet"),
        (lambda: facemill.export("d", "out", shard_mb=0), "at least 0.001"),
        (lambda: facemill.train("arcface", "d", "out"), "There are contrastive"),
        (lambda: facemill.train("diu", "d", "out", loss="arcface"), "option of finetune and defface"),
        (lambda: facemill.erase("d", person="x"), "no dataset"),
    ],
)
def test_wrong_usage_is_our_error_and_makes_nothing(call, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(facemill.UsageError, match=words):
        call()
    assert not list(tmp_path.iterdir())


def test_jobs_return_reports_and_print_nothing(tmp_path, capfd):
    dataset = make_dataset(tmp_path / "faces").location
    assert facemill.augment(dataset, low_res=[16], people=1).samples == 3
    assert len(facemill.licence(dataset, "own").source_ids) == 3
    assert facemill.licence(dataset, "other").source_ids == []
    assert sum(facemill.export(dataset, tmp_path / "out", variant="original", pairs=0).samples.values()) == 18
    assert facemill.enforce_retention(dataset).receipts == []
    assert facemill.gc(dataset, keep_last=1).freed.kept == [3]
    checked = facemill.verify(dataset)
    assert (checked.samples, checked.faults) == (21, [])
    assert capfd.readouterr() == ("", "")


def test_progress_in_a_notebook_is_one_line(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr("facemill.api.notebook._EVERY_S", 0)
    with watching(True) as progress:
        progress.start("Building", 4)
        progress.advance(1)
    assert capsys.readouterr().err == f"\rBuilding\rBuilding: 25%\r{' ' * 13}"


def test_the_example_that_builds_and_queries(tmp_path):
    film(tmp_path / "talk.mp4", lambda t: alone(0, t), 2)
    said = example("build_and_query.py", "talk.mp4", "faces", cwd=tmp_path).stdout
    assert f"{len(facemill.open(tmp_path / 'faces').samples())} frontal faces of 1 people" in said
    assert "(112, 112, 3)" in said and (tmp_path / "frontal.jpg").exists()


def test_the_example_that_trains(tmp_path):
    pytest.importorskip("torch")
    said = example("train_with_torch.py", make_dataset(tmp_path / "faces").location, cwd=tmp_path).stdout
    losses = [float(line.split()[-1]) for line in said.splitlines()]
    assert losses[-1] < 0.7 * losses[0]
