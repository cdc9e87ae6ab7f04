import json
from collections import Counter
from datetime import date

import numpy as np
import pytest
from PIL import Image

from facemill.capture.summary import summarise
from facemill.common.errors import UsageError
from facemill.pipelines.photos.regions import REGIONS, crop_points, region_masks
from facemill.storage.consent import usable
from facemill.storage.dataset import Dataset
from facemill.storage.purposes import scope_fault
from facemill.storage.steward.approvals import ChecksFailedError, approve
from facemill.storage.steward.retention import enforce_retention
from tests.capture.support import HEADER, plain_folder, run_ingest
from tests.photos.support import EYES, labels, portrait, put, rows, run_import
from tests.support import facemill

VALID = "form 1,research,2999-12-31"


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "dataset"


def test_a_recorded_session_keeps_its_spectra_tuning_gains_and_consent(record, tmp_path, dataset):
    record()
    assert "Added 84 samples" in facemill(
        "capture", "ingest", tmp_path / "sessions", "--dataset", dataset, "--workers", 1
    )
    samples = rows(dataset)
    assert Counter((row["crop"], row["width"]) for row in samples) == dict.fromkeys(
        [("aligned", 112), ("tight", 224), ("square", 224), ("wide", 224)], 21
    )
    for row in samples:
        sidecar = json.loads((tmp_path / "sessions/S01" / row["name"]).with_suffix(".json").read_text())
        camera = json.loads(row["details"])["camera"]
        assert (row["spectrum"], row["pose"], row["lighting"]) == (sidecar["spectrum"], sidecar["pose"], "sun")
        assert (camera["tuning_file"], camera["exposure"]) == ("imx219_noir.json", sidecar["exposure"])
    head = Dataset(dataset).head()
    assert {(s.person, s.consent_reference, s.consent_expires) for s in head.sources().values()} == {
        ("S01", "form 17", date(2999, 12, 31))
    }
    assert not head.manifest.models["landmarks"].commercial_use
    assert not run_ingest(tmp_path / "sessions/S01", dataset)[0].changed
    report = json.loads(facemill("capture", "report", dataset, "--json"))
    assert [(line["spectrum"], line["images"], line["missing_poses"]) for line in report] == [
        (name, 7, {}) for name in ("visible", "infrared", "full")
    ]


def test_a_torn_session_gives_its_whole_shots_and_names_the_rest(record, tmp_path, dataset):
    record("y\n\n\n\n\n\nq\n")
    folder = tmp_path / "sessions/S01"
    (folder / "sun_visible_left_1.json").unlink()
    (folder / "sun_visible_right_1.json").write_text("{")
    put(folder / "sun_visible_up_1.jpg", 0)
    report, _ = run_ingest(folder, dataset)
    assert report.samples == 4
    for cause in ("no sidecar", "is damaged", "not the picture that its sidecar describes"):
        assert sum(cause in problem.reason for problem in report.problems) == 1
    with pytest.raises(UsageError, match="capture ingest"):
        run_import(folder.parent, dataset)
    (folder / "consent.json").unlink()
    assert "no consent record" in run_ingest(folder, tmp_path / "other")[1]["S01"]


def test_a_full_size_magenta_still_gives_the_papers_crops_and_regions(tmp_path, dataset):
    folder = plain_folder(tmp_path / "in", f"1.jpg,a,IR,front,{VALID}")
    canvas, grey = Image.new("RGB", (3280, 2464)), np.asarray(portrait().convert("L"))[..., None]
    canvas.paste(Image.fromarray((grey * [0.9, 0.35, 1]).astype(np.uint8)).resize((2500, 2500)), (400, 0))
    put(folder / "1.jpg", canvas)
    run_ingest(folder, dataset)
    crops = {row["crop"]: row for row in rows(dataset)}
    assert crops["square"]["transform"][0] / crops["wide"]["transform"][0] == pytest.approx(1.15, rel=1e-3)
    assert crops["tight"]["padded_share"] > 0.1 > crops["square"]["padded_share"]
    points = np.reshape(json.loads(crops["wide"]["details"])["landmarks68"], (68, 2))
    assert np.abs([points[36:42].mean(0), points[42:48].mean(0)] - (EYES * 10 + [400, 0])).max() < 30
    for row in crops.values():
        masks, inside = region_masks(row), crop_points(row)
        assert tuple(masks) == REGIONS
        assert all(mask.any() for mask in masks.values())
        assert sum(mask.astype(int) for mask in masks.values()).max() == 1
        for name, part in {
            "right_eye": np.s_[36:42],
            "left_eye": np.s_[42:48],
            "mouth": np.s_[48:60],
            "nose_tip": np.s_[30:36],
        }.items():
            x, y = inside[part].mean(0).astype(int)
            assert masks[name][y, x]
        assert np.argwhere(masks["left_cheek"])[:, 1].min() > np.argwhere(masks["right_cheek"])[:, 1].max()


