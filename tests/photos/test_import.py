import json
import shutil

import numpy as np
import pytest
from PIL import Image

from facemill.common.errors import UsageError
from facemill.pipelines.faces.crops import TEMPLATE, decode_jpeg
from facemill.pipelines.workers import Inline, WorkerCrashedError
from facemill.storage.dataset import Dataset
from facemill.storage.shards import read_images
from tests.photos.support import EYES, labels, photo_folder, portrait, put, rows, run_import
from tests.support import SHARED, facemill


@pytest.fixture
def folder(tmp_path):
    return photo_folder(tmp_path / "my photos.v2", {"Ann Lee": [1, 2], "Борис": [3, 4]})


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "dataset"


def test_the_command_imports_what_it_can_and_names_the_rest(folder, dataset):
    put(folder / "Ann Lee/trip/IMG 5.0.JPEG", 5)
    put(folder / "Ann Lee/wall.png", Image.new("RGB", (200, 200), "grey"))
    put(folder / "montage.jpg", 6)
    for stray in ("Ann Lee/Thumbs.db", "Ann Lee/._1.jpg", "README", "Борис/broken.jpg"):
        (folder / stray).write_text("no picture")
    said = facemill("import", folder, "--dataset", dataset, "--licence", "CC BY 4.0", expect=1)
    for part in ("Added 5 samples", "broken.jpg: it is not a JPEG", "showing no face", "such as montage.jpg"):
        assert part in said
    assert len(set(labels(dataset).values())) == 2
    assert {source.licence for source in Dataset(dataset).head().sources().values()} == {"CC BY 4.0"}
    for path in [*dataset.glob("shards/*"), *dataset.glob("snapshots/*")]:
        assert b"Ann Lee" not in path.read_bytes()


def test_a_second_run_does_only_what_is_new(folder, dataset):
    run_import(folder, dataset)
    assert not run_import(folder, dataset).changed
    put(folder / "Ann Lee/0.jpg", 0)
    report = run_import(folder, dataset)
    assert (report.samples, report.unchanged) == (1, 4)
    assert labels(dataset)["0.jpg"] == labels(dataset)["1.jpg"]


def test_the_same_photos_give_the_same_samples_anywhere(folder, dataset, tmp_path):
    run_import(folder, dataset)
    run_import(shutil.copytree(folder, tmp_path / "copy"), tmp_path / "other")
    first, second = (next(place.glob("shards/*.tar")).read_bytes() for place in (dataset, tmp_path / "other"))
    assert first == second


def test_one_name_in_two_folders_is_two_people_unless_they_share_a_collection(tmp_path, dataset):
    for seed, collection in enumerate(["", "", "lab", "lab"]):
        run_import(photo_folder(tmp_path / str(seed), {"s1": [seed]}), dataset, collection=collection)
    found = labels(dataset)
    assert len(set(found.values())) == 3
    assert found["2.jpg"] == found["3.jpg"]


def test_people_are_known_again_after_a_move_and_a_rename(folder, dataset, tmp_path):
    run_import(folder, dataset)
    moved = folder.rename(tmp_path / "moved")
    (moved / "Борис").rename(moved / "Boris")
    photo_folder(moved, {"Ann Lee": [7, 8, 9], "Boris": [10]})
    assert run_import(moved, dataset).samples == 4
    found = labels(dataset)
    assert found["7.jpg"] == found["1.jpg"] != found["10.jpg"] == found["3.jpg"]


def test_a_photo_under_two_people_is_refused_until_one_is_removed(folder, dataset):
    photo_folder(folder, {"Ann Lee": [5], "Борис": [5]})
    assert [problem.outcome for problem in run_import(folder, dataset).problems] == ["refused", "refused"]
    assert "5.jpg" not in labels(dataset)
    (folder / "Ann Lee/5.jpg").unlink()
    run_import(folder, dataset)
    assert labels(dataset)["5.jpg"] == labels(dataset)["3.jpg"]


def test_a_stored_photo_changes_hands_when_moved_but_not_when_copied(folder, dataset):
    run_import(folder, dataset)
    shutil.copy(folder / "Ann Lee/2.jpg", folder / "Борис")
    assert len(run_import(folder, dataset).problems) == 1
    assert labels(dataset)["2.jpg"] == labels(dataset)["1.jpg"]
    (folder / "Ann Lee/2.jpg").unlink()
    run_import(folder, dataset)
    assert labels(dataset)["2.jpg"] == labels(dataset)["3.jpg"]


def test_a_licence_can_be_stated_later_and_is_kept(folder, dataset):
    assert "`facemill licence`" in run_import(folder, dataset).notes[-1]
    shards = Dataset(dataset).head().manifest.shards
    run_import(folder, dataset, licence="research")
    assert Dataset(dataset).head().manifest.shards == shards
    run_import(folder, dataset, min_confidence=0.5)
    assert {source.licence for source in Dataset(dataset).head().sources().values()} == {"research"}


