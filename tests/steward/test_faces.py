"""A decision acts on the faces that its author saw, whatever happens to their ids."""

from dataclasses import replace

import pytest

from facemill.common.errors import UsageError
from facemill.storage.schema import read_table
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.decisions import decide, pending, redo, states, undo
from facemill.storage.steward.history import history
from facemill.storage.steward.preview import faces_now, merge_effect
from tests.people.support import staged
from tests.steward.support import BLANK, A, B, C, add, column, correct, erase_now, interrupted, keys, picture
from tests.support import commit_staged


def film(*tracks):
    """Each track is a person, the left edge of their face, and the times at which it is sampled."""
    return [
        replace(
            BLANK,
            key=(key := f"{A}-{left}-{round(time_s * 10)}"),
            image=picture(key),
            source_id=A,
            time_s=time_s,
            box_xyxy=[left + time_s, 0, left + time_s + 9, 9],
            tracklet_id=f"{A}-t{number}",
            identity_id=f"{A}-{person}",
        )
        for number, (person, left, times) in enumerate(tracks)
        for time_s in times
    ]


def people(dataset):
    """The left edges of the faces under each label."""
    found = {}
    for key, label in column(dataset, "identity_id").items():
        found.setdefault(label, set()).add(int(key.split("-")[1]))
    return sorted(map(sorted, found.values()))


FIRST = film(("p0", 0, [0, 4, 8]), ("p1", 50, [0, 4, 8]), ("p1", 100, [20, 24]))
SECOND = film(("p0", 100, [21, 23, 25]), ("p0", 50, [1, 4.1, 6, 9]), ("p1", 0, [2, 6, 10]), ("p0", 150, [40]))


@pytest.mark.parametrize("is_waiting", [False, True])
@pytest.mark.parametrize(
    ("action", "targets", "expected"),
    [
        ("reject_tracklet", [f"{A}-t0"], [[50, 100, 150]]),
        ("split", [f"{A}-t2"], [[0], [50, 150], [100]]),
        ("merge", [f"{A}-p0", f"{A}-p1"], [[0, 50, 100, 150]]),
    ],
)
def test_a_decision_holds_when_a_rebuild_samples_other_frames(dataset, action, targets, expected, is_waiting):
    decide(add(dataset, A, FIRST), action, targets, "kim")
    if not is_waiting:
        apply_decisions(dataset, "kim")
    assert add(dataset, A, SECOND, recipe="new").sources()[A].recipe == "new"
    assert apply_decisions(dataset, "kim").notes == {}
    assert people(dataset) == expected


@pytest.mark.parametrize("is_waiting", [False, True])
def test_a_rejected_frame_takes_only_its_own_moment(dataset, is_waiting):
    decide(add(dataset, A, FIRST), "reject_sample", [f"{A}-50-40"], "kim")
    if not is_waiting:
        apply_decisions(dataset, "kim")
    add(dataset, A, SECOND, recipe="new")
    apply_decisions(dataset, "kim")
    assert {face.key for face in SECOND} - keys(dataset) == {f"{A}-50-41"}


def test_a_rejected_person_stays_out_of_tracks_that_are_found_later(dataset):
    add(dataset, A, FIRST)
    correct(dataset, "reject_person", f"{A}-p1")
    add(dataset, A, SECOND, recipe="new")
    assert people(dataset) == [[0]]


def test_decisions_outlast_a_build_that_lacks_their_faces(dataset):
    add(dataset, A, FIRST)
    correct(dataset, "reject_tracklet", f"{A}-t0")
    correct(dataset, "split", f"{A}-t2")
    correct(dataset, "reject_sample", f"{A}-50-40")
    add(dataset, A, film(("p0", 50, [0, 8])), recipe="large faces only")
    add(dataset, A, FIRST, recipe="all again")
    assert (people(dataset), len(keys(dataset))) == ([[50], [100]], 4)


def test_a_track_that_now_runs_through_two_people_is_cut(dataset):
    add(dataset, A, film(("p0", 0, [0, 1]), ("p0", 0, [2, 3])))
    correct(dataset, "split", f"{A}-t1")
    tracklets = add(dataset, A, film(("p0", 0, [0, 1, 2, 3])), recipe="new").tracklets()
    assert len(set(tracklets["tracklet_id"].to_pylist())) == len(set(tracklets["identity_id"].to_pylist())) == 2


def test_a_waiting_rejection_is_drawn_on_its_own_faces_after_a_rebuild(dataset):
    decision = decide(add(dataset, A, FIRST), "reject_tracklet", [f"{A}-t0"], "kim")
    drawn = faces_now(add(dataset, A, SECOND, recipe="new"), decision)
    assert drawn["key"].to_pylist() == [f"{A}-0-20", f"{A}-0-60", f"{A}-0-100"]


@pytest.mark.parametrize(("saw_the_merge", "expected"), [(False, [[0, 100], [50]]), (True, [[0], [50], [100]])])
def test_a_merge_from_an_earlier_snapshot_joins_nobody_else(dataset, saw_the_merge, expected):
    seen = add(dataset, A, film(("man", 0, [0]), ("woman", 50, [0]), ("man again", 100, [9])))
    correct(dataset, "merge", f"{A}-man", f"{A}-woman")
    seen = dataset.head() if saw_the_merge else seen
    correct(dataset, "split", f"{A}-t0")  # his label now has her faces
    decide(seen, "merge", [f"{A}-man", f"{A}-man again"], "lee")
    assert len(apply_decisions(dataset, "lee").stale) == saw_the_merge
    assert people(dataset) == expected


