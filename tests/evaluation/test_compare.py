import json
import pickle
import shutil

import numpy as np
import pytest

import facemill as api
from facemill.common.errors import UsageError
from facemill.training.evaluation.bootstrap import resampled_accuracy, resampled_eer
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.runs import open_run
from tests.evaluation.support import import_people, write_model, write_people
from tests.support import facemill


def scored_people(seed, people=40):
    """Each person is easy or hard in all ten of their matches, so pairs are far from independent."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), 10)
    matches = 2 + rng.normal(0, 0.9, people)[person] + rng.normal(0, 0.19**0.5, len(person))
    others = (person + rng.integers(1, people, len(person))) % people
    first, second = np.r_[person, person], np.r_[person, others]
    return np.r_[matches, rng.normal(size=len(person))], first == second, first, second


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    true_eer, held = 0.1587, []  # of two unit normals, two apart
    for seed in range(30):
        scores, same, *people = scored_people(seed)
        eer = resampled_eer(scores, same, *people).estimate()
        accuracy = resampled_accuracy((scores > 1) == same, *people).estimate()
        held.append((eer.low < true_eer < eer.high, accuracy.low < 1 - true_eer < accuracy.high))
        assert eer.high - eer.low < 0.2
    assert (np.mean(held, 0) >= 0.85).all()


def test_a_paired_difference_is_seen_where_the_two_intervals_overlap():
    scores, same, *people = scored_people(0)
    first, better = (resampled_eer(scores + gain * same, same, *people) for gain in (0, 0.3))
    assert better.estimate().high > first.estimate().low
    assert better.minus(first).change(fewer_is_better=True).endswith(", better")
    assert first.minus(better).change(fewer_is_better=True).endswith(", worse")
    jittered = resampled_eer(scores + np.random.default_rng(0).normal(0, 0.02, len(same)), same, *people)
    assert jittered.minus(first).within_noise


@pytest.fixture
def pairs(tmp_path):
    return write_people(tmp_path / "people")


def finished_run(dataset, folder):
    with open_run("contrastive", dataset, folder, {}) as run:
        write_model(run.folder / "model.onnx")
        run.finish({})
    return folder


def test_several_models_make_one_table_and_each_run_keeps_its_result_without_names(pairs, tmp_path):
    run = finished_run(import_people(pairs.parent, tmp_path / "data"), tmp_path / "run")
    copy = shutil.copy(run / "model.onnx", tmp_path / "copy.onnx")
    for _ in range(2):
        shown = facemill("evaluate", copy, run, "--pairs", pairs, "--low-light", "sensor", "--resolution", "8")
    assert "2 models on 24 pairs in 2 folds, darkened by the sensor model, at 8 px" in shown
    assert shown.count("+0.00 (+0.00 to +0.00), within noise") == 2 and "model.onnx: Overlap: " in shown
    (saved,) = (run / "evaluations").iterdir()
    content = json.loads(saved.read_text())
    assert content["condition"]["low_light"] == "sensor" and content["overlap"] == 6 and "Person_" not in str(content)
    assert content["intervals"]["accuracy"][0] < content["accuracy"] <= content["intervals"]["accuracy"][1]

    first, second = json.JSONDecoder().raw_decode(facemill("evaluate", copy, run, "--pairs", pairs, "--json"))[0]
    assert first["differences"] == {} and second["differences"]["eer"]["within_noise"]
    assert len(list((run / "evaluations").iterdir())) == 2


def test_runs_of_different_snapshots_need_one_dataset_to_be_tested_on(pairs, tmp_path):
    others = write_people(tmp_path / "others", people=7).parent
    data = [import_people(folder, tmp_path / f"{folder.name}-data") for folder in (pairs.parent, others)]
    runs = [finished_run(dataset, tmp_path / f"run{number}") for number, dataset in enumerate(data)]
    with pytest.raises(UsageError, match="different snapshots"):
        api.evaluate(runs, split="all")
    first, second = api.evaluate(runs, dataset=data[1], split="all")
    assert first.figures == second.figures and second.compared_with == first.model


def test_all_pairs_needs_the_people_and_keeps_the_listed_accuracy(pairs, tmp_path):
    model, listed = write_model(tmp_path / "model.onnx"), read_pairs(pairs)
    figures = api.evaluate(model, pairs=pairs, all_pairs=True).figures
    assert (figures.pairs, figures.all_pairs) == (24, len(listed.photos) * (len(listed.photos) - 1) // 2)
    images = [listed.photos[place].read_bytes() for place in np.c_[listed.first, listed.second].ravel()]
    (path := tmp_path / "set.bin").write_bytes(pickle.dumps((images, listed.same.tolist())))
    packed = read_pairs(path)
    assert ((packed.people[packed.first] == packed.people[packed.second]) == packed.same).all()
    with pytest.raises(UsageError, match="a folder for each person"):
        api.evaluate(model, pairs=path, all_pairs=True)