def test_labels_come_from_a_pattern_and_a_sheet_and_are_remembered(tmp_path, dataset):
    for seed, name in enumerate(["007/NIR_Left_1.jpg", "007/vis_front_1.JPG", "008/Thermal_up_1.png", "008/x.jpg"]):
        put(tmp_path / "in" / name, seed)
    (sheet := tmp_path / "labels.csv").write_text("Who is where\nSubject;Split\n7;Test\n8;val\n9;train\n")
    report = run_import(tmp_path / "in", dataset, pattern="{spectrum}_{pose}_*", labels=str(sheet))
    expected = [
        ("007", "infrared", "left", "test"),
        ("007", "visible", "frontal", "test"),
        ("008", "thermal", "up", "validation"),
    ]
    assert [(row["person"], row["spectrum"], row["pose"], row["split"]) for row in rows(dataset)] == expected
    assert "such as 008/x.jpg" in report.notes[0]
    assert "such as line 5 (9)" in report.notes[1]
    assert run_import(tmp_path / "in", dataset).unchanged == 3


def test_a_flat_folder_takes_its_people_from_a_pattern_or_a_sheet(tmp_path):
    for seed, name in enumerate(["Ann_Lee_01.jpg", "Ann_Lee_02.jpg", "Bo_01.jpg"]):
        put(tmp_path / "in" / name, seed)
    (sheet := tmp_path / "l.csv").write_text(
        "image,person\nC:\\x\\ann_lee_01.JPG,Ann_Lee\nAnn_Lee_02,ann lee\nBo_01.jpg,Bo\n"
    )
    for name, options in {"a": {"pattern": "{person}_*.jpg"}, "b": {"labels": str(sheet)}}.items():
        run_import(tmp_path / "in", tmp_path / name, **options)
        assert [row["person"] for row in rows(tmp_path / name)] == ["Ann_Lee", "Ann_Lee", "Bo"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,split\n1.jpg,train\n2.jpg,test\n", "Ann Lee has photos in both train and test"),
        ("file,split\n1.jpg,holdout\n", "line 2: the split 'holdout'"),
        ("file,spectrum\n1.jpg,infared\n", "line 2: .*misspelling of 'infrared'"),
        ("file,pose\n1.jpg,up\n1.jpg,down\n", "line 3: .* on line 2"),
        ("file,pose\nelse.jpg,up\n", "No row"),
    ],
)
def test_a_sheet_that_cannot_be_right_stops_the_import(folder, dataset, text, cause):
    (folder / "l.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        run_import(folder, dataset, labels=str(folder / "l.csv"))
    assert not dataset.exists()


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["train/a", "test/b"], "name a split"), (["lfw/a", "lfw/b"], "folders within folders"), ([], "no folder")],
)
def test_a_layout_that_would_merge_people_is_refused(tmp_path, dataset, names, cause):
    with pytest.raises(UsageError, match=cause):
        run_import(photo_folder(tmp_path / "in", {name: [1] for name in names}), dataset)


def test_an_aligned_picture_is_kept_whole_and_not_stretched(tmp_path, dataset):
    put(tmp_path / "in/a/1.pgm", Image.new("L", (168, 192), 200))
    run_import(tmp_path / "in", dataset, aligned=True)
    head = Dataset(dataset).head()
    image = decode_jpeg(next(read_images(head.dataset.store, head.samples())))
    assert np.flatnonzero(image[56, :, 0] > 100)[[0, -1]].tolist() == [7, 104]
    assert rows(dataset)[0]["padded_share"] == 0.125
    assert not head.manifest.models


def test_a_photo_that_crashes_its_worker_costs_no_other(folder, dataset):
    class Fragile(Inline):
        def map(self, function, parts):
            for part in parts:
                if any(item.photo.path.name == "3.jpg" for item in part):
                    raise WorkerCrashedError
                yield function(part)

    report = run_import(folder, dataset, Fragile())
    assert (report.samples, [problem.origin[-5:] for problem in report.failures]) == (3, ["3.jpg"])
    assert run_import(folder, dataset).samples == 1


def test_a_picture_over_the_limit_is_refused_until_the_limit_is_raised(tmp_path, dataset):
    put(tmp_path / "in/a/1.jpg", portrait())
    assert "photos.max_megapixels" in run_import(tmp_path / "in", dataset, max_megapixels=0.01).problems[0].reason
    assert run_import(tmp_path / "in", dataset).samples == 1


@pytest.mark.shared
@pytest.mark.parametrize(("name", "aligned", "samples"), [("image_formats", True, 8), ("dlib_faces", False, 9)])
def test_real_awkward_files_import(dataset, name, aligned, samples):
    report = run_import(SHARED / "faces" / name, dataset, aligned=aligned)
    assert (report.samples, report.problems) == (samples, [])
    assert all(json.loads(source.details)["pseudonym"] for source in Dataset(dataset).head().sources().values())


def test_aligned_pictures_that_are_off_the_template_are_put_on_it_by_one_transform(tmp_path, dataset):
    folder = photo_folder(tmp_path / "in", {"a": range(5)})
    assert "not on the ArcFace template" in " ".join(run_import(folder, dataset, aligned=True).notes)
    put(folder / "a/dark.jpg", Image.new("RGB", (250, 250)))
    assert (
        run_import(folder, dataset, aligned=True).samples,
        len({tuple(row["transform"]) for row in rows(dataset)}),
    ) == (1, 1)
    transform = np.reshape(rows(dataset)[0]["transform"], (2, 3))
    assert np.abs(EYES @ transform[:, :2].T + transform[:, 2] - TEMPLATE[:2]).mean() < 3
