import pytest

from facemill.common.errors import UsageError
from facemill.storage.steward.apply import apply_decisions, record_licence
from facemill.storage.steward.checks import run_checks
from facemill.storage.steward.decisions import decide, entries, pending, undo
from facemill.storage.verify import verify
from tests.steward.support import (
    A,
    B,
    C,
    D,
    add,
    add_still,
    augment,
    column,
    correct,
    erase_now,
    faces,
    fingerprint,
    interrupted,
    keys,
)


def test_a_decision_is_logged_and_can_be_undone_until_it_is_applied(dataset):
    first = add(dataset, A)
    wrong = decide(first, "reject_tracklet", [f"{A}-t0"], "kim", "a poster")
    right = decide(first, "reject_tracklet", [f"{A}-t2"], "lee", "blurred")
    undo(dataset, wrong.number, "kim")
    assert pending(dataset) == [right]
    assert dataset.head().number == 1
    with pytest.raises(UsageError, match="undone already"):
        undo(dataset, wrong.number, "kim")

    assert apply_decisions(dataset, "lee").snapshot == 2
    assert set(column(dataset, "tracklet_id").values()) == {f"{A}-t0", f"{A}-t1"}
    assert [(e.action, e.who, e.why) for e in entries(dataset)] == [
        ("reject_tracklet", "kim", "a poster"),
        ("reject_tracklet", "lee", "blurred"),
        ("undo", "kim", ""),
        ("apply", "lee", ""),
    ]
    assert [(drop.reason, drop.count) for drop in dataset.head().manifest.funnel.drops] == [
        ("rejected by a steward", 2)
    ]
    with pytest.raises(UsageError, match="has been applied"):
        undo(dataset, right.number, "lee")
    assert apply_decisions(dataset, "lee").snapshot == 2
    assert dataset.snapshot(1).manifest.samples == 6
    assert verify(dataset.head(), 1) == []


def test_an_undo_that_loses_the_race_with_an_apply_says_so(dataset):
    decision = decide(add(dataset, A), "reject_source", [A], "kim")
    with (
        pytest.raises(UsageError, match="has been applied"),
        interrupted(pause_at=0, meanwhile=lambda: apply_decisions(dataset, "lee")),
    ):
        undo(dataset, decision.number, "kim")


@pytest.mark.parametrize(
    ("action", "targets", "message"),
    [
        ("reject_sample", ["nothing"], "has no sample nothing"),
        ("reject_source", [B], "has no source"),
        ("reject_tracklet", [], "Nothing was chosen"),
        ("merge", [f"{A}-p0", f"{A}-p0"], "two people"),
        ("split", [f"{A}-t0", f"{A}-t2"], "one person"),
        ("apply", [A], "not a decision"),
        ("licence", [A], "licence is empty"),
    ],
)
def test_a_wrong_decision_is_refused(dataset, action, targets, message):
    with pytest.raises(UsageError, match=message):
        decide(add(dataset, A), action, targets, "kim")
    assert entries(dataset) == []


def test_a_rejected_face_takes_its_other_crops_and_variants(dataset):
    add(dataset, A, faces(A, crops=("aligned", "wide")))
    augment(dataset)
    before = keys(dataset)
    correct(dataset, "reject_sample", f"{A}-t0-1-wide")
    assert before - keys(dataset) == {f"{A}-t0-1-{end}" for end in ("aligned", "wide", "aligned-dark", "wide-dark")}


def test_rejections_survive_later_builds(dataset):
    add(dataset, A)
    add(dataset, B)
    augment(dataset)
    correct(dataset, "reject_sample", f"{A}-t0-0-aligned-dark", f"{A}-t1-0-aligned")
    correct(dataset, "reject_source", B)
    kept = keys(dataset)
    assert f"{A}-t0-0-aligned" in kept
    assert len(kept) == 9
    add(dataset, A, recipe="new")
    add(dataset, B, recipe="new")
    augment(dataset)
    assert keys(dataset) == kept


def test_a_split_gives_tracklets_and_their_variants_a_new_label(dataset):
    add(dataset, A)
    augment(dataset)
    correct(dataset, "split", f"{A}-t1")
    labels = column(dataset, "identity_id")
    assert {key for key, label in labels.items() if label == f"{A}-s1"} == keys(dataset, f"{A}-t1")
    assert dataset.head().sources()[A].identities == [f"{A}-p0", f"{A}-p1", f"{A}-s1"]


def test_a_merge_leaves_nobody_in_two_splits_even_later(dataset):
    add(dataset, A, split="validation", fingerprint=fingerprint(1))
    add(dataset, B, split="test", group="g")
    add(dataset, C, group="g")
    correct(dataset, "merge", f"{A}-p0", f"{B}-p1")
    assert column(dataset, "identity_id")[f"{B}-t2-0-aligned"] == f"{A}-p0"
    assert set(column(dataset, "split").values()) == {"validation"}

    add(dataset, D, split="train", fingerprint=fingerprint(1))
    assert set(column(dataset, "split").values()) == {"train"}
    assert all(check.passed for check in run_checks(dataset.head()))


def test_new_photos_of_a_merged_person_take_the_merged_label(dataset):
    add_still(dataset, A, "Ada", "ada", split="train")
    add_still(dataset, B, "Lovelace", "lovelace", split="test")
    correct(dataset, "merge", "ada", "lovelace")
    erase_now(dataset, sources=[B])
    add_still(dataset, C, "Lovelace", "lovelace", split="test")
    assert set(column(dataset, "identity_id").values()) == {"ada"}
    assert set(column(dataset, "split").values()) == {"train"}


def test_merges_chain_within_one_batch(dataset):
    for source in (A, B, C):
        seen = add(dataset, source)
    decide(seen, "merge", [f"{B}-p0", f"{C}-p0"], "kim")
    decide(seen, "merge", [f"{A}-p0", f"{C}-p0"], "kim")
    apply_decisions(dataset, "kim")
    assert list(column(dataset, "identity_id").values()).count(f"{A}-p0") == 12


def test_a_recorded_licence_outlasts_a_rebuild_and_does_not_prevent_one(dataset):
    first = add(dataset, A, licence="")
    assert record_licence(dataset, "own footage", [A], "kim").snapshot == 2
    assert dataset.head().manifest.shards == first.manifest.shards
    source = add(dataset, A, licence="", recipe="new").sources()[A]
    assert (source.licence, source.recipe) == ("own footage", "new")

    waiting = decide(dataset.head(), "reject_source", [A], "lee")
    record_licence(dataset, "CC0", [A], "kim")
    assert (pending(dataset), len(keys(dataset))) == ([waiting], 6)
