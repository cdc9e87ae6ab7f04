"""`link`, `audit` and approval on real faces."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import facemill as api
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.erase import receipts
from facemill.storage.verify import verify
from tests.photos.support import photo_folder
from tests.support import SHARED, contents, facemill

ORL = SHARED / "faces/orl"


def copy_photos(person, folder, which):
    folder.mkdir(parents=True, exist_ok=True)
    return [
        Path(shutil.copyfile(photo, folder / f"{person}-{photo.name}"))
        for photo in sorted((ORL / person).iterdir())[which]
    ]


@pytest.mark.shared
def test_the_same_people_in_two_folders_are_noticed_and_link_mends_the_split(tmp_path):
    for month, which, share in (("jan", slice(0, 2), 0), ("feb", slice(2, 4), 1)):
        for person in ("s1", "s2"):
            copy_photos(person, tmp_path / month / person, which)
        api.import_photos(
            tmp_path / month, tmp_path / "d", licence="x", settings={"dataset.validation_share": share}, workers=1
        )
    with pytest.raises(api.FacemillError, match="are one person"):
        api.approve(tmp_path / "d")
    said = facemill("link", tmp_path / "d", "--workers", 1)
    assert "2  people moved towards train" in said
    first, second = api.link(tmp_path / "d", workers=1).suggestions
    report = api.link(tmp_path / "d", same=",".join(first.identity_ids), different=" ".join(second.identity_ids))
    assert (report.people, report.suggested) == (3, 0)


@pytest.mark.shared
def test_an_audit_of_a_plain_folder_finds_a_double_a_stray_and_a_copy(tmp_path):
    for person in ("s1", "s2", "s3"):
        photos = copy_photos(person, tmp_path / person, slice(0, 4))
    copy_photos("s1", tmp_path / "again", slice(4, 6))
    (stray,) = copy_photos("s3", tmp_path / "s2", slice(9, 10))
    Image.open(photos[0]).save(tmp_path / "s3/copy.jpg", quality=80)
    before = sorted(tmp_path.rglob("*"))
    report = json.loads(facemill("audit", tmp_path, "--json", "--workers", 1))
    assert [sorted(each["names"]) for each in report["same_person"]] == [["again", "s1"]]
    assert [(each["origin"], bool(each["resembles"])) for each in report["wrong_label"]] == [(str(stray), True)]
    assert str(tmp_path / "s3/copy.jpg") in [picture["origin"] for picture in report["near_duplicates"][0]["pictures"]]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.shared
def test_link_gives_a_format_1_dataset_its_vectors_and_keeps_all_else(tmp_path):
    dataset = Dataset(shutil.copytree(Path(__file__).parents[1] / "storage/format-1", tmp_path / "d"))
    before = contents(dataset)
    assert api.link(dataset.location, workers=1).embedded == dataset.head().tracklets().num_rows > 0
    assert all(dataset.head().tracklets()["vector"].to_pylist())
    assert (contents(dataset), verify(dataset.head(), 1)) == (before, [])
    assert len(approvals(dataset)) == len(receipts(dataset)) == 1
    assert not api.link(dataset.location, workers=1).changed


def test_with_no_embedder_the_check_says_that_it_could_not_look(tmp_path):
    photo_folder(tmp_path / "in", {"train/a": [1], "test/b": [2]})
    api.import_photos(
        tmp_path / "in", tmp_path / "d", pattern="{split}/{person}/*", licence="x", aligned=True, workers=1
    )
    assert "this check could not look" in facemill("approve", tmp_path / "d")
    with pytest.raises(api.FacemillError, match="needs an embedder"):
        api.audit(tmp_path / "d", workers=1)


@pytest.mark.shared
def test_a_build_and_its_datasheet_count_a_person_of_two_videos_once(tmp_path):
    video = SHARED / "videos/real/debate_closeup_to_twoshot_1cut_360p.mp4"
    (again := tmp_path / "again.mp4").write_bytes(video.read_bytes() + (8).to_bytes(4) + b"free")
    report = api.build([video, again], tmp_path / "d", min_face=32, workers=1)
    own = [len(source.identities) for source in Dataset(tmp_path / "d").head().sources().values()]
    people = len(set(api.open(tmp_path / "d").samples()["identity_id"].to_pylist()))
    assert report.funnel.counts["identities"] == people < sum(own)
    api.export(tmp_path / "d", tmp_path / "out")
    assert "identities" not in (tmp_path / "out/DATASHEET.md").read_text().partition("Seen in making")[2].split("\n")[0]
