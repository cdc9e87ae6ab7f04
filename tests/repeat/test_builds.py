"""A build adds, unless it was asked to take away."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from facemill.common.errors import UsageError
from facemill.pipelines.video import recipe
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.staging import waiting
from facemill.storage.status import status
from facemill.storage.steward.gc import collect
from facemill.storage.steward.history import history
from facemill.storage.steward.settings import StewardSettings
from tests.repeat.support import Cancelled, id_of
from tests.steward.support import erase_now

A, B = id_of(b"a"), id_of(b"b")
WIDE = {"crops__kinds": "aligned,wide", "video__min_face_px": 48}


def test_settings_that_are_left_out_come_from_the_dataset(studio):
    studio.film("a.mp4", b"a")
    studio.build(**WIDE, dataset__validation_share=1)
    studio.augment()
    studio.film("b.mp4", b"b")
    assert studio.build().headline().startswith("Added 6 samples.")
    assert studio.counts() == {A: 12, B: 6}
    assert set(studio.dataset.head().samples()["split"].to_pylist()) == {"validation"}


def test_a_source_keeps_its_own_settings_when_another_is_given_others(studio):
    studio.build(studio.film("a.mp4", b"a"), video__min_face_px=48)
    studio.build(studio.film("b.mp4", b"b"), video__min_face_px=80)
    assert not studio.build().changed
    studio.build(crops__kinds="aligned,wide")
    assert studio.counts() == {A: 6, B: 2}


def test_a_rebuild_makes_the_variants_again_and_says_what_went(studio):
    studio.film("a.mp4", b"a")
    studio.build(**WIDE)
    studio.augment(variants__low_res=16)
    studio.augment(variants__seed=3)
    report = studio.build(crops__kinds="aligned")
    assert report.headline().startswith("Added 9 samples and removed 18.")
    assert status(studio.dataset.head()).counts["variant"] == {"original": 3, "low_res_16": 3, "low_light": 3}
    assert not studio.augment(variants__seed=3).changed


def test_a_local_copy_of_a_crawled_video_keeps_where_it_came_from(studio):
    studio.film("a.mp4", b"a")
    studio.build()
    known = {"origin": "https://videos.example/a", "author": "Bo", "title": "Talk", "group": "g", "licence": "CC0"}
    commit(studio.dataset, "crawl", lambda draft: draft.set_fields({A: known}))
    assert studio.build(**WIDE, video__licence="mine").samples == 6
    assert studio.dataset.head().sources()[A].model_dump(include=set(known)) == known


def test_a_new_version_or_a_default_that_is_spelt_out_rebuilds_nothing_until_asked(studio, monkeypatch):
    studio.film("a.mp4", b"a")
    studio.build()
    monkeypatch.setattr(recipe, "VERSION", "later")
    assert not studio.build(video__min_face_px=64).changed
    assert [(report.samples, report.removed) for report in (studio.build(rebuild=True) for _ in range(2))] == [
        (2, 2)
    ] * 2


def test_a_format_1_dataset_is_not_rebuilt_by_the_upgrade(studio):
    shutil.copytree(Path(__file__).parents[1] / "storage/format-1", studio.dataset.location)
    before = studio.counts()
    studio.film("a.mp4", b"a")
    studio.build()
    assert studio.counts() == before | {A: 2}
    assert studio.dataset.head().manifest.format_version == 2


def test_a_cancelled_mistake_never_lands_but_the_same_work_is_resumed(studio, tmp_path):
    studio.build(studio.film("a.mp4", b"a"))
    (other := tmp_path / "other.mp4").write_bytes(b"z")
    mistake = [studio.videos / "a.mp4", other], {"video__min_face_px": 80}
    for paths, given in (mistake, ([studio.film("b.mp4", b"b")], {})):
        with pytest.raises(KeyboardInterrupt):
            studio.build(*paths, executor=Cancelled(), **given)
    (staged,) = [result.folder for result in waiting(studio.dataset) if result.job_id == B]
    studio.build()
    assert studio.counts() == {A: 2, B: 2}
    assert staged not in [result.folder for result in waiting(studio.dataset)]


def test_a_half_copied_or_corrupt_file_gives_way_to_the_whole_one(studio):
    studio.film("half.mp4", b"ab")
    studio.film("broken.mp4", b"!")
    assert len(studio.build().failures) == 1
    studio.film("half.mp4", b"abcdefg")
    studio.film("broken.mp4", b"z")
    report = studio.build()
    assert (report.samples, report.removed, report.problems) == (16, 4, [])
    assert studio.counts() == {id_of(b"abcdefg"): 14, id_of(b"z"): 2}
    assert status(studio.dataset.head()).problems == []
    assert id_of(b"ab") in erase_now(studio.dataset, sources=[str(studio.videos / "half.mp4")])[0].sources


def test_a_path_with_other_content_keeps_both_and_says_so(studio):
    studio.build(studio.film("a.mp4", b"a"))
    report = studio.build(studio.film("a.mp4", b"b"))
    assert studio.counts() == {A: 2, B: 2}
    assert any("now hold other content" in note and f"--source {A}" in note for note in report.notes)


def test_a_failure_fails_one_run_and_is_then_listed(studio):
    studio.film("a.mp4", b"a")
    studio.film("corrupt.mp4", b"!")
    (studio.videos / "gone.mp4").symlink_to("nowhere")
    assert len(studio.build().failures) == 2
    studio.film("new.mp4", b"!!")
    report = studio.build()
    assert ([Path(problem.origin).name for problem in report.failures], len(report.problems)) == (["new.mp4"], 3)


def test_an_unreadable_folder_and_other_files_are_reported_and_stop_nothing(studio, monkeypatch):
    for folder in ("locked", "lost+found"):
        (studio.videos / folder).mkdir()
    for name in ("a.mp4", "notes.txt", "1.dng", "2.DNG"):
        studio.film(name, b"a")

    def scandir(path, original=os.scandir):
        if Path(path).name in ("locked", "lost+found"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return original(path)

    monkeypatch.setattr(os, "scandir", scandir)
    report = studio.build()
    assert (report.samples, [Path(problem.origin).name for problem in report.failures]) == (2, ["locked"])
    assert "Files passed over, as they are not videos: 2 .dng, 1 .txt." in report.notes


def test_a_dataset_does_not_start_among_the_users_files(studio):
    studio.film("a.mp4", b"a")
    studio.dataset.store.write("cache/mine.jpg", b"precious")
    with pytest.raises(UsageError, match=r"holds cache/mine\.jpg"):
        studio.build()


def test_files_that_facemill_did_not_write_are_neither_read_nor_deleted(studio):
    studio.film("a.mp4", b"a")
    studio.build()
    studio.film("b.mp4", b"b")
    studio.build()
    dataset = studio.dataset
    erase_now(dataset, sources=[B])
    foreign = [f"{folder}/._{name}" for folder, _, name in (p.rpartition("/") for p in dataset.store.sizes(""))]
    foreign += ["cache/photos/1.jpg", "uses/._x.json", "decisions/._x.json", "decisions/a.tmp", f"downloads/{A}.txt"]
    for path in foreign:
        dataset.store.write(path, b"\0\5\26\7")
    erase_now(dataset, sources=[A])
    collect(dataset, StewardSettings(keep_last=1))
    assert len(history(Dataset(dataset.location))) == 6
    assert dataset.store.sizes("").keys() >= set(foreign)


def test_a_file_system_with_no_hard_links_is_refused_before_any_work(studio, monkeypatch):
    def link(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    studio.film("a.mp4", b"a")
    monkeypatch.setattr(os, "link", link)
    with pytest.raises(UsageError, match="no hard links"):
        studio.build()
    assert studio.dataset.store.sizes("") == {}


def test_variants_are_planned_again_if_an_erasure_takes_the_shards(studio, monkeypatch):
    from facemill.pipelines.variants import augment

    studio.film("a.mp4", b"a")
    studio.film("b.mp4", b"b")
    studio.build()
    original = augment._wanted

    def wanted(*arguments):
        monkeypatch.setattr(augment, "_wanted", original)
        erase_now(studio.dataset, sources=[A])
        return original(*arguments)

    monkeypatch.setattr(augment, "_wanted", wanted)
    studio.augment()
    assert studio.counts() == {B: 4}
