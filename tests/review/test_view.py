"""What the page is given: order, layout, and how little is read for it."""

import io

import numpy as np
import pytest
from PIL import Image

from benchmarks.generated import generate
from facemill import augment
from facemill.demo import render_interview
from facemill.review.effects import merge_sentences
from facemill.review.frames import source_frame
from facemill.review.plots import count_measures, plots
from facemill.review.summary import SECTIONS, section
from facemill.review.view import SnapshotView
from facemill.storage.dataset import Dataset
from facemill.storage.funnel import Drop, Funnel
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.decisions import decide
from tests.review.support import amend_sources, people
from tests.steward.support import correct, erase_now
from tests.support import commit_staged, facemill, stage_source


@pytest.fixture
def generated(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.generated.SAMPLES_PER_SHARD", 200)
    return generate(tmp_path / "generated", 1000, per_source=50)


def test_people_and_their_tracklets_come_most_doubtful_first(generated):
    view, doubts = SnapshotView(generated.snapshot()), {}
    for row in generated.snapshot().samples().to_pylist():
        doubts.setdefault(row["identity_id"], []).append(row["doubt"])
    listed = people(view)
    assert {p["identity_id"]: (p["doubt"], p["samples"]) for p in listed} == {
        id_: (max(values), len(values)) for id_, values in doubts.items()
    }
    assert [p["faces"][0]["doubt"] for p in listed] == sorted(map(max, doubts.values()), reverse=True)
    assert len({face["tracklet_id"] for face in listed[0]["faces"][:5]}) == 5
    sections = view.person(listed[0]["identity_id"])["sections"]
    assert [s["doubt"] for s in sections] == sorted((s["doubt"] for s in sections), reverse=True)
    assert sum(len(group) for s in sections for group in s["groups"]) == 25


def test_plots_count_every_original_once(dataset):
    drawn = SECTIONS["plots"](SnapshotView(dataset.snapshot()))["plots"]
    totals = [sum(count for _, count in drawn[name].bars) for name in ("size", "brightness", "people")]
    assert [np.sum(drawn["pose"]), *totals] == [72, 72, 72, 15]
    assert [label for label, count in drawn["size"].bars if count] == ["91 to 108 px"]
    assert plots([count_measures(dataset.snapshot().samples())], np.array([1, 2]))["median"] == "1.5"


def test_the_funnel_has_no_second_count_of_people(dataset):
    funnel = Funnel(
        counts={"tracklets": 3, "identities": 2}, drops=[Drop(unit="tracklets", reason="", setting="", count=1)]
    )
    commit_staged(dataset, [stage_source(dataset, "f" * 16, funnel=funnel)])
    card = section(SnapshotView(dataset.snapshot()), "origins")
    assert "1 tracklet<" in card and "identities" not in card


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
    assert {person["source_id"] for person in people(view, new=True)} == {"f" * 16}
    assert "2 new, 0 changed, 0 gone" in section(view, "changes")


def test_changes_say_how_and_outlast_variants_and_an_erasure(dataset):
    ids = [f"{number:016x}" for number in range(6)]
    approve(dataset.snapshot(), "ana")
    augment(dataset.location, low_res=32, workers=1, config=False)
    assert people(SnapshotView(dataset.snapshot()), new=True) == []
    erase_now(dataset, sources=[ids[0]])
    correct(dataset, "reject_sample", f"{ids[1]}-t0-00000000-aligned")
    correct(dataset, "merge", f"{ids[2]}-p0", f"{ids[2]}-p1")
    amend_sources(dataset, [ids[3]], licence="CC0 1.0")
    view = SnapshotView(dataset.snapshot())
    changed = {person["identity_id"]: person["change"] for person in people(view, new=True)}
    assert changed == {f"{ids[1]}-p0": "1 sample fewer", f"{ids[2]}-p0": "3 samples more"}
    changed = {source["source_id"]: source["change"] for source in view.listed_sources(0, 9, only="changed")["items"]}
    assert changed == {ids[1]: "1 sample fewer", ids[2]: "other labels", ids[3]: "other licence or consent"}
    assert "0 new, 2 changed, 3 gone" in section(view, "changes")


@pytest.mark.parametrize("first", [0, 1])
def test_a_merged_person_has_the_name_that_was_promised(dataset, first):
    labels = [f"c{number:015x}-p" for number in (first, 1 - first)]
    (promise,) = merge_sentences(SnapshotView(dataset.snapshot()), labels)
    correct(dataset, "merge", *labels)
    (merged,) = people(SnapshotView(dataset.snapshot()), text=labels[1])
    assert merged["source"]["name"] == f"Zelda Quux {first}" and f"Zelda Quux {first} (" in promise["text"]


def test_a_snapshot_with_no_samples_still_opens(tmp_path):
    dataset = Dataset(tmp_path / "data")
    commit_staged(dataset, [stage_source(dataset, "a" * 16)])
    decide(dataset.snapshot(), "reject_source", ["a" * 16], "ana")
    apply_decisions(dataset, "ana")
    view = SnapshotView(dataset.snapshot())
    assert people(view, text="a") == people(view) == []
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
