"""No reader is given a face whose consent has ended, from whichever snapshot."""

from datetime import date

import pytest

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.storage.dataset import Dataset
from facemill.training.evaluation.evaluate import Evaluation
from facemill.training.loader import ConsentWatch, Images, select
from facemill.training.runs import open_run
from facemill.training.studies.grid import _stills
from facemill.training.studies.people import fitting_rows
from facemill.training.torch_dataset import FaceDataset
from facemill.training.train import make_recipe, train
from tests.export.support import stage_subject
from tests.review.support import amend_sources
from tests.support import commit_staged
from tests.training.support import tiny, two_spectra

FIRST = f"{0:016x}"
ENDINGS = [{"consent_expires": date(2020, 1, 1)}, {"consent_withdrawn": True}]


@pytest.fixture
def dataset(tmp_path):
    return two_spectra(tmp_path / "faces")


@pytest.mark.parametrize("change", [*ENDINGS, {"consent_scope": "evaluation only, no training"}])
def test_training_leaves_a_face_out_of_an_older_snapshot_too(dataset, change):
    older = dataset.snapshot()
    assert FIRST in select(older)["source_id"].to_pylist()
    amend_sources(dataset, [FIRST], **change)
    for rows in (make_recipe("contrastive", older, tiny()).samples, fitting_rows(older, (), 1000, 0)):
        assert len(rows) > 20 and FIRST not in rows["source_id"].to_pylist()
    assert FaceDataset(older, older.samples(), label="source_id").classes == [f"{n:016x}" for n in range(1, 10)]


@pytest.mark.parametrize("change", ENDINGS)
def test_evaluation_leaves_a_face_out(dataset, teacher, change):
    older, test = dataset.snapshot(), Evaluation([teacher])
    amend_sources(dataset, [FIRST], **change)
    amend_sources(dataset, [f"{1:016x}"], consent_scope="evaluation only, no training")
    assert test.of_samples(older, "spectrum=visible", "spectrum=infrared", ["train"])[0].figures.gallery_people == 5
    assert test.of_held_out(older, ["train"])[0].figures.pairs == 4 * 5 * 6  # four for each picture of five people


def test_the_spectral_study_leaves_a_face_out(tmp_path):
    dataset = Dataset(tmp_path)
    commit_staged(dataset, [stage_subject(dataset, n, consent_withdrawn=n == 0) for n in range(2)])
    assert set(_stills(dataset.snapshot())["source_id"].to_pylist()) == {f"c{1:015x}"}


def test_a_run_is_not_resumed_on_faces_whose_consent_ended_meanwhile(dataset, tmp_path):
    with open_run("diu", dataset.location, tmp_path / "run", {}):
        (tmp_path / "run/checkpoint.safetensors").touch()
    amend_sources(dataset, [FIRST], consent_withdrawn=True)
    with (
        pytest.raises(FacemillError, match="cannot be resumed"),
        open_run("diu", dataset.location, tmp_path / "run", {}),
    ):
        pass
    for _ in range(2):
        with open_run("diu", dataset.location, tmp_path / "new", {}) as run:
            (tmp_path / "new/checkpoint.safetensors").touch()
            assert run.record.without_consent == [FIRST] and "consent" in run.notes[0]


def test_a_reader_stops_when_consent_ends_under_it(dataset, monkeypatch):
    snapshot = dataset.snapshot()
    images, faces = Images(snapshot, select(snapshot), 16), FaceDataset(snapshot, snapshot.samples())
    monkeypatch.setattr(ConsentWatch, "interval_s", 0)
    assert images[[0]].any() and faces[0][0].any()
    amend_sources(dataset, [FIRST], consent_withdrawn=True)
    for read in (lambda: images[[0]], lambda: faces[0]):
        with pytest.raises(FacemillError, match="has ended"):
            read()


def test_a_dataset_with_no_consent_left_says_so(dataset, tmp_path):
    amend_sources(dataset, dataset.snapshot().sources(), consent_withdrawn=True)
    with pytest.raises(UsageError, match="Consent rules out 60"):
        train("contrastive", dataset.location, tmp_path / "run", tiny(), None, Progress())
