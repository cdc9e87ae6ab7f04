import json

import numpy as np
import pytest

from facemill.storage.commit import commit
from facemill.storage.people import neighbours
from facemill.storage.people.derive import derive
from facemill.storage.people.thresholds import Thresholds
from facemill.storage.schema import read_table
from facemill.storage.settings import DatasetSettings
from facemill.storage.steward.apply import decide_now
from facemill.storage.steward.plan import plan_erasure
from facemill.storage.tracklet import VECTOR_TYPE
from facemill.storage.verify import verify
from tests.people.support import add, face, labels, like, staged, suggested
from tests.steward.support import erase_now
from tests.support import commit_staged

ANN = face("Ann")


def link(dataset):
    return commit(dataset, "link", lambda draft: derive(draft, DatasetSettings()))


def test_a_person_keeps_their_first_label_and_stored_shards_stay(dataset):
    small = {"shard_mb": 0.001}
    before = add(dataset, "a", "Ann", "Bo", settings=small).manifest.shards
    head = commit_staged(dataset, [staged(dataset, "b", "Cy", "Ann"), staged(dataset, "c", "Cy")], **small)
    assert labels(dataset) == {"a": ["a-p0", "a-p1"], "b": ["b-p0", "a-p0"], "c": ["b-p0"]}
    assert head.manifest.shards[: len(before)] == before
    assert (link(dataset).number, verify(head, 1)) == (head.number, [])


def test_a_likely_match_is_suggested_and_once_dismissed_never_returns(dataset):
    add(dataset, "a", ANN)
    add(dataset, "b", other := like(ANN, 0.5, "b"))
    assert suggested(dataset) == [("a-p0", "b-p0")]
    decide_now(dataset, [("distinct", ["a-p0", "b-p0"])], "kim")
    add(dataset, "c", (ANN + 1.2 * other) / np.linalg.norm(ANN + 1.2 * other))
    link(dataset)
    assert (labels(dataset)["a"], labels(dataset)["b"]) == (["a-p0"], ["b-p0"])
    assert ("a-p0", "b-p0") not in suggested(dataset)


def test_the_videos_of_one_name_are_joined_more_readily(dataset):
    add(dataset, "a", ANN, group="ann")
    add(dataset, "b", like(ANN, 0.53, "b"), group="other")
    add(dataset, "c", like(ANN, 0.53, "c"), group="ann")
    assert labels(dataset) == {"a": ["a-p0"], "b": ["b-p0"], "c": ["a-p0"]}


def test_a_larger_dataset_and_a_profile_need_more(dataset):
    assert Thresholds(0.363).join(100) < 0.6 < Thresholds(0.363).join(10_000) < Thresholds(0.363).join(1_000_000)
    add(dataset, "a", ANN, yaw_deg=75)
    add(dataset, "b", like(ANN, 0.68, "b"), yaw_deg=75)
    add(dataset, "c", like(ANN, 0.68, "c"))
    assert labels(dataset) == {"a": ["a-p0"], "b": ["b-p0"], "c": ["a-p0"]}


def test_no_chain_of_weak_links_is_followed(dataset):
    turn = like(ANN, 0, "turn")
    for name, angle in zip("abcd", np.radians([0, 50, 100, 150]), strict=True):
        add(dataset, name, np.cos(angle) * ANN + np.sin(angle) * turn)
    link(dataset)
    found = labels(dataset)
    assert found["a"] == found["b"] != found["c"] == found["d"]


def test_someone_as_like_two_people_who_shared_the_screen_joins_neither(dataset):
    twin = like(ANN, 0.4, "twin")
    add(dataset, "a", ANN, twin, together=True)
    add(dataset, "b", (ANN + twin) / np.linalg.norm(ANN + twin))
    assert labels(dataset)["b"] == ["b-p0"]
    assert sorted(suggested(dataset)) == [("a-p0", "b-p0"), ("a-p1", "b-p0")]


@pytest.mark.parametrize(
    "options",
    [{"kind": "photo"}, {"settings": {"link_people": False}}],
)
def test_stated_labels_and_unlinked_datasets_get_only_suggestions(dataset, options):
    add(dataset, "a", "Ann")
    add(dataset, "b", "Ann", **options)
    assert (labels(dataset)["b"], suggested(dataset)) == (["b-p0"], [("a-p0", "b-p0")])


def test_a_video_with_a_label_for_each_tracklet_keeps_them(dataset):
    add(dataset, "a", "Ann")
    commit_staged(dataset, [staged(dataset, "b", "Ann", settings=json.dumps({"video": {"labels": "tracklets"}}))])
    assert labels(dataset)["b"] == ["b-p0"]


def test_a_rebuild_that_numbers_people_afresh_keeps_their_labels(dataset):
    add(dataset, "a", "Ann", "Bo")
    add(dataset, "b", "Bo")
    add(dataset, "a", "Ann", "Bo", "Cy", first=1, recipe="new")
    assert labels(dataset) == {"a": ["a-p0", "a-p1", "a-p0r3"], "b": ["a-p1"]}


def test_a_tracklet_that_a_steward_split_off_is_not_joined_again(dataset):
    add(dataset, "a", "Ann")
    add(dataset, "b", "Ann")
    decide_now(dataset, [("split", ["b".ljust(16, "0") + "-t0"])], "kim")
    link(dataset)
    assert labels(dataset)["a"] != labels(dataset)["b"]


def test_the_main_subject_recurs_under_its_name_and_a_presenter_is_nobodys(dataset):
    for name, guest in (("a", "Ann"), ("b", "Ann"), ("c", "Bo"), ("d", "Cy")):
        add(dataset, name, "Host", guest, group=guest)
    add(dataset, "e", "Host", group="Di")
    add(dataset, "f", "Di", "Ed")
    subjects = {id_[0]: source.main_subject for id_, source in dataset.head().sources().items()}
    assert subjects == {"a": "a-p1", "b": "a-p1", "c": "c-p1", "d": "d-p1", "e": "", "f": "f-p0"}


def test_erasing_a_person_takes_all_their_videos_and_vectors_and_names_likely_matches(dataset):
    add(dataset, "a", ANN, "Bo")
    add(dataset, "b", "Ann")
    add(dataset, "c", like(ANN, 0.5, "c"))
    (note,) = plan_erasure(dataset, people=["b-p0"]).notes  # by the label that it first had
    assert note.endswith(f"facemill erase {dataset.location} --person=c-p0")
    erase_now(dataset, people=["b-p0"])
    assert (labels(dataset), suggested(dataset)) == ({"a": ["a-p1"], "c": ["c-p0"]}, [])
    for path in dataset.store.sizes("tracklets"):
        assert ANN.astype(VECTOR_TYPE).tobytes() not in read_table(dataset.store, path)["vector"].to_pylist()


def test_the_index_finds_what_the_exact_search_does(monkeypatch):
    rng = np.random.default_rng(0)
    people = neighbours.unit(rng.standard_normal((1500, 32), np.float32))
    vectors = neighbours.unit(np.repeat(people, 2, axis=0) + 0.05 * rng.standard_normal((3000, 32), np.float32))
    rows = np.arange(3000)
    exact = set(zip(*neighbours.similar_pairs(vectors, rows, rows, 0.85)[:2], strict=True))
    monkeypatch.setattr(neighbours, "_MAX_EXACT_PAIRS", 0)
    found = set(zip(*neighbours.similar_pairs(vectors, rows, rows, 0.85)[:2], strict=True))
    assert found <= exact
    assert len(found) > 0.97 * len(exact) > 2800
