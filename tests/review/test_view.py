"""What the page is given: order, layout, and how little is read for it."""

import io

import numpy as np
import pytest
from PIL import Image

from benchmarks.generated import generate
from facemill.demo import render_interview
from facemill.review.frames import source_frame
from facemill.review.summary import SECTIONS, section
from facemill.review.view import SnapshotView
from facemill.storage.dataset import Dataset
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.decisions import decide
from tests.support import commit_staged, facemill, stage_source


@pytest.fixture
def generated(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.generated.SAMPLES_PER_SHARD", 200)
    return generate(tmp_path / "generated", 1000, per_source=50)


def test_people_and_their_tracklets_come_most_doubtful_first(generated):
    view, doubts = SnapshotView(generated.snapshot()), {}
    for row in generated.snapshot().samples().to_pylist():
        doubts.setdefault(row["identity_id"], []).append(row["doubt"])
    people = view.people(0, 200)["items"]
    assert {p["identity_id"]: (p["doubt"], p["samples"]) for p in people} == {
        id_: (max(values), len(values)) for id_, values in doubts.items()
    }
    assert [p["faces"][0]["doubt"] for p in people] == sorted(map(max, doubts.values()), reverse=True)
    assert len({face["tracklet_id"] for face in people[0]["faces"][:5]}) == 5
    sections = view.person(people[0]["identity_id"])["sections"]
    assert [s["doubt"] for s in sections] == sorted((s["doubt"] for s in sections), reverse=True)
    assert sum(len(group) for s in sections for group in s["groups"]) == 25


def test_plots_count_every_original_once(dataset):
    plots = SECTIONS["plots"](SnapshotView(dataset.snapshot()))["plots"]
    totals = [sum(count for _, count in plots[name].bars) for name in ("size", "brightness", "people")]
    assert [np.sum(plots["pose"]), *totals] == [72, 72, 72, 15]
    assert [label for label, count in plots["size"].bars if count] == ["91 to 108 px"]


def test_spectra_stand_side_by_side_and_variants_beside_their_parents(dataset):
    sections = SnapshotView(dataset.snapshot()).person(f"c{0:015x}-p")["sections"]
    assert sorted(s["name"] for s in sections) == ["frontal", "left", "right"]
    assert [[(f["crop"], f["spectrum"], f["variant"]) for f in group] for group in sections[0]["groups"]] == [
        [("aligned", "visible", "original"), ("aligned", "visible", "low-res-16"), ("aligned", "infrared", "original")],
        [("wide", "visible", "original"), ("wide", "infrared", "original")],
    ]


def test_only_what_changed_is_new_and_is_read_again(generated, monkeypatch):
    approve(generated.snapshot(), "ana")
    earlier = SnapshotView(generated.snapshot())
    earlier.index()
    commit_staged(generated, [stage_source(generated, "f" * 16)])
    view, opened, real = SnapshotView(generated.snapshot(), earlier), [], generated.store.open
    monkeypatch.setattr(generated.store, "open", lambda path: opened.append(path) or real(path))
    view.index()
    assert opened == [generated.snapshot().manifest.shards[-1].table.path]
    assert {person["source_id"] for person in view.people(0, 99, new=True)["items"]} == {"f" * 16}
    assert "2 added, 0 removed" in section(view, "changes")


def test_a_snapshot_with_no_samples_still_opens(tmp_path):
    dataset = Dataset(tmp_path / "data")
    commit_staged(dataset, [stage_source(dataset, "a" * 16)])
    decide(dataset.snapshot(), "reject_source", ["a" * 16], "ana")
    apply_decisions(dataset, "ana")
    view = SnapshotView(dataset.snapshot())
    assert view.people(0, 9, text="a") == view.people(0, 9) == {"total": 0, "items": []}
    assert "No source has samples" in "".join(section(view, name) for name in SECTIONS)


def test_a_face_leads_to_its_frame_while_the_video_is_there(tmp_path):
    render_interview(tmp_path / "talk.mp4")
    facemill("build", tmp_path / "talk.mp4", "--dataset", tmp_path / "data", "--workers", 1)
    snapshot = Dataset(tmp_path / "data").snapshot()
    view, row = SnapshotView(snapshot), snapshot.samples().sort_by("time_s").to_pylist()[-1]
    sample = view.sample(row["file"], row["offset"])
    frame = Image.open(io.BytesIO(source_frame(sample))).resize((sample["source"]["width"], sample["source"]["height"]))
    inverse = np.linalg.inv(np.vstack([np.reshape(row["transform"], (2, 3)), [0, 0, 1]]))[:2].ravel()
    cut = frame.transform((112, 112), Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR)
    crop = Image.open(io.BytesIO(view.pictures([(row["file"], row["offset"], row["size"])])[0]))
    assert np.abs(np.asarray(cut, float) - np.asarray(crop)).mean() < 4
    (tmp_path / "talk.mp4").unlink()
    assert not view.sample(row["file"], row["offset"])["has_frame"]
