import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from facemill.pipelines.faces.crops import TEMPLATE
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.dataset import Dataset
from facemill.storage.pairs import PairPool
from facemill.storage.records import Provenance, Source
from facemill.storage.staging import Stage
from facemill.storage.tracklet import VECTOR_TYPE, Tracklet
from tests.export.support import run_export, stage_subject, stored
from tests.support import SHARED, commit_staged, facemill

FRAMES = 3
FACE = Face(np.array([22.0, 16, 90, 108]), TEMPLATE + 0.5, 0.9)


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


def stage_video(dataset, number, tracks, vectors=True, **fields):
    """A track is who is seen, their label, and the shot. Then any of mirrored, unplaced, turned and profile."""
    id_, samples, tracklets, rng = f"{number:016x}", [], [], np.random.default_rng(number)
    for place, (who, label, shot, *traits) in enumerate(tracks):
        pattern = cv2.resize(np.random.default_rng(who).uniform(30, 220, (14, 14, 3)), (112, 112))
        labels = {"source_id": id_, "tracklet_id": f"{id_}-t{place}", "identity_id": label, "shot": shot}
        for second in range(FRAMES):
            image = (pattern[:, :: -1 if "mirrored" in traits else 1] + rng.normal(0, 4, pattern.shape)).clip(0, 255)
            (sample,) = face_samples(ArrayPicture(image.astype(np.uint8)), FACE, CropSettings())
            facts = {
                "key": f"{id_}-t{place}-{second}",
                "time_s": 10.0 * shot + second,
                "details": json.dumps({"who": who}),
            }
            samples.append(replace(sample, yaw_deg=75.0 * ("profile" in traits), **labels, **facts))
        vector = np.eye(32)[who] + 3.5 * np.eye(32)[30 - who] * ("turned" in traits)  # a cosine of 0.27
        vector = np.eye(32)[10 + place] if {"unplaced", "profile"} & {*traits} else vector  # like nobody
        embedded = {"vector": vector.astype(VECTOR_TYPE).tobytes(), "embedder": "e", "same_person_cosine": 0.363}
        span = {"start_s": 10.0 * shot, "end_s": 10.0 * shot + FRAMES, "placed": "unplaced" not in traits}
        tracklets.append(Tracklet(tracklet_id=labels["tracklet_id"], **span, **embedded if vectors else {}))
    stage = Stage(dataset, id_, Provenance(operation="build"))
    source = Source(source_id=id_, kind="video", origin=id_, split="test", **fields)
    return stage.finish([source], stage.keep(samples), tracklets=tracklets)


def drawn(location, videos, count=400, **options):
    """The matches and the non-matches, as pairs of rows that say `who` is really seen."""
    dataset = Dataset(location)
    commit_staged(dataset, [stage_video(dataset, n, tracks, **options) for n, tracks in enumerate(videos)])
    table = dataset.snapshot().samples()
    rows = [row | json.loads(row["details"]) for row in table.to_pylist()]
    first, second, same = PairPool.of_samples(dataset.snapshot(), table).draw(count)
    pairs = [(rows[a], rows[b]) for a, b in zip(first, second, strict=True)]
    assert len({frozenset((a["key"], b["key"])) for a, b in pairs}) == len(pairs)
    assert [a["who"] == b["who"] for a, b in pairs] == same.tolist()
    return pairs[: same.sum()], pairs[same.sum() :]


def test_matches_cross_shots_and_non_matches_share_a_video(tmp_path):
    videos = [[(2 * n + shot % 2, f"p{2 * n + shot % 2}", shot) for shot in range(6)] for n in range(4)]
    matches, non_matches = drawn(tmp_path, [*videos, [(9, "alone", 0)]], count=100)
    assert len(matches) == len(non_matches) == 50
    assert all(a["shot"] != b["shot"] for a, b in matches)
    assert all((a["source_id"] == b["source_id"]) == (a["who"] != 9) for a, b in non_matches)


def test_a_person_of_two_videos_is_matched_across_them():
    person, video, shot = np.arange(80) // 20, np.arange(80) // 10, np.arange(80) // 2
    first, second, same = PairPool(person, video, video, shot, shot, np.arange(80)).draw(200)
    assert (video[first] != video[second])[same].mean() > 0.95


@pytest.mark.parametrize("vectors", [True, False])
def test_one_person_under_many_labels_is_never_called_two(tmp_path, vectors):
    """As with `labels = "tracklets"`: each tracklet has a label of its own."""
    together = [(0, "a", 0), (0, "b", 0, "mirrored"), (0, "c", 0), (1, "d", 0)]
    later = [(0, "e", 1), (0, "f", 2, "turned"), (0, "g", 3, "unplaced"), (2, "h", 4), (0, "k", 5, "profile")]
    _, non_matches = drawn(tmp_path, [together + later, [(0, "i", 0), (3, "j", 1)]], 2000, vectors=vectors)
    labels = {frozenset((a["identity_id"], b["identity_id"])) for a, b in non_matches}
    if vectors:
        assert {frozenset("ah"), frozenset("aj")} <= labels and not any("g" in pair for pair in labels)
    else:
        assert labels == {frozenset("ad"), frozenset("bd"), frozenset("cd")}


def test_stated_labels_differ_only_within_a_collection_or_folder(tmp_path):
    dataset, places = Dataset(tmp_path), [("/a", ""), ("/a", ""), ("/b", ""), ("/c", "lab"), ("/d", "lab")]
    details = [json.dumps({"folder": folder, "collection": collection}) for folder, collection in places]
    commit_staged(dataset, [stage_subject(dataset, n, details=text) for n, text in enumerate(details)])
    rows = dataset.snapshot().samples()
    first, second, same = PairPool.of_samples(dataset.snapshot(), rows).draw(2000)
    subject = np.array([int(id_[1:], 16) for id_ in rows["source_id"].to_pylist()])
    assert {frozenset(pair) for pair in zip(subject[first[~same]], subject[second[~same]], strict=True)} == {
        frozenset((0, 1)),
        frozenset((3, 4)),
    }


@pytest.mark.shared
def test_evaluate_scores_the_lists_of_real_faces(tmp_path):
    for person in sorted((SHARED / "faces/lfw_train").iterdir())[:6]:
        shutil.copytree(person, tmp_path / "photos" / person.name, copy_function=shutil.copyfile)
    facemill("import", tmp_path / "photos", "--dataset", tmp_path / "data", "--workers", 1)
    run_export(Dataset(tmp_path / "data"), tmp_path / "out", "recordio", pairs=40, pairs_split="train")
    for path in ("pairs/pairs.txt", "pairs.bin"):
        printed = facemill("evaluate", "sface", "--pairs", tmp_path / "out" / path, "--json")
        scores, _ = json.JSONDecoder().raw_decode(printed)
        assert set(scores["rates"].values()) == {None}
        assert (scores["pairs"], scores["auc"] > 0.95) == (40, True)
