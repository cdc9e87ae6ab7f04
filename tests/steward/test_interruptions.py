"""Each writer is killed before each of its writes in turn, and an erasure is run before each write of a build."""

import shutil
from datetime import timedelta
from itertools import count

import pytest

from facemill.storage.dataset import Dataset
from facemill.storage.purposes import today
from facemill.storage.staging import waiting
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approvals, approve
from facemill.storage.steward.decisions import decide, pending
from facemill.storage.steward.erase import finish_erasures, purge_again, receipts
from facemill.storage.steward.erased import unfinished
from facemill.storage.steward.gc import collect
from facemill.storage.steward.retention import enforce_retention
from facemill.storage.steward.settings import StewardSettings
from facemill.storage.verify import verify
from tests.steward.support import (
    A,
    B,
    C,
    add,
    augment,
    column,
    erase_now,
    faces,
    fingerprint,
    interrupted,
    keys,
    leave_unsealed,
    picture,
    stage,
    stage_variants,
    traces,
)
from tests.support import commit_staged

OF_A = {f"{face.key}{end}" for face in faces(A) for end in ("", "-dark")}
OF_ADA = {key for key in OF_A if "-t2-" not in key}


@pytest.fixture
def fresh(dataset, tmp_path):
    """Makes copies of one dataset."""
    ended = {"consent_reference": "form", "consent_expires": today() - timedelta(1)}
    add(dataset, B, split="train")
    add(dataset, A, searched_name="Ada Lovelace", fingerprint=fingerprint(1), split="test", **ended)
    serial = count()
    return lambda: Dataset(shutil.copytree(dataset.location, tmp_path / str(next(serial))))


def _merge(dataset):
    if not pending(dataset) and not dataset.head().manifest.corrections.merged:
        decide(dataset.head(), "merge", [f"{A}-p0", f"{B}-p0"], "kim")
    apply_decisions(dataset, "kim")


def _state(dataset):
    signed = [approval.snapshot for approval in approvals(dataset)]
    erased = [(receipt.sources, receipt.trimmed, receipt.samples) for receipt in receipts(dataset)]
    return column(dataset, "identity_id"), column(dataset, "split"), dataset.head().sources(), signed, erased


@pytest.mark.parametrize(
    ("command", "doomed"),
    [
        pytest.param(lambda d: erase_now(d, names=["Ada Lovelace"]), OF_A, id="erase-name"),
        pytest.param(lambda d: erase_now(d, sources=[f"/videos/{A}.mp4"]), OF_A, id="erase-path"),
        pytest.param(lambda d: erase_now(d, people=[f"{A}-p0"]), OF_ADA, id="erase-person"),
        pytest.param(lambda d: enforce_retention(d, "kim"), OF_A, id="retention"),
        pytest.param(_merge, (), id="review"),
        pytest.param(lambda d: approve(d.snapshot(1), "kim"), (), id="approve"),
        pytest.param(lambda d: collect(d, StewardSettings(keep_last=1, keep_approved=False)), (), id="gc"),
    ],
)
def test_a_rerun_finishes_what_a_kill_left(dataset, fresh, command, doomed):
    augment(dataset)
    stage_variants(dataset)
    with interrupted() as writes:
        command(unbroken := fresh())
    assert writes
    for moment in range(len(writes)):
        copy = fresh()
        with interrupted(kill_at=moment):
            command(copy)
        assert verify(copy.head(), 1) == []
        command(copy)
        assert _state(copy) == _state(unbroken), writes[moment]
        assert unfinished(copy) == pending(copy) == []
        assert traces(copy, doomed, ["lovelace"] if doomed else []) == [], writes[moment]


BUILDS = {
    "another video": lambda d: add(d, C),
    "a rebuild": lambda d: add(d, A, recipe="new", searched_name="Ada Lovelace", fingerprint=fingerprint(1)),
    "variants": augment,
}
ERASURES = {"source": ({"sources": [A]}, OF_A), "person": ({"people": [f"{A}-p0"]}, OF_ADA)}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("erasure", ERASURES)
def test_an_erasure_holds_against_a_build_beside_it(fresh, build, erasure):
    asked, doomed = ERASURES[erasure]
    with interrupted() as writes:
        BUILDS[build](fresh())
    for moment in range(len(writes)):
        # The build runs to its end; or it is killed in the very write that it had begun before the erasure.
        for killed in (False, True):
            copy = fresh()
            with interrupted(moment if killed else None, moment, lambda copy=copy: erase_now(copy, **asked)):
                BUILDS[build](copy)
            assert verify(copy.head(), 1) == []
            assert not keys(copy) & doomed
            assert {face.key for face in faces(B)} <= keys(copy)
            if killed:
                erase_now(copy, **asked)
            elif build == "another video":
                assert len(keys(copy, C)) == 6, writes[moment]
            assert traces(copy, doomed, ["lovelace"]) == [], (writes[moment], killed)


