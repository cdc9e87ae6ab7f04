import json
from dataclasses import replace
from datetime import timedelta

import pytest

from facemill.common.errors import FacemillError
from facemill.storage.commit import commit
from facemill.storage.purposes import today
from facemill.storage.schema import with_column
from facemill.storage.steward.approvals import (
    approval_of,
    approvals,
    approve,
    last_approved,
    mark_announced,
    unannounced,
)
from facemill.storage.steward.checks import run_checks
from facemill.storage.steward.decisions import decide
from facemill.storage.steward.diff import diff
from tests.steward.support import A, B, C, add, add_still, correct, erase_now, faces, fingerprint


def test_an_approval_is_bound_to_the_manifests_hash(dataset):
    snapshot = add(dataset, A)
    approval = approve(snapshot, "kim", "looked at every person")
    assert (approval.who, approval.sha256) == ("kim", snapshot.sha256)
    assert approve(snapshot, "lee") == approval == last_approved(dataset)
    assert approval_of(add(dataset, B)) is None

    dataset.store.write("snapshots/000001.json", dataset.store.read("snapshots/000001.json") + b" ")
    assert approval_of(dataset.snapshot(1)) is None
    with pytest.raises(FacemillError, match="changed after its approval"):
        approve(dataset.snapshot(1), "kim")


def _damage(dataset):
    dataset.store.write(add(dataset, A).manifest.shards[0].tar.path, b"x")


def _lose_table(dataset):
    dataset.store.delete([add(dataset, A).manifest.shards[0].table.path])


def _tear_person(dataset):
    add_still(dataset, A, "Ada", "ada", group="", split="train")
    add_still(dataset, B, "Ada", "ada", group="")
    commit(dataset, "test", lambda draft: draft.rewrite([B], lambda r: with_column(r, "split", ["test"] * r.num_rows)))


def _tear_copies(dataset):
    add(dataset, A, split="train")
    torn = add(dataset, B, split="test").sources()[B].model_copy(update={"copy_of": [A]})
    commit(dataset, "build", lambda draft: draft.put_sources([torn]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_damage, r"\.tar: 1 bytes"),
        (_lose_table, r"\.parquet: missing"),
        (_tear_person, "ada is in test and train"),
        (_tear_copies, f"{B} in test repeats {A} in train"),
        (lambda d: add(d, A, licence=""), "(?s)has neither.*facemill licence"),
        (lambda d: add(d, A, consent_reference="c1", consent_expires=today() - timedelta(1)), "end of its consent"),
        (lambda d: add(d, A, []), "no samples"),
        (lambda d: decide(add(d, A), "reject_source", [A], "kim"), "decision 1 is not applied"),
    ],
)
def test_a_failed_check_stops_the_approval(dataset, spoil, message):
    spoil(dataset)
    with pytest.raises(FacemillError, match=message):
        approve(dataset.head(), "kim")
    assert approvals(dataset) == []


def test_what_is_allowed_passes_and_is_noted(dataset):
    torn = [replace(face, split=split) for face, split in zip(faces(A, ["p0"]), ("train", "test"), strict=True)]
    consent = {"licence": "", "consent_reference": "c1", "consent_expires": today()}
    add(dataset, A, torn, kind="capture", details=json.dumps({"protocol": "closed-set"}), **consent)
    add(dataset, B, [], licence="", outcome="failed")
    gone = add(dataset, C).sources()[C].model_copy(update={"outcome": "gone"})
    checks = run_checks(commit(dataset, "crawl", lambda draft: draft.put_sources([gone])))
    assert all(check.passed for check in checks)
    not_compared, closed_set, taken_down = [note for check in checks for note in check.notes]
    assert "not compared" in not_compared
    assert "closed-set" in closed_set
    assert C in taken_down


def test_an_approval_waits_to_be_announced_while_its_snapshot_is_whole(dataset):
    first, second = approve(add(dataset, A), "kim"), approve(add(dataset, B), "kim")
    assert unannounced(dataset) == [first, second]
    mark_announced(dataset, first)
    assert unannounced(dataset) == [second]
    erase_now(dataset, sources=[B])
    assert unannounced(dataset) == []


def test_a_diff_names_what_changed_or_falls_back_to_totals(dataset):
    add(dataset, A, split="train", fingerprint=fingerprint(1))
    old = add(dataset, B, split="train")
    add(dataset, C, split="test")
    correct(dataset, "reject_source", A)
    correct(dataset, "split", f"{B}-t1")
    change = diff(old, dataset.head())
    assert (change.sources_added, change.sources_removed, change.sources_changed) == ([C], [A], [B])
    assert change.identities_added == [f"{B}-s3", f"{C}-p0", f"{C}-p1"]
    assert change.identities_removed == [f"{A}-p0", f"{A}-p1"]
    assert change.counts["split"] == {"test": 6, "train": -6}

    erase_now(dataset, sources=[B])
    change = diff(old, dataset.head())
    assert (change.detailed, change.samples_before, change.samples_after) == (False, 12, 6)
