"""`format-1/` holds generated patterns, as facemill 0.1.0 wrote them. Never change it: every version must open it."""

import hashlib
import shutil
from datetime import date
from pathlib import Path

import pytest

import facemill
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.erase import receipts
from facemill.storage.verify import verify
from tests.support import commit_staged, contents, stage_source


@pytest.fixture
def dataset(tmp_path):
    return Dataset(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "dataset"))


def test_it_opens_whole(dataset):
    head, samples = dataset.head(), contents(dataset)
    assert verify(head, 1) == verify(dataset.snapshot(2), 1) == []
    digest = hashlib.sha256(b"".join(key.encode() + samples[key][1] for key in sorted(samples)))
    assert digest.hexdigest() == "7fa6ff011174f6c44b47c5eae465fe222a92cb1d1e8c83c706044e0248dabce6"
    assert {row["identity_id"] for row, _ in samples.values()} == {"a" * 16 + "-p0", "b" * 16 + "-p0"}
    video, capture, erased = (head.sources()[letter * 16] for letter in "abc")
    assert (video.title, video.pinned, capture.consent_expires) == ("Pattern A", True, date(2999, 1, 1))
    assert erased.outcome == "erased"
    assert len(approvals(dataset)) == len(receipts(dataset)) == 1


def test_it_can_be_added_to_and_still_refuses_what_was_erased(dataset):
    staged = [stage_source(dataset, "d" * 16), stage_source(dataset, "c" * 16, recipe="new")]
    head = commit_staged(dataset, staged)
    assert (head.manifest.samples, verify(head, 1)) == (18, [])


def test_its_tracks_are_the_span_of_their_samples_and_say_so(dataset):
    tracks, rows = facemill.open(dataset.location).tracks().to_pylist(), [row for row, _ in contents(dataset).values()]
    assert [track["source_id"] for track in tracks] == ["a" * 16] * 2  # the capture has none
    for track in tracks:
        times = sorted({row["time_s"] for row in rows if row["tracklet_id"] == track["tracklet_id"]})
        assert (track["tracked"], track["times_s"]) == (False, times)
        assert (track["start_s"], track["end_s"]) == (times[0], times[-1])
