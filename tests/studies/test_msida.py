import shutil

import numpy as np
import pytest

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from facemill.storage.schema import with_column
from facemill.training.evaluation.conditions import Condition
from facemill.training.evaluation.evaluate import Evaluation
from facemill.training.studies import msida
from facemill.training.studies.people import fitting_rows, person_folds
from facemill.training.studies.tables import read_tables
from tests.evaluation.support import import_people, write_model, write_people
from tests.support import commit_staged, make_dataset, stage_source


def run(dataset, out, **own):
    own = {"backbone": str(write_model(out.parent / "patterns.onnx")), "layers": "fc,relu", "pairs": 400} | own
    settings = load_settings(None, {f"study.msida.{key}": value for key, value in own.items()})
    return msida.run_msida(dataset, out, settings.study, settings.train, settings.models, Progress())


def test_the_papers_table_by_cross_validation_and_resuming(tmp_path, monkeypatch):
    dataset, fitted, fit = make_dataset(tmp_path / "data", 8, validation_share=0).location, [], msida.fit_msida

    def interrupted(tensors, first, second, same, settings):
        fitted.append(len(np.union1d(first, second)))
        if len(fitted) == 6:
            raise KeyboardInterrupt
        return fit(tensors, first, second, same, settings)

    monkeypatch.setattr(msida, "fit_msida", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(dataset, tmp_path / "run")
    record = run(dataset, tmp_path / "run")
    assert fitted == [48, 36, 36, 36, 36, 48] + [48, 36, 36, 36, 36] * 3  # all pictures, then without each fold's
    table = read_tables(tmp_path / "run")[0]
    assert table.header == ["resolution", "plain cosine", "SILD", "MSIDA"]
    assert [row[0] for row in table.rows] == ["full size", "48 px", "32 px", "16 px"]
    assert len(record.metrics) == 12 and min(record.metrics.values()) > 0.95
    assert "32 x 2: fc, relu" in (tmp_path / "run" / "report.md").read_text()


def test_evaluate_takes_the_saved_projection_and_no_test_person_is_fitted_on(tmp_path):
    pairs = write_people(tmp_path / "test")
    write_people(tmp_path / "train", people=12)
    for letter in "BCDEF":
        shutil.rmtree(tmp_path / "train" / f"Person_{letter}")
    dataset = import_people(tmp_path / "train", tmp_path / "data")
    record = run(dataset, out := tmp_path / "run", test_pairs=str(pairs), resolutions="4")
    assert "3 sources were left out" in record.notes[0] and "18 pictures of 6 people" in read_tables(out)[0].caption
    saved = msida.TypeAdapter(msida.Figures).validate_json((out / "figures-4.json").read_bytes())
    for model, method in ((out, "msida"), (out / "sild-4px.npz", "sild")):
        result = Evaluation([str(model)], Condition(resolution_px=4)).of_pairs(pairs)[0]
        assert result.model.endswith(f"{method}-4px.npz") and result.overlap == []
        assert result.figures.threshold == pytest.approx(saved[method].threshold, abs=1e-4)
        assert result.figures.accuracy == record.metrics[f"{method}_accuracy_4px"]
    assert Evaluation([str(out)]).of_pairs(pairs)[0].model.endswith("msida-full.npz")


def test_videos_of_one_name_share_a_fold_and_few_pictures_keep_their_matches(tmp_path):
    dataset = Dataset(tmp_path)
    staged = [stage_source(dataset, f"{n:016x}", group=f"name{n % 6}") for n in range(18)]
    snapshot = commit_staged(dataset, staged, validation_share=0)
    rows = fitting_rows(snapshot, (), 1000, 0)
    folds = person_folds(snapshot, rows, 5, 0)
    names = [int(source, 16) % 6 for source in rows["source_id"].to_pylist()]
    assert len(set(zip(names, folds, strict=True))) == 6 and set(folds) == {0, 1, 2}
    assert len(set(fitting_rows(snapshot, (), 12, 0)["identity_id"].to_pylist())) == 4


def test_too_few_people_and_a_wrong_layer_are_refused_and_leave_the_folder_usable(tmp_path):
    with pytest.raises(UsageError, match="needs four people or videos"):
        run(make_dataset(tmp_path / "few", 2, validation_share=0).location, tmp_path / "run")
    with pytest.raises(UsageError, match=r"no layer 'rely'.*relu"):
        run(make_dataset(tmp_path / "data", 4, validation_share=0).location, tmp_path / "run", layers="rely")


def test_a_presenter_in_every_video_does_not_tie_the_folds_together(tmp_path):
    snapshot = make_dataset(tmp_path, 6, validation_share=0).snapshot()
    rows = snapshot.samples()
    people = ["presenter" if id_.endswith("p0") else id_ for id_ in rows["identity_id"].to_pylist()]
    folds = person_folds(snapshot, with_column(rows, "identity_id", people), 3, 0)
    assert set(folds) == {0, 1, 2} and len(set(zip(people, folds, strict=True))) == 7
