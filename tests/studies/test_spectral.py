import csv
import json
import re

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.pipelines.photos.regions import REGIONS
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from facemill.training.studies import intervals, spectral
from facemill.training.studies.activations import region_means
from facemill.training.studies.grid import Grid, places
from facemill.training.studies.tables import read_tables
from facemill.training.study_settings import SpectralSettings
from tests.studies.support import TINY, face_points, make_captures, write_timm_weights
from tests.support import facemill, make_dataset

pytestmark = pytest.mark.xdist_group("spectral")
ODD_NAME = "$x^ | *y*/.."


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    return make_captures(tmp_path_factory.mktemp("captures"), spectra=("infrared", ODD_NAME))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_timm_weights(tmp_path_factory.mktemp("weights"))


def run(captures, weights, out, **own):
    own = {"backbones": TINY, "optimizers": "adam", "tuned_epochs": 3, "frozen_adam_epochs": 3} | own
    given = {f"study.spectral.{key}": value for key, value in own.items()}
    settings = load_settings(None, given | {"study.weights": str(weights), "train.preset": "small"})
    return spectral.run_spectral_study(captures, out, settings.study, settings.train, Progress())


def test_the_default_grid_is_the_papers(tmp_path):
    snapshot = Dataset(make_captures(tmp_path, 2, ("full", "infrared", "visible"))).snapshot()
    grid = Grid(snapshot, settings := SpectralSettings())
    main = [cell for cell in grid.cells() if grid.is_main(cell)]
    assert (grid.spectra, len(main), len(grid.cells())) == (["visible", "infrared", "full"], 36, 108)
    schedules = {(cell.mode, cell.optimizer): cell.schedule(settings) for cell in main}
    assert [(s.epochs, s.batch_size) for s in schedules.values()] == [
        *[(10, 16), (100, 16), (100, 16)],
        *[(10, 128), (10, 16), (10, 16)],
    ]
    rows = grid.rows("full", "wide")
    assert set(rows.take(places(rows, "test"))["pose"].to_pylist()) == {"frontal"}
    assert rows.take(places(rows, "train", "frontal"))["pose"].to_pylist() in (["frontal"], ["frontal"] * 2)


def test_a_grid_that_is_interrupted_finishes_and_finds_the_planted_effect(captures, weights, tmp_path, monkeypatch):
    fitted, passes, fit, maps = [], [], spectral.fit, spectral.feature_maps

    def interrupted(task, schedule, folder, *rest):
        fitted.append(folder.name)
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit(task, schedule, folder, *rest)

    monkeypatch.setattr(spectral, "fit", interrupted)
    monkeypatch.setattr(
        spectral, "feature_maps", lambda *a, averaged: passes.append(averaged) or maps(*a, averaged=averaged)
    )
    with pytest.raises(KeyboardInterrupt):
        run(captures, weights, tmp_path, faces=1)
    record = run(captures, weights, tmp_path, faces=1)
    assert len(set(fitted)) == record.metrics["cells"] == 12 and len(fitted) == 13
    assert sum(passes) == 4  # once for each spectrum and crop
    assert record.metrics["mean_accuracy_infrared"] > 0.75 > 0.55 > record.metrics[f"mean_accuracy_{ODD_NAME}"]

    tables = {table.title: table for table in read_tables(tmp_path)}
    assert {f"Accuracy by {axis}" for axis in ("spectrum", "crop", "poses", "lighting")} < set(tables)
    assert tables["Models with frozen weights"].rows[0][2:4] == ["100.0 (61.0 to 100.0)", "1.000"]
    regions = {row[0]: float(row[1].split()[0]) for row in tables[f"Activation in {TINY}"].rows}
    assert len(regions) == 11 and max(regions, key=regions.get).startswith("nose")
    report = (tmp_path / "report.md").read_text()
    assert r"$x^ \| \*y\*/.." in report
    assert sorted(re.findall(r"\]\((.*)\)", report)) == sorted(path.name for path in tmp_path.glob("*.png"))
    with (tmp_path / "cells.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 12
    assert not list(tmp_path.rglob("*.safetensors"))  # neither features nor classifiers of people are left


def test_a_cell_that_diverges_does_not_stop_the_grid(captures, weights, tmp_path):
    part = {"spectra": "infrared", "crops": "wide", "poses": "all", "optimizers": "sgd", "frozen_epochs": 1}
    record = run(captures, weights, tmp_path, tuned_learning_rate=1e30, **part)
    assert "diverged in 1 cells" in record.notes[0] and record.metrics["mean_accuracy_infrared"] > 0.5


def test_the_command_names_the_missing_weights(captures, tmp_path):
    shown = facemill("train", "spectral-study", "--dataset", captures, "--out", tmp_path, expect=2)
    assert "--weights" in shown and "--preset small" in shown


def test_a_dataset_that_cannot_serve_says_why(captures, tmp_path):
    for dataset, own, message in (
        (captures, {"spectra": "thermal"}, "'thermal' has no test shots"),
        (captures, {"crops": "tight"}, "no tight crops; it has square, wide"),
        (make_captures(tmp_path / "one", people=1), {}, "needs two such people"),
        (make_dataset(tmp_path / "videos").location, {}, "only videos"),
    ):
        with pytest.raises(UsageError, match=message):
            Grid(Dataset(dataset).snapshot(), SpectralSettings(**own))


def test_regions_are_normalised_by_area():
    row = {"details": json.dumps({"landmarks68": face_points().ravel().tolist()}), "transform": [1, 0, 0, 0, 1, 0]}
    rows = pa.Table.from_pylist(
        [row | {"width": 112, "height": 112, "details": details} for details in [row["details"]] * 2 + [""]]
    )
    means = region_means(rows, np.stack([np.full((7, 7), 0.5), *[np.tile(np.arange(7) > 3, (7, 1))] * 2]))
    np.testing.assert_allclose(means[0], 0.5)
    assert means[1, REGIONS.index("left_eye")] > 0.7 > 0.01 > means[1, REGIONS.index("right_eye")]
    assert np.isnan(means[2]).all()


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    rng, correct, covered = np.random.default_rng(0), np.arange(80) < 50, []
    for _ in range(60):
        scores = rng.normal(correct)
        auc, mean = intervals.auc(scores, correct), intervals.mean(scores[correct])
        assert auc.value == pytest.approx(roc_auc_score(correct, scores))
        covered.append((auc.low < 0.7602 < auc.high, mean.low < 1 < mean.high))
    assert 0.85 < np.mean(covered) < 1
