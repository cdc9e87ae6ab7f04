"""reject, restore, revert and resplit."""

import json
from collections import Counter
from datetime import timedelta

import pytest

import facemill
from facemill.common.errors import FacemillError
from facemill.storage.commit import commit
from facemill.storage.purposes import today
from facemill.storage.steward.checks import run_checks
from facemill.storage.steward.decisions import decide, states
from facemill.storage.steward.uses import record_use
from tests.people.support import staged
from tests.steward.support import A, B, C, add, add_still, augment, column, correct, erase_now, faces, keys, traces
from tests.steward.test_commands import invoke
from tests.support import commit_staged, contents


def state(dataset):
    head = dataset.head()
    samples = {key: (row["identity_id"], row["split"], image) for key, (row, image) in contents(dataset).items()}
    return samples, head.sources(), head.tracklets().sort_by("tracklet_id"), head.manifest.funnel


def withdraw(dataset, source_id):
    commit(dataset, "ingest", lambda draft: draft.set_fields({source_id: {"consent_withdrawn": True}}))


@pytest.mark.parametrize(
    ("option", "samples"),
    [
        (["--source", A], 24),
        (["--source", f"/videos/{A}.mp4"], 24),
        (["--person", f"{A}-p0"], 16),
        (["--person", "ada lovelace"], 4),
        (["--tracklet", f"{A}-t2"], 8),
        (["--where", "time_s > 0.5"], 14),
        (["--where", "crop = 'wide'"], 12),
    ],
)
def test_what_is_rejected_is_restored_exactly(dataset, option, samples):
    add(dataset, A, faces(A, crops=("aligned", "wide")), outcome="partial", reason="cut short")
    add_still(dataset, B, "Ada_Lovelace", "ada")
    number, before, location = augment(dataset).number, state(dataset), dataset.location
    assert f"{samples} samples of" in invoke("reject", location, *option, expect=2)
    assert (dataset.head().number, states(dataset)) == (number, [])
    assert f"Rejected {samples} samples" in invoke("reject", location, *option, "--yes", "--why", "a poster")
    assert "Nothing to do" in invoke("reject", location, *option, "--yes")
    assert len(keys(dataset)) == 28 - samples
    assert f"{samples} samples of" in invoke("restore", location, *option, expect=2)
    assert f"Restored {samples} samples" in invoke("restore", location, *option, "--yes")
    assert state(dataset) == before
    assert "Nothing to do" in invoke("restore", location, *option, "--yes")
    rejection = next(e for e in json.loads(invoke("log", location, "--json")) if e["kind"] == "decision")
    assert (rejection["why"], "taken back" in rejection["what"]) == ("a poster", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reject"], "Say what to reject"),
        (["reject", "--person", "nobody"], "has no person"),
        (["reject", "--where", "yaw > 3"], "yaw_deg"),
        (["restore", "--where", "yaw > 3"], "yaw_deg"),
        (["restore", "--tracklet", "t9"], "has no tracklet"),
        (["restore", "--decision", "7"], "no decision 7"),
        (["revert", "--to", "7"], "no snapshot 7"),
        (["resplit", "--test-share", "0.95"], "more than 1"),
    ],
)
def test_a_wrong_request_is_refused(dataset, arguments, message):
    add(dataset, A)
    with pytest.raises(facemill.UsageError, match=message):
        invoke(arguments[0], dataset.location, *arguments[1:], "--yes")


def test_restoring_one_rejection_leaves_another(dataset):
    add(dataset, A)
    correct(dataset, "reject_sample", f"{A}-t0-0-aligned")
    facemill.reject(dataset.location, source=A)
    assert "stay rejected by decision 1: 1" in facemill.restore(dataset.location, source=A).notes[0]
    assert len(keys(dataset)) == 5
    correct(dataset, "reject_sample", f"{A}-t0-1-aligned")
    assert facemill.restore(dataset.location, decision=1).restored == 1


def test_faces_are_restored_as_a_rebuild_made_them_and_with_their_vectors(dataset):
    commit_staged(dataset, [staged(dataset, "a", "Ann", "Bob")])
    facemill.reject(dataset.location, person="a-p1")
    commit_staged(dataset, [staged(dataset, "a", "Ann", "Bob", first=1, yaw_deg=5, recipe="new")])
    assert facemill.restore(dataset.location, person="a-p1").restored == 1
    assert set(column(dataset, "yaw_deg").values()) == {5}
    commit_staged(dataset, [staged(dataset, "b", "Bob")])
    assert Counter(column(dataset, "identity_id").values()) == {"a-p0": 1, "a-p1": 2}


@pytest.mark.parametrize(("action", "targets"), [("merge", [f"{A}-p0", f"{B}-p1"]), ("split", [f"{A}-t1"])])
def test_a_merge_or_a_split_is_taken_back_after_apply(dataset, action, targets):
    add(dataset, A)
    add(dataset, B)
    before = column(dataset, "identity_id")
    correct(dataset, action, *targets)
    add(dataset, A, recipe="new")
    assert "would return or change label" in invoke("restore", dataset.location, "--decision", 1, expect=2)
    invoke("restore", dataset.location, "--decision", 1, "--yes")
    add(dataset, B, recipe="new")
    assert column(dataset, "identity_id") == before
    erase_now(dataset, people=[f"{B}-p1"])
    assert len(keys(dataset)) == 10


def test_a_dismissed_suggestion_returns(dataset):
    for name in "ab":
        commit_staged(dataset, [staged(dataset, name, "Ann")], link_people=False)
    correct(dataset, "distinct", "a-p0", "b-p0")
    assert not len(dataset.head().suggestions())
    facemill.restore(dataset.location, decision=1)
    assert len(dataset.head().suggestions()) == 1