def test_a_steward_can_split_and_then_merge_what_is_left(dataset):
    seen = add(dataset, A, FIRST)
    decide(seen, "split", [f"{A}-t2"], "kim")
    decide(seen, "merge", [f"{A}-p0", f"{A}-p1"], "kim")
    assert apply_decisions(dataset, "kim").notes == {}
    assert people(dataset) == [[0, 50], [100]]


def test_what_can_be_done_is_done_and_the_log_keeps_the_rest(dataset):
    for source in (A, B, C):
        seen = add(dataset, source)
    correct(dataset, "reject_source", B)
    decide(seen, "merge", [f"{A}-p0", f"{B}-p0", f"{C}-p0"], "lee")
    decide(seen, "reject_tracklet", [f"{A}-t2"], "lee")
    erase_now(dataset, people=[f"{A}-p1"])
    apply_decisions(dataset, "lee")
    assert column(dataset, "identity_id")[f"{C}-t0-0-aligned"] == f"{A}-p0"
    add(dataset, "d" * 16)
    merge, rejection = [event.what for event in history(dataset) if event.what.startswith(("3: ", "4: "))]
    assert merge.endswith(f"(partly applied. {B}-p0 has since been rejected.)")
    assert "skipped" in rejection
    assert "an erasure has taken them" in rejection
    tables = [path for path in dataset.store.sizes("decisions") if path.endswith(".parquet")]
    assert all(f"{A}-p1" not in read_table(dataset.store, path)["identity_id"].to_pylist() for path in tables)


def test_a_build_that_joins_labels_in_between_undoes_nothing(dataset):
    commit_staged(dataset, [staged(dataset, "a", "Ann", "Bob")], link_people=False)
    seen = commit_staged(dataset, [staged(dataset, "b", "Ann")], link_people=False)
    decide(seen, "distinct", ["a-p0", "b-p0"], "kim")
    decide(seen, "reject_person", ["a-p1"], "kim")
    commit_staged(dataset, [staged(dataset, "c", "Bob"), staged(dataset, "b", "Ann", recipe="new")])
    assert sorted(column(dataset, "identity_id").values()) == ["a-p0", "a-p0", "a-p1", "a-p1"]
    apply_decisions(dataset, "kim")
    commit_staged(dataset, [staged(dataset, "b", "Ann", recipe="newer")])
    labels = {key[0]: label for key, label in column(dataset, "identity_id").items()}
    assert labels == {"a": "a-p0", "b": "b-p0", "c": "a-p1"}


def test_apply_commits_only_what_its_confirmation_showed(dataset):
    seen = add(dataset, A)
    earlier, shown, later = (decide(seen, "reject_tracklet", [f"{A}-t{n}"], "kim") for n in range(3))
    assert apply_decisions(dataset, "kim", [shown.number]).applied == [shown]
    assert (pending(dataset), len(keys(dataset))) == ([earlier, later], 4)
    undo(dataset, earlier.number, "kim")
    assert apply_decisions(dataset, "kim").applied == [later]


def test_undo_works_after_an_apply_that_failed(dataset):
    decision = decide(add(dataset, A), "reject_source", [A], "kim")
    with interrupted(kill_at=2):
        apply_decisions(dataset, "kim")
    assert history(dataset)[-1].what == "2: apply 1 (unfinished)"
    undo(dataset, decision.number, "kim")
    apply_decisions(dataset, "kim")
    assert ([status.state for status in states(dataset)], len(keys(dataset))) == (["undone"], 6)


def test_an_undo_in_the_middle_of_an_apply_wins_or_says_so(dataset):
    decision = decide(add(dataset, A), "reject_source", [A], "kim")
    with interrupted(pause_at=1, meanwhile=lambda: undo(dataset, decision.number, "kim")):
        assert apply_decisions(dataset, "lee").applied == []
    assert len(keys(dataset)) == 6


def test_a_decision_made_twice_is_one_and_can_be_redone(dataset):
    seen = add(dataset, A)
    first = decide(seen, "reject_tracklet", [f"{A}-t0"], "kim")
    assert decide(seen, "reject_tracklet", [f"{A}-t0"], "kim", "again") == first
    with pytest.raises(UsageError, match="not been undone"):
        redo(dataset, first.number, "kim")
    undo(dataset, first.number, "kim")
    assert pending(dataset) == []
    assert [redo(dataset, first.number, "kim")] == apply_decisions(dataset, "kim").applied
    assert len(keys(dataset)) == 4


def test_the_effect_of_a_merge_is_known_beforehand(dataset):
    add(dataset, A, split="train")
    seen = add(dataset, B, split="test")
    effect = merge_effect(seen, [f"{B}-p0", f"{A}-p0", f"{A}-p1"])
    assert (effect.split, effect.together) == ("train", [(f"{A}-p0", f"{A}-p1")])
    assert effect.moves == {f"{B}-p0": ("test", "train"), f"{B}-p1": ("test", "train")}
    correct(dataset, "merge", f"{B}-p0", f"{A}-p0", f"{A}-p1")
    assert set(column(dataset, "split").values()) == {"train"}
