import json
import pickle
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage import data

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.sheets import folded
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.schema import with_column
from facemill.training.evaluation import faces
from facemill.training.evaluation.conditions import Condition
from facemill.training.evaluation.encoders import BatchEmbedder, OnnxEncoder
from facemill.training.evaluation.evaluate import Evaluation
from facemill.training.evaluation.faces import PhotoFaces
from facemill.training.evaluation.overlap import identifiers_of_people, identifiers_of_sources, shared
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.evaluation.protocols import identify, verify
from facemill.training.runs import open_run
from tests.evaluation.support import import_people, write_model, write_people
from tests.support import SHARED, commit_staged, facemill, stage_source


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("model") / "patterns.onnx"))


@pytest.fixture
def pairs(tmp_path):
    return write_people(tmp_path / "Test people 1.0")


def test_the_command_needs_no_training_library(model, pairs):
    absent = "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'sklearn', 'safetensors', 'matplotlib']))"
    command = [sys.executable, "-c", f"{absent}; from facemill.cli import main; main()", "evaluate", model]
    done = subprocess.run([*command, "--pairs", pairs, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["accuracy"], result["auc"], result["eer"], result["pairs"], result["folds"]) == (1, 1, 0, 24, 2)
    assert result["rates"]["0.0001"] is None and result["overlap"] is None


def test_ranks_from_patterns_of_files(model, pairs):
    (pairs.parent / "Person_A" / "Person_A_0001.jpg").unlink()
    shown = facemill("evaluate", model, "--gallery", pairs.parent / "*/*1.jpg", "--probe", pairs.parent)
    assert "10 probes against 5 faces of 5 people" in shown
    assert "7 probes with no other picture" in shown and "100.00%" in shown


def test_the_first_wildcard_folder_is_the_person(model, pairs):
    for file in pairs.parent.glob("*/*.jpg"):
        (folder := file.parent / ("day" if file.stem.endswith("1") else "night")).mkdir(exist_ok=True)
        file.rename(folder / file.name)
    for probes in (pairs.parent, pairs.parent / "*/night/*"):
        figures = Evaluation([model]).of_files(str(pairs.parent / "*/day/*"), str(probes))[0].figures
        assert (figures.gallery_people, figures.probes, figures.ranks[1]) == (6, 12, 1)


def test_the_command_asks_for_one_test(model):
    assert "either --pairs" in facemill("evaluate", model, "--gallery", "people", expect=2)


def test_a_bin_file_is_mirrored_unless_told_otherwise(model, pairs, tmp_path):
    listed = read_pairs(pairs)
    images = [listed.photos[place].read_bytes() for place in np.c_[listed.first, listed.second].ravel()]
    (path := tmp_path / "set.bin").write_bytes(pickle.dumps((images, listed.same.tolist())))
    mirrored, plain = (Evaluation([model], mirror=mirror).of_pairs(path)[0] for mirror in (None, False))
    assert mirrored.mirror and mirrored.figures.threshold != plain.figures.threshold
    assert plain.figures.threshold == Evaluation([model]).of_pairs(pairs)[0].figures.threshold


def test_conditions_lose_detail_and_light_alike_on_any_number_of_threads(pairs):
    photos = PhotoFaces(read_pairs(pairs).photos * 4)

    def embed(crops):
        return np.c_[np.ones(len(crops)), crops.mean((1, 2, 3)), crops.std((1, 2)).mean(1)]

    def seen(condition, threads=1):
        vectors = BatchEmbedder(embed, threads=threads).vectors(photos, condition)
        return (vectors[:, 1:] / vectors[:, :1]).T

    (light, detail), (dark, _), (_, blurred) = map(seen, (Condition(), Condition("curve"), Condition(resolution_px=4)))
    assert (dark < 0.8 * light).all() and (blurred < detail / 2).all()
    assert len(set(dark)) == len(dark)
    np.testing.assert_array_equal(seen(Condition("curve"), threads=3)[0], dark)


def test_faces_are_found_once_and_a_photo_without_one_is_kept_and_named(model, pairs, monkeypatch):
    cv2.imwrite(str(pairs.parent / "Person_A" / "Person_A_0001.jpg"), data.astronaut()[:256, 100:356, ::-1])
    cv2.imwrite(str(pairs.parent / "Person_B" / "Person_B_0001.jpg"), np.full((150, 150), 90, np.uint8))
    searches, search = [], faces.central_face
    monkeypatch.setattr(faces, "central_face", lambda *given: searches.append(1) or search(*given))
    result = Evaluation([model]).of_pairs(pairs)[0]
    assert (result.figures.pairs, result.without_face) == (24, 1) and "Person_B_0001.jpg" in result.notes[0]
    assert verify(OnnxEncoder(model), pairs) == result.figures
    assert len(searches) == 2


def test_a_damaged_picture_is_named(model, pairs):
    (pairs.parent / "Person_C" / "Person_C_0002.jpg").write_text("not a picture")
    with pytest.raises(FacemillError, match=r"Person_C_0002\.jpg cannot be used"):
        Evaluation([model]).of_pairs(pairs)[0]


@pytest.mark.parametrize(
    ("name", "message"), [("nothing", "neither"), (".", "not a training run"), ("pairs.txt", "ONNX")]
)
def test_what_is_no_model_is_refused(pairs, name, message):
    with pytest.raises(UsageError, match=message):
        Evaluation([str(pairs.parent / name)]).of_pairs(pairs)[0]


def test_people_of_the_test_who_were_trained_on_are_reported(model, pairs, tmp_path):
    write_people(others := tmp_path / "others", people=9)
    for letter in "ACDEF":
        shutil.rmtree(others / f"Person_{letter}")
    (others / "Person_B").rename(others / "someone else")  # the same files under another name
    (others / "Person_G").rename(others / "person a")  # the same name on other files
    with open_run("contrastive", import_people(others, tmp_path / "data"), tmp_path / "run", {}) as run:
        shutil.copy(model, run.folder / "model.onnx")
        run.finish({})
    result = Evaluation([str(tmp_path / "run")]).of_pairs(pairs)[0]
    assert result.overlap == ["Person_A", "Person_B"] and "2 of the test's 6 people" in result.notes[0]
    assert Evaluation([model], trained_on=str(tmp_path / "data")).of_pairs(pairs)[0].overlap == result.overlap

    shutil.rmtree(tmp_path / "data")
    result = Evaluation([str(tmp_path / "run")]).of_pairs(pairs)[0]
    assert result.overlap is None and "not checked" in result.notes[0]


def test_ranks_across_the_spectra_of_a_dataset_agree_with_its_files(model, pairs, tmp_path):
    for file in pairs.parent.glob("*/*.jpg"):
        file.rename(file.with_name(f"{'visible' if file.stem.endswith('1') else 'infrared'}_{file.stem[-1]}.jpg"))
    dataset = Dataset(import_people(pairs.parent, tmp_path / "data", **{"photos.pattern": "{person}/{spectrum}_*"}))
    test = Evaluation([model], Condition(resolution_px=6), trained_on=dataset.location)
    result = test.of_samples(dataset.snapshot(), "spectrum=visible", "spectrum=infrared", ["train"])[0]
    files = [sorted(pairs.parent.glob(f"*/{spectrum}*")) for spectrum in ("visible", "infrared")]
    assert result.figures.auc == pytest.approx(identify(OnnxEncoder(model), *files, test.condition).auc, abs=0.02)
    assert (result.figures.probes, result.figures.gallery, len(result.overlap)) == (12, 6, 6)
    with pytest.raises(UsageError, match="12 'infrared'"):
        test.of_samples(dataset.snapshot(), "spectrum=thermal", "spectrum=infrared", ["train"])[0]


@pytest.mark.shared
def test_sface_on_lfw_proves_the_alignment(tmp_path):
    lines = (folder := SHARED / "faces" / "lfw_test").joinpath("pairs.txt").read_text().splitlines()
    (tmp_path / "pairs.txt").write_text("\n".join(lines[1::4]))
    assert Evaluation(["sface"]).of_pairs(tmp_path / "pairs.txt", folder)[0].figures.accuracy >= 0.99


def test_held_out_people_are_paired_and_are_not_called_training_data(model, tmp_path):
    pairs = write_people(tmp_path / "twelve", people=12)
    data = import_people(pairs.parent, tmp_path / "data", **{"dataset.validation_share": 0.5})
    rows = Dataset(data).snapshot().samples(["split"])["split"].to_pylist()
    held_out = rows.count("validation") // 3
    printed = facemill("evaluate", model, "--dataset", data, "--trained-on", data, "--json")
    result, _ = json.JSONDecoder().raw_decode(printed)
    few, easy = result["notes"]
    assert "With only" in few and "too easy" in easy and result["pixel_accuracy"] > 0.9  # each is one fixed pattern
    assert (result["pairs"], result["matches"], result["overlap"]) == (6 * held_out, 3 * held_out, [])
    assert result["accuracy"] > 0.9

    trained, validating, *_ = Evaluation([model], trained_on=data).of_pairs(pairs)[0].notes
    assert trained.startswith(f"Overlap: {12 - held_out} of") and validating.startswith(f"{held_out} of")
    assert "--dataset DIR" in facemill("evaluate", model, expect=2)


def test_a_guest_is_not_called_training_data_for_sharing_a_video_with_its_presenter(tmp_path):
    dataset = Dataset(tmp_path)
    commit_staged(
        dataset, [stage_source(dataset, "a" * 16, split="train", searched_name="Ann Lee", content_sha256="ab")]
    )

    def hold_out_the_guest(rows):
        return with_column(
            rows, "split", ["test" if id_[-1] == "1" else "train" for id_ in rows["identity_id"].to_pylist()]
        )

    snapshot = commit(dataset, "link", lambda draft: draft.rewrite(["a" * 16], hold_out_the_guest))
    learned = identifiers_of_sources(snapshot, ["train"])
    assert shared(identifiers_of_people(snapshot, snapshot.samples()), learned) == [f"{'a' * 16}-p0"]
    assert shared({"Ann_Lee": {folded("Ann_Lee")}}, learned) == ["Ann_Lee"]
