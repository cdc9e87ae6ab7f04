from datetime import timedelta

import pytest

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.intake import Intake
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.purposes import today
from facemill.storage.records import Source
from facemill.storage.settings import DatasetSettings
from facemill.storage.staging import waiting
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.erased import load_erased, name_hash, url_hash
from facemill.storage.steward.gc import collect
from facemill.storage.steward.plan import plan_erasure
from facemill.storage.steward.retention import enforce_retention
from facemill.storage.steward.settings import StewardSettings
from facemill.storage.steward.uses import record_use
from facemill.storage.verify import verify
from tests.s3 import bucket, s3_server  # noqa: F401
from tests.steward.support import (
    A,
    B,
    C,
    D,
    add,
    add_still,
    augment,
    correct,
    erase_now,
    faces,
    fingerprint,
    keys,
    leave_unsealed,
    picture,
    stage,
    stage_variants,
    traces,
)

URL = "https://videos.example/watch?v=lovelace"
ADA = {"origin": URL, "title": "Ada Lovelace talks", "searched_name": "Ada Lovelace", "fingerprint": fingerprint(1)}


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_no_byte_of_an_erased_source_remains_anywhere(dataset, place, request):
    dataset = dataset if place == "folder" else Dataset(f"{request.getfixturevalue('bucket')}/faces")
    add(dataset, A, **ADA)
    add(dataset, B, fingerprint=fingerprint(2))
    add(dataset, C, fingerprint=fingerprint(1)[:256], origin="/videos/lovelace trimmed.mp4")
    augment(dataset)
    doomed, others = keys(dataset, A) | keys(dataset, C) | {face.key for face in faces(D)}, keys(dataset, B)
    correct(dataset, "reject_tracklet", f"{A}-t0", why="the countess looks away")
    correct(dataset, "split", f"{B}-t0", why="this is not ADA_lovelace")
    approve(dataset.head(), "kim", "Lovelace's agent agreed")
    stage_variants(dataset)
    stage(dataset, D, fingerprint=fingerprint(1))
    leave_unsealed(dataset, A)
    leftovers = [f"shards/{dataset.head().number + 1:06d}-0000-0123abcd.tar.0123abcd.tmp", "cache/contact-sheet.jpg"]
    for path in [*leftovers, f"downloads/kept/{A}-{A}.mp4", f"downloads/run-0123456789ab/{url_hash(URL)}.part"]:
        dataset.store.write(path, picture(f"{A}-t0-0-aligned"))
    dataset.store.write(f"downloads/kept/{B}-{B}.mp4", b"another video")
    assert {key for _, key in traces(dataset, doomed)} == doomed

    (receipt,) = erase_now(dataset, "Ada Lovelace wrote to us", sources=[A])

    assert traces(dataset, doomed, ["lovelace", "countess"]) == []
    assert (receipt.sources, receipt.samples, receipt.why) == ([A, C], 20, "[erased] wrote to us")
    assert keys(dataset) == others
    assert list(dataset.store.sizes("downloads")) == [f"downloads/kept/{B}-{B}.mp4"]
    assert verify(dataset.head(), 1) == []


def test_a_plan_changes_nothing(dataset):
    add(dataset, A, **ADA)
    before = dataset.store.sizes("")
    assert plan_erasure(dataset, sources=[URL]).samples == {A: 6}
    assert dataset.store.sizes("") == before


def test_only_the_shards_that_hold_it_are_rewritten_and_earlier_snapshots_stay(dataset):
    for source in (A, B, C):
        before = add(dataset, source, shard_mb=0.01)
    unrelated = stage(dataset, D)
    erase_now(dataset, sources=[B])
    assert dataset.head().manifest.shards == before.manifest.shards[::2]
    assert waiting(dataset) == [unrelated]
    assert verify(dataset.snapshot(1), 1) == []
    with pytest.raises(FacemillError, match=r"Snapshot 2 .* can no longer be opened: an erasure"):
        dataset.snapshot(2)