def test_spectra_have_many_spellings_and_consent_may_stand_in_a_second_sheet(tmp_path, dataset):
    names = ["IR", "nir", " Infrared", "Near-IR", "VIS", "Full Spectrum", "Thermal"]
    folder = plain_folder(
        tmp_path / "in", *(f"{n}.jpg,007,{name}" for n, name in enumerate(names)), header="Image,Subject ID,Filter"
    )
    (folder / "consent.csv").write_text("Consents\nsubject;Consent ref.;Scope;Valid until\n7;F-1;research;31.12.2999\n")
    run_ingest(folder, dataset)
    assert [(line.spectrum, line.images, line.people) for line in summarise(Dataset(dataset).head())] == [
        ("visible", 1, 1),
        ("infrared", 4, 1),
        ("full", 1, 1),
        ("thermal", 1, 1),
    ]


@pytest.mark.parametrize(
    ("consent", "cause"),
    [
        (",,,", "no consent record"),
        ("form 2,research,2020-01-31,", "expired on 2020-01-31"),
        ("form 2,research,,", "no expiry date"),
        ("n/a,research,2999-01-31,", "no reference"),
        ("form 2,teaching,2999-01-31,", "does not list 'research'"),
        ("form 2,research,2999-01-31,No", "given as 'No'"),
        ("form 2,research,2999-01-31,withdrawn", "withdrawn"),
    ],
)
def test_a_subject_without_valid_consent_leaves_no_trace(tmp_path, dataset, consent, cause):
    lines = f"1.jpg,a,ir,up,{VALID},yes", "2.jpg,a,ir,down,,,,", f"3.jpg,b,ir,up,{consent}"
    report, refused = run_ingest(
        plain_folder(tmp_path / "in", *lines, header=f"{HEADER},consent"), dataset, required_scope="research"
    )
    assert cause in refused["b"]
    assert [(problem.origin, problem.reason) for problem in report.problems] == [("subject b (1 shots)", refused["b"])]
    assert [source.person for source in Dataset(dataset).head().sources().values()] == ["a", "a"]


def test_a_changed_expiry_reaches_the_stored_rows(tmp_path, dataset):
    for expires in ("2998-01-31", "2999-01-31", "2020-01-31"):
        report, _ = run_ingest(plain_folder(tmp_path / "in", f"1.jpg,a,ir,up,form,research,{expires}"), dataset)
        (source,) = Dataset(dataset).head().sources().values()
        assert (str(source.consent_expires), source.samples) == (expires, 4)
    assert "facemill erase" in report.notes[-1]


def test_a_subject_is_one_person_under_one_consent_reference(tmp_path, dataset):
    for number, form in enumerate(["form 1", "form 1", "form 2"]):
        run_ingest(plain_folder(tmp_path / str(number), f"{number}.jpg,s1,ir,up,{form},research,2999-01-31"), dataset)
    found = labels(dataset)
    assert found["0.jpg"] == found["1.jpg"] != found["2.jpg"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [(f"1.jpg,a,,up,{VALID}", "line 2: 1.jpg has no spectrum"), ("1.jpg,a,ir,up,f,r,01/02/2999", "line 2: the date")],
)
def test_nothing_is_guessed(tmp_path, dataset, line, cause):
    with pytest.raises(UsageError, match=cause):
        run_ingest(plain_folder(tmp_path / "in", line), dataset)


@pytest.mark.parametrize("borrow", [False, True])
def test_a_failure_counts_against_its_spectrum_and_borrowed_landmarks_are_flagged(tmp_path, dataset, borrow):
    folder = plain_folder(
        tmp_path / "in", *(f"{n}.jpg,a,{name},left,{VALID}" for n, name in enumerate(["vis", "ir", "full"]))
    )
    put(folder / "1.jpg", Image.new("RGB", (250, 250), (90, 20, 90)))
    run_ingest(folder, dataset, borrow_landmarks=borrow)
    visible, infrared, full = summarise(Dataset(dataset).head())
    assert (visible.failure_rate, infrared.failure_rate, full.failure_rate) == (0, 1, 0)
    assert (infrared.images, infrared.borrowed) == (borrow, borrow)
    assert list(visible.missing_poses.values()) == [["frontal", "right", "up", "down"]]
    assert visible.dynamic_range > 100
    flagged = {(row["spectrum"], row["doubt"]) for row in rows(dataset) if "landmarks_borrowed" in row["details"]}
    assert flagged == ({("infrared", 1)} if borrow else set())


