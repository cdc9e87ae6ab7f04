"""A second import changes only what it was told to."""

import shutil

import pytest

from facemill.common.errors import UsageError
from tests.steward.support import erase_now

ALIGNED = {"photos__aligned": True}


def names(studio):
    return {number: person for number, (person, _, _) in studio.people().items()}


def labels(studio):
    return {number: label for number, (_, label, _) in studio.people().items()}


def test_crops_and_aligned_are_remembered_but_aligned_only_for_its_folder(studio, tmp_path):
    studio.photograph("a/1.png")
    studio.import_(**ALIGNED, crops__kinds="aligned,wide")
    studio.photograph("a/2.png")
    report = studio.import_(studio.photos.rename(tmp_path / "moved"))
    assert (report.samples, report.removed) == (2, 0)
    studio.photograph("b/3.png")
    assert studio.import_().outcomes == {"empty": 1}  # the detector ran, and noise is no face


def test_people_and_splits_from_a_sheet_outlast_the_option_and_the_sheet(studio, tmp_path):
    studio.photograph("x/1.png", "x/2.png", "y/3.png")
    (sheet := tmp_path / "l.csv").write_text("file,person,split\n1.png,Ann,test\n2.png,Bo,train\n3.png,Ann,test\n")
    studio.import_(**ALIGNED, photos__labels=str(sheet))
    before = studio.people()
    assert not studio.import_().changed
    sheet.unlink()
    studio.photograph("y/4.png")
    (failure,) = studio.import_().failures
    assert "l.csv, which is gone" in failure.reason
    assert studio.people() == before
    assert [split for _, _, split in before.values()] == ["test", "train", "test"]


def test_a_forgotten_pattern_still_labels_new_photos(studio):
    studio.photograph("Ann_1.png", "Ann_2.png", "Bo_3.png")
    studio.import_(**ALIGNED, photos__pattern="{person}_*")
    studio.photograph("Bo_4.png")
    studio.import_()
    assert names(studio) == {1: "Ann", 2: "Ann", 3: "Bo", 4: "Bo"}
    assert len(set(labels(studio).values())) == 2


def test_a_folder_that_takes_anothers_name_stays_its_own_person(studio):
    studio.photograph("s1/1.png", "s1/2.png", "s2/3.png", "s2/4.png")
    studio.import_(**ALIGNED)
    before = labels(studio)
    shutil.rmtree(studio.photos / "s1")
    (studio.photos / "s2").rename(studio.photos / "s1")
    studio.photograph("s1/5.png", "s2/6.png")
    for _ in range(2):
        studio.import_()
        after = labels(studio)
        assert after == before | {5: before[3], 6: after[6]}
        assert after[6] not in before.values()


def test_a_renamed_person_is_erased_by_the_new_name(studio):
    studio.photograph("unknown/1.png", "unknown/2.png", "Bo/3.png")
    studio.import_(**ALIGNED)
    (studio.photos / "unknown").rename(studio.photos / "Ann_Lee")
    assert studio.import_().samples == 0
    erase_now(studio.dataset, people=["Ann Lee"])
    assert names(studio) == {3: "Bo"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["men/Al/1.png", "men/Bo/2.png", "women/Cy/3.png", "women/Di/4.png"], "folders within folders"),
        (["train/Al/1.png", "train/Bo/2.png", "test/Cy/3.png", "train/4.png"], "name a split"),
        (["train/1.png", "test/2.png"], "name a split"),
    ],
)
def test_a_layout_that_may_give_many_people_one_label_is_refused(studio, files, cause):
    studio.photograph(*files)
    with pytest.raises(UsageError, match=cause):
        studio.import_(**ALIGNED)


@pytest.mark.parametrize(("pattern", "people"), [("{person}/*", ["Al", "Bo", "Cy"]), ("{person}/**", ["m", "m", "w"])])
def test_a_pattern_settles_which_folder_is_the_person(studio, pattern, people):
    studio.photograph("m/Al/1.png", "m/Bo/2.png", "w/Cy/3.png")
    studio.import_(**ALIGNED, photos__pattern=pattern)
    assert list(names(studio).values()) == people


def test_subfolders_that_every_person_has_are_no_people(studio):
    studio.photograph("Al/left/1.png", "Al/right/2.png", "Bo/left/3.png", "Bo/right/4.png")
    (studio.photos / "Al/5.dng").write_bytes(b"raw")
    assert "1 .dng" in " ".join(studio.import_(**ALIGNED).notes)
    assert list(names(studio).values()) == ["Al", "Al", "Bo", "Bo"]


def test_a_damaged_photo_fails_one_run_and_is_forgotten_once_repaired(studio):
    studio.photograph("a/1.png")
    (studio.photos / "a/2.png").write_bytes(b"half")
    assert [len(studio.import_(**ALIGNED).failures) for _ in range(2)] == [1, 0]
    studio.photograph("a/2.png")
    assert studio.import_().problems == []
    assert sorted(source.outcome for source in studio.dataset.head().sources().values()) == [
        "built",
        "built",
        "replaced",
    ]