def test_what_was_erased_is_refused_when_it_comes_again(dataset):
    add(dataset, A, **ADA)
    (receipt,) = erase_now(dataset, names=["ada  lovelace"])
    add(dataset, A, recipe="new")
    add(dataset, B, fingerprint=fingerprint(1), title="Lovelace again")
    add(dataset, C, searched_name="ADA LOVELACE")
    add(dataset, D, origin=URL)
    assert keys(dataset) == set()
    assert traces(dataset, [face.key for id_ in (A, B, C, D) for face in faces(id_)], ["lovelace"]) == []
    assert load_erased(dataset).denies_name("searched", "Ada Lovelace")
    intake = Intake(dataset, DatasetSettings(), Progress())
    assert not intake.needs(Source(source_id="e" * 16, kind="video", origin="x", searched_name="Ada Lovelace"))
    assert erase_now(dataset, names=["Ada Lovelace"]) == erase_now(dataset, sources=[A]) == [receipt]


def test_a_refused_video_does_not_bar_one_that_nobody_asked_to_erase(dataset):
    add(dataset, A, **ADA)
    add(dataset, B, fingerprint=fingerprint(2))
    erase_now(dataset, names=["Ada Lovelace"])
    add(dataset, C, fingerprint=fingerprint(2), searched_name="Ada Lovelace")
    add(dataset, B, fingerprint=fingerprint(2), recipe="new")
    assert keys(dataset) == {face.key for face in faces(B)}


def test_a_name_goes_from_ledger_rows_that_were_since_dropped(dataset):
    add(dataset, B, [], searched_name="Ada Lovelace", outcome="failed")
    commit(dataset, "crawl", lambda draft: draft.put_sources([], remove={B}))
    add(dataset, A, **ADA)
    erase_now(dataset, names=["Ada Lovelace"])
    assert traces(dataset, names=["lovelace"]) == []


def test_a_person_goes_from_every_video_and_the_others_stay(dataset):
    add(dataset, A, **ADA, group=name_hash("searched", "Ada Lovelace"))
    add(dataset, B, origin="/videos/Lovelace and host.mp4")
    add(dataset, C, fingerprint=fingerprint(1))
    augment(dataset)
    others = keys(dataset, f"{A}-t2") | keys(dataset, f"{B}-t0") | keys(dataset, f"{B}-t1")
    doomed = keys(dataset) - others
    correct(dataset, "merge", f"{A}-p0", f"{B}-p1")
    correct(dataset, "reject_tracklet", f"{B}-t2")

    (receipt,) = erase_now(dataset, people=[f"{B}-p1"])
    add(dataset, A, recipe="new")
    add(dataset, D, fingerprint=fingerprint(1))

    assert (receipt.sources, receipt.trimmed) == ([C], [A, B])
    assert keys(dataset) == others
    assert traces(dataset, doomed, ["Ada Lovelace", "Lovelace and host"]) == []
    assert (dataset.head().sources()[A].origin, dataset.head().sources()[A].licence) == (URL, "CC0")
    assert erase_now(dataset, names=["Ada Lovelace"])[0].sources == [A]


def test_a_person_whom_only_old_snapshots_hold_is_erased_from_them(dataset):
    add(dataset, A)
    doomed = keys(dataset, f"{A}-t2")
    correct(dataset, "reject_tracklet", f"{A}-t2")
    erase_now(dataset, people=[f"{A}-p1"])
    assert traces(dataset, doomed) == []
    assert len(keys(dataset)) == 4


def test_a_download_goes_though_the_persons_samples_in_it_were_rejected_and_freed(dataset):
    add(dataset, A)
    add(dataset, B)
    dataset.store.write(f"downloads/kept/{B}-{B}.mp4", b"a video")
    correct(dataset, "merge", f"{A}-p1", f"{B}-p1")
    correct(dataset, "reject_tracklet", f"{B}-t2")
    collect(dataset, StewardSettings(keep_last=1))
    erase_now(dataset, people=[f"{A}-p1"])
    assert dataset.store.sizes("downloads") == {}