def test_a_face_that_the_68_points_do_not_confirm_is_discarded_with_that_reason(tmp_path, dataset):
    report, _ = run_ingest(plain_folder(tmp_path / "in", f"1.jpg,a,ir,up,{VALID}"), dataset, max_landmark_error=0.001)
    assert "not confirmed by the 68 landmarks (see capture.max_landmark_error)" in report.headline()


def test_the_papers_split_is_kept_by_later_runs_and_can_be_undone(tmp_path, dataset):
    shots = [(person, spectrum) for person in "ab" for spectrum in ("vis", "ir", "full") for _ in range(2)]
    lines = [f"{n}.jpg,{person},{spectrum},frontal,{VALID}" for n, (person, spectrum) in enumerate(shots)]

    def tested():
        return Counter(row["person"] for row in rows(dataset) if row["split"] == "test" and row["crop"] == "wide")

    run_ingest(plain_folder(tmp_path / "in", *lines[:-1]), dataset, split="paper")
    assert tested() == {"a": 3}
    run_ingest(plain_folder(tmp_path / "in", *lines), dataset)
    assert tested() == {"a": 3, "b": 3}
    assert not run_ingest(tmp_path / "in", dataset)[0].changed
    assert run_ingest(tmp_path / "in", dataset, split="people")[0].changed
    assert len({(row["person"], row["split"]) for row in rows(dataset)}) == 2


def usable_people(dataset, purpose=""):
    sources = Dataset(dataset).head().sources()
    allowed = usable(Dataset(dataset), Dataset(dataset).snapshot(1).samples(), purpose)
    return {sources[id_].person for id_ in allowed["source_id"].to_pylist()}


@pytest.mark.parametrize("row", ["1.jpg,a,ir,up,form 1,research,2999-12-31,withdrawn", ",a,,,,,,withdrawn"])
def test_a_withdrawal_is_recorded_outlasts_the_old_sheet_and_is_erased_by_retention(tmp_path, dataset, row):
    lines = f"1.jpg,a,ir,up,{VALID},yes", "2.jpg,b,ir,up,form 2,research,2999-12-31,yes"
    folder = plain_folder(tmp_path / "in", *lines, header=f"{HEADER},consent")
    run_ingest(folder, dataset)
    (folder / "shots.csv").write_text("\n".join([f"{HEADER},consent", row, lines[1]]))
    run_ingest(folder, dataset)
    assert usable_people(dataset) == {"b"}
    _, refused = run_ingest(plain_folder(folder, *lines, "3.jpg,a,ir,down,,,,", header=f"{HEADER},consent"), dataset)
    assert (refused, usable_people(dataset)) == ({"a": "consent form 1 was withdrawn"}, {"b"})
    assert run_ingest(folder, dataset)[1] == {}  # it fails one run only
    with pytest.raises(ChecksFailedError, match="withdrawn"):
        approve(Dataset(dataset).head(), "kim")
    enforce_retention(Dataset(dataset), "kim")
    assert {row["person"] for row in rows(dataset)} == {"b"}


@pytest.mark.parametrize(
    ("scope", "covers"),
    [
        ("Research; training", True),
        ("evaluation and TRAINING.", True),
        ("evaluation only, no training", False),
        ("not for marketing, research or teaching, training", False),
        ("training of staff", False),
    ],
)
def test_a_purpose_is_matched_exactly(scope, covers):
    assert (scope_fault(scope, "training") == "") == covers


def test_a_scope_that_rules_out_training_is_not_trained_on_and_a_required_one_is_remembered(tmp_path, dataset):
    lines = '1.jpg,a,ir,up,form 1,"evaluation only, no training",2999-12-31', "2.jpg,b,ir,up,form 2,training,2999-12-31"
    run_ingest(folder := plain_folder(tmp_path / "in", *lines), dataset)
    assert (usable_people(dataset), usable_people(dataset, "training")) == ({"a", "b"}, {"b"})
    run_ingest(folder, dataset, required_scope="training")
    _, refused = run_ingest(plain_folder(folder, *lines, f"3.jpg,c,ir,up,{VALID}"), dataset)
    assert (list(refused), usable_people(dataset)) == (["c"], {"b"})