def test_restoring_a_waiting_decision_undoes_it(dataset):
    decide(add(dataset, A), "reject_source", [A], "kim")
    assert "undone" in invoke("restore", dataset.location, "--decision", 1, "--yes")
    assert [status.state for status in states(dataset)] == ["undone"]


def test_what_gc_has_freed_returns_with_the_next_build(dataset):
    add(dataset, A)
    correct(dataset, "split", f"{A}-t1")
    before = column(dataset, "identity_id")
    facemill.reject(dataset.location, person=f"{A}-s1")
    facemill.gc(dataset.location, keep_last=1, config=False)
    with pytest.raises(FacemillError, match="`facemill gc` has freed"):
        facemill.revert(dataset.location, to=1)
    assert "`facemill gc` has freed" in invoke("restore", dataset.location, "--person", f"{A}-s1", "--yes", expect=1)
    add(dataset, A)
    assert column(dataset, "identity_id") == before


def test_an_erasure_takes_its_rejected_faces_and_spares_those_of_others(dataset):
    add(dataset, A)
    add(dataset, B)
    hers = keys(dataset, f"{A}-t2")
    facemill.reject(dataset.location, person=[f"{A}-p1", f"{B}-p1"])
    add(dataset, A, recipe="new")
    erase_now(dataset, people=[f"{A}-p1"])
    assert traces(dataset, hers) == []
    assert not len(dataset.head().decided(source_ids=[A])) + len(dataset.head().decided_tracklets([A]))
    with pytest.raises(FacemillError, match="was erased"):
        facemill.restore(dataset.location, person=f"{A}-p1")
    with pytest.raises(FacemillError, match="nothing erased ever returns"):
        facemill.revert(dataset.location, to=2)
    report = facemill.restore(dataset.location, decision=1)
    assert (report.restored, "erased" in report.notes[0], len(keys(dataset))) == (2, True, 10)


def test_nothing_returns_without_consent(dataset):
    add(dataset, A)
    add_still(dataset, B, "s1", "s1", "capture", consent_reference="form", consent_expires=today() + timedelta(9))
    facemill.reject(dataset.location, source=[A, B])
    withdraw(dataset, B)
    with pytest.raises(FacemillError, match="consent has ended"):
        facemill.restore(dataset.location, source=B)
    assert "consent has ended: 2" in invoke("revert", dataset.location, "--to", 2, "--yes")
    assert (len(keys(dataset)), dataset.head().sources()[B].consent_withdrawn) == (6, True)


def test_a_revert_goes_both_ways_and_hides_nothing_from_an_erasure(dataset):
    add(dataset, A)
    first = state(dataset)
    add_still(dataset, B, "Grace", "p9")
    correct(dataset, "merge", f"{A}-p0", f"{A}-p1")
    third, hers = state(dataset), keys(dataset, B)
    assert "8 -> 6" in invoke("revert", dataset.location, "--to", 1, expect=2)
    invoke("revert", dataset.location, "--to", 1, "--yes", "--why", "a wrong import")
    assert "Nothing to do" in invoke("revert", dataset.location, "--to", 1, "--yes")
    assert (state(dataset)[0], states(dataset)[0].state) == (first[0], "taken back")
    assert "revert to snapshot 1" in invoke("log", dataset.location)
    facemill.revert(dataset.location, to=3)
    assert (state(dataset), states(dataset)[0].state) == (third, "applied")
    facemill.revert(dataset.location, to=1)
    erase_now(dataset, people=["Grace"])
    assert traces(dataset, hers, ["Grace"]) == []


@pytest.mark.parametrize("job", [facemill.revert, facemill.resplit])
def test_a_colleagues_commit_after_the_preview_is_never_lost(dataset, job):
    add(dataset, A)
    add(dataset, B)
    options = {"to": 1} if job is facemill.revert else {"test_share": 0.5}
    with pytest.raises(FacemillError, match="changed since the preview"):
        job(dataset.location, **options, on_plan=lambda plan: add(dataset, C))


def test_resplit_draws_people_and_keeps_those_trained_on_in_train(dataset):
    def people():
        labels, splits = column(dataset, "identity_id"), column(dataset, "split")
        return {labels[key]: split for key, split in splits.items()}

    videos = [staged(dataset, name, *(f"{name}{n}" for n in range(5)), split="train") for name in "abcd"]
    record_use(commit_staged(dataset, videos[:3]), "training", "runs/first")
    commit_staged(dataset, videos[3:])
    shares = ["--test-share", 0.2, "--validation-share", 0.2]
    assert "a recorded run trained on them" in invoke("resplit", dataset.location, *shares, expect=2)
    invoke("resplit", dataset.location, *shares, "--yes")
    assert {label[0] for label, split in people().items() if split != "train"} == {"d"}
    tested = {label for label, split in people().items() if split == "test"}
    assert "Nothing to do" in invoke("resplit", dataset.location, "--yes")
    invoke("resplit", dataset.location, "--hold-out-trained", "--yes")
    assert Counter(people().values()) == {"train": 12, "validation": 4, "test": 4}
    assert tested == {label for label, split in people().items() if split == "test"}
    assert all(check.passed for check in run_checks(dataset.head()) if "split" in check.name)

    drawn = people()
    commit_staged(dataset, [staged(dataset, "a", *(f"a{n}" for n in range(5)), recipe="new")])
    assert people() == drawn
    assert "resplit validation_share 0.2, test_share 0.2" in invoke("log", dataset.location)
