import json
import shutil

import pytest

from facemill.storage.dataset import Dataset
from tests.export.support import run_export, stored
from tests.support import SHARED, commit_staged, facemill, stage_source


def read_pairs(path, dataset):
    """Each line's two samples and whether it calls them one person, checking the layout of the folds."""
    by_image = {row["image"]: row for row in stored(dataset).values()}
    (folds, each), *lines = (line.split("\t") for line in path.read_text().splitlines())
    assert [len(line) for line in lines] == ([3] * int(each) + [4] * int(each)) * int(folds)
    pairs = []
    for line in lines:
        sides = (line[:2], [line[0], line[2]] if len(line) == 3 else line[2:])
        one, other = (by_image[(path.parent / n / f"{n}_{int(i):04d}.jpg").read_bytes()] for n, i in sides)
        assert (one["identity_id"] == other["identity_id"]) == (len(line) == 3)
        pairs.append((one, other))
    assert len({frozenset((one["key"], other["key"])) for one, other in pairs if one is not other}) == len(pairs)
    return pairs


def test_pairs_are_held_out_originals_within_and_across_spectra(mixed, tmp_path):
    done = run_export(mixed, tmp_path / "out")
    assert [(found.stem, found.pairs) for found in done.pair_lists] == [("pairs", 18), ("pairs_visible_infrared", 40)]
    for found in done.pair_lists:
        pairs = read_pairs(tmp_path / f"out/pairs/{found.stem}.txt", mixed)
        assert {(one["spectrum"], other["spectrum"]) for one, other in pairs} == {found.spectra}
        kinds = {(row["split"], row["crop"], row["variant"]) for pair in pairs for row in pair}
        assert kinds == {("test", "aligned", "original")}


def test_training_people_give_pairs_only_when_asked(mixed, tmp_path):
    done = run_export(mixed, tmp_path / "a", filters={"split": ["train"]})
    assert not done.pair_lists
    assert "--pairs-split train" in " ".join(done.notes)
    run_export(mixed, tmp_path / "b", pairs=20, pairs_split="train")
    pairs = read_pairs(tmp_path / "b/pairs/pairs.txt", mixed)
    assert len(pairs) == 20
    assert {row["split"] for pair in pairs for row in pair} == {"train"}


def test_videos_of_one_searched_name_are_never_called_different_people(tmp_path):
    dataset = Dataset(tmp_path / "data")
    groups = {f"{number:016x}": f"name{number // 3}" for number in range(6)}
    commit_staged(dataset, [stage_source(dataset, id_, group=group, split="test") for id_, group in groups.items()])
    run_export(dataset, tmp_path / "out")
    for one, other in read_pairs(tmp_path / "out/pairs/pairs.txt", dataset):
        if one["identity_id"] != other["identity_id"]:
            assert groups[one["source_id"]] != groups[other["source_id"]]


@pytest.mark.shared
def test_evaluate_scores_the_lists_of_real_faces(tmp_path):
    for person in sorted((SHARED / "faces/lfw_train").iterdir())[:6]:
        shutil.copytree(person, tmp_path / "photos" / person.name, copy_function=shutil.copyfile)
    facemill("import", tmp_path / "photos", "--dataset", tmp_path / "data", "--workers", 1)
    run_export(Dataset(tmp_path / "data"), tmp_path / "out", "recordio", pairs=40, pairs_split="train")
    for path in ("pairs/pairs.txt", "pairs.bin"):
        scores = json.loads(facemill("evaluate", "sface", "--pairs", tmp_path / "out" / path, "--json"))
        assert (scores["pairs"], scores["auc"] > 0.95) == (40, True)
