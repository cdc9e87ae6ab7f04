"""What a steward has decided holds for the photos that come later."""

from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.schema import with_column
from tests.photos.support import labels, photo_folder, run_import
from tests.support import facemill


def test_an_erased_person_stays_refused_with_new_photos_or_a_new_name(tmp_path):
    folder, dataset = photo_folder(tmp_path / "in", {"ann": [1, 2], "bo": [3]}), tmp_path / "dataset"
    run_import(folder, dataset)
    facemill("erase", dataset, "--person", "ann", "--yes")
    photo_folder(folder, {"ann": [4], "bo": [5]})
    assert len(run_import(folder, dataset).problems) == 3
    (folder / "ann").rename(folder / "anne")
    run_import(folder, dataset)
    run_import(photo_folder(tmp_path / "later", {"ann": [6]}), dataset)
    assert sorted(labels(dataset)) == ["3.jpg", "5.jpg"]
    assert {source.person for source in Dataset(dataset).head().sources().values()} == {"", "bo"}


def test_new_photos_of_a_merged_person_take_the_merged_label(tmp_path):
    folder, dataset = photo_folder(tmp_path / "in", {"ann": [1], "anne": [2]}), tmp_path / "dataset"
    run_import(folder, dataset)
    kept = labels(dataset)["1.jpg"]

    def merge(draft):
        draft.rewrite(draft.snapshot.sources(), lambda rows: with_column(rows, "identity_id", [kept] * len(rows)))

    commit(Dataset(dataset), "merge", merge)
    assert run_import(photo_folder(folder, {"anne": [3]}), dataset).samples == 1
    assert set(labels(dataset).values()) == {kept}