@pytest.mark.parametrize(
    ("kind", "asked"),
    [("photo", {"people": ["zoë grün"]}), ("photo", {"people": ["zoe"]}), ("capture", {"subjects": ["Zoë_Grün"]})],
)
def test_a_folder_or_subject_goes_with_its_pictures_that_gave_no_sample(dataset, kind, asked):
    add_still(dataset, A, "Zoë_Grün", "zoe", kind)
    add(dataset, B, [], kind=kind, person="Zoë_Grün", group="zoe", outcome="empty")
    add_still(dataset, C, "Bo", "bo", kind)
    doomed = keys(dataset, A)
    erase_now(dataset, **asked)
    add_still(dataset, D, "Zoë_Grün", "zoe2", kind)
    assert keys(dataset) == keys(dataset, C) != set()
    assert traces(dataset, doomed, ["Grün"]) == []


def test_a_name_that_two_people_have_erases_neither(dataset):
    add_still(dataset, A, "s1", "first")
    add_still(dataset, B, "s1", "second")
    with pytest.raises(UsageError, match=r"(?s)--person first.*--person second"):
        erase_now(dataset, people=["s1"])
    erase_now(dataset, people=["first"])
    assert keys(dataset) == {face.key for face in faces(B, ["second"])}


def test_a_misfiled_photo_does_not_take_its_folder_along(dataset):
    add_still(dataset, A, "Bo", "bo")
    add_still(dataset, B, "Bo", "bo")
    correct(dataset, "split", f"{B}-t0")
    assert erase_now(dataset, people=[f"{B}-s1"])[0].sources == [B]
    assert not load_erased(dataset).denies_name("photo", "Bo")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "Say what to erase"),
        ({"names": [" "]}, "is empty"),
        ({"names": ["Ada Lovelance"]}, "Did you mean --name 'Ada Lovelace'"),
        ({"people": ["Ada Lovelace"]}, "Did you mean --name"),
        ({"people": [f"{A}-p7"]}, "has no person"),
        ({"sources": [A, "typo"]}, "has no source 'typo'"),
    ],
)
def test_a_request_that_matches_nothing_is_an_error(dataset, asked, message):
    add(dataset, A, **ADA)
    with pytest.raises(UsageError, match=message):
        erase_now(dataset, **asked)
    assert len(keys(dataset)) == 6


def test_the_receipt_names_just_the_uses_that_read_the_source(dataset):
    record_use(add(dataset, A), "training", "/runs/before", "contrastive")
    both = add(dataset, B)
    record_use(both, "export", "/exports/filtered", "parquet", [A])
    record_use(both, "export", "/exports/all", "webdataset")
    for _ in range(2):
        record_use(both, "training", "/runs/after", "defface")
    add(dataset, C)
    erase_now(dataset, sources=[A])
    (receipt,) = erase_now(dataset, sources=[B])
    assert [(use.kind, use.where) for use in receipt.uses] == [("export", "/exports/all"), ("training", "/runs/after")]


def test_retention_erases_ended_consent_and_lets_the_subject_consent_again(dataset):
    ended = {"consent_reference": "form 1", "consent_expires": today() - timedelta(1)}
    add_still(dataset, A, "s01", "one", "capture", **ended)
    add_still(dataset, B, "s02", "two", "capture", consent_reference="form 2", consent_expires=today())
    add(dataset, C, [], kind="capture", outcome="refused", **ended)
    doomed = keys(dataset, A)
    (receipt,) = enforce_retention(dataset, "kim")
    assert (receipt.sources, receipt.basis) == ([A], "expired consent")
    assert traces(dataset, doomed, ["s01"]) == []
    assert enforce_retention(dataset, "kim") == []
    assert dataset.head().number == receipt.snapshot

    add_still(dataset, D, "s01", "one", "capture", consent_reference="form 3")
    assert len(keys(dataset)) == 4