@pytest.mark.parametrize("erasure", ERASURES)
def test_a_job_planned_before_an_erasure_stages_none_of_its_faces(fresh, erasure):
    asked, doomed = ERASURES[erasure]
    copy = fresh()
    planned = copy.head().samples()
    erase_now(copy, **asked)
    stage_variants(copy, planned)
    stage(copy, A, recipe="new", searched_name="Ada Lovelace")
    stage(copy, C, fingerprint=fingerprint(1), title="Lovelace again")
    assert len(waiting(copy)) == 3
    assert traces(copy, doomed | {face.key for face in faces(C)}, ["lovelace"]) == []
    commit_staged(copy, waiting(copy))
    assert copy.head().sources()[C].outcome == "erased"


def test_the_daily_round_removes_what_a_build_left_by_being_killed_after_an_erasure(fresh):
    copy = fresh()
    stage(copy, C, fingerprint=fingerprint(1), title="Lovelace again")
    late = {path: copy.store.read(path) for path in copy.store.sizes("staging")}
    (receipt,) = erase_now(copy, people=[f"{A}-p0"])
    for path, data in late.items():
        copy.store.write(path, data)
    copy.store.write(f"shards/{receipt.snapshot:06d}-0000-0123abcd.tar", picture(f"{A}-t0-0-aligned"))
    unrelated = stage_variants(copy)
    purge_again(copy)
    assert traces(copy, OF_ADA | {face.key for face in faces(C)}, ["lovelace"]) == []
    assert waiting(copy) == [unrelated]


def test_a_build_holds_against_an_erasure_beside_it(fresh):
    """A re-upload that lands at any moment of the erasure goes too, and an unrelated video stays."""
    with interrupted() as writes:
        erase_now(fresh(), sources=[A])
    for moment in range(len(writes)):
        copy = fresh()

        def build(copy=copy):
            add(copy, C, fingerprint=fingerprint(1), title="Lovelace again")
            add(copy, "e" * 16)

        with interrupted(pause_at=moment, meanwhile=build):
            erase_now(copy, sources=[A])
        assert set(column(copy, "source_id").values()) == {B, "e" * 16}
        assert traces(copy, OF_A | {face.key for face in faces(C)}, ["lovelace"]) == [], writes[moment]
        assert verify(copy.head(), 1) == []


def test_an_erasure_leaves_a_job_that_began_to_seal_after_its_order(fresh):
    """Such a job has no reason to write its work again, so it would be lost."""
    copy = fresh()
    leave_unsealed(copy, C)
    earlier = copy.store.sizes("staging")
    with interrupted(kill_at=1):
        erase_now(copy, sources=[A])
    leave_unsealed(copy, "e" * 16)
    later = copy.store.sizes("staging").keys() - earlier.keys()
    finish_erasures(copy)
    assert earlier and later and copy.store.sizes("staging").keys() == later


def test_a_build_survives_a_clean_up_beside_it(fresh):
    with interrupted() as writes:
        add(fresh(), C)
    for moment in range(len(writes)):
        copy = fresh()
        with interrupted(pause_at=moment, meanwhile=lambda copy=copy: collect(copy, StewardSettings(keep_last=1))):
            add(copy, C)
        assert len(keys(copy)) == 18
        assert verify(copy.head(), 1) == []


def test_a_build_that_lands_during_an_erasure_does_not_keep_the_name_from_being_struck(dataset, fresh):
    decide(dataset.head(), "reject_tracklet", [f"{B}-t0"], "kim", "she is Ada Lovelace")
    with interrupted() as writes:
        erase_now(fresh(), sources=[A])
    for moment in range(len(writes)):
        copy = fresh()
        with interrupted(pause_at=moment, meanwhile=lambda copy=copy: BUILDS["a rebuild"](copy)):
            erase_now(copy, sources=[A])
        assert traces(copy, OF_A, ["lovelace"]) == [], writes[moment]
        copy = fresh()
        with interrupted(kill_at=moment + 1):
            erase_now(copy, sources=[A])
        BUILDS["a rebuild"](copy)
        finish_erasures(copy)
        assert traces(copy, OF_A, ["lovelace"]) == [], writes[moment]
