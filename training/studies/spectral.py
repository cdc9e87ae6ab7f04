"""`facemill train spectral-study`: train and test each cell of the grid that is not done yet, then report."""

import shutil
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from safetensors.torch import load_file
from torch import Tensor

from facemill.common.grouping import codes
from facemill.common.progress import Progress
from facemill.storage.selection.settings import SelectionSettings
from facemill.training.checkpoint import CHECKPOINT_FILE, save_tensors
from facemill.training.devices import pick_device
from facemill.training.loader import Images
from facemill.training.runs import Run, RunRecord, open_run
from facemill.training.settings import TrainSettings
from facemill.training.studies.backbones import MapBackbone, load_map_backbone
from facemill.training.studies.classifier import CellResult, Classifier, feature_maps
from facemill.training.studies.grid import Cell, Grid, places
from facemill.training.studies.spectral_report import report
from facemill.training.study_settings import StudySettings
from facemill.training.trainer import DivergedError, fit

RunCell = Callable[[str, Callable[[], None]], None]
"""Does the work of the cell named. A flow makes a task of it."""

_OUTCOME_FILE = "outcome.npz"
_DIVERGED_FILE = "diverged.txt"


def run_spectral_study(
    dataset: str,
    out: str | Path,
    study: StudySettings,
    train: TrainSettings,
    progress: Progress,
    snapshot: int | None = None,
    run_cell: RunCell = lambda _name, work: work(),
    selection: SelectionSettings | None = None,
) -> RunRecord:
    settings = study.with_preset(train.preset).spectral
    recorded = {"seed": train.seed, "spectral": settings.model_dump(mode="json")}
    with open_run("spectral-study", dataset, out, recorded, snapshot, selection, progress) as run:
        if run.record.finished:
            return run.record
        grid = Grid(run.snapshot, settings)
        cells = _Cells(run, grid, train, Path(study.weights) if study.weights else None)
        everything = grid.cells()
        left = [cell for cell in everything if not cells.is_done(cell)]
        if len(left) < len(everything):
            progress.note(f"Resuming with {len(left):,} of {len(everything):,} cells left.")
        progress.start("Loading the backbones", None)
        for name in dict.fromkeys(cell.backbone for cell in reversed(left)):
            cells.backbone(name)  # a missing file is found now, and not hours into the grid
        progress.start(f"Training {len(everything):,} models", len(everything))
        progress.advance(len(everything) - len(left))
        for cell in left:
            run_cell(cell.name, partial(cells.run, cell))
            progress.advance(1)
        progress.start("Writing the report", None)
        shutil.rmtree(run.folder / "features", ignore_errors=True)
        run.finish(*report(run, grid, {cell: cells.outcome(cell) for cell in everything}))
        return run.record


class _Cells:
    def __init__(self, run: Run, grid: Grid, train: TrainSettings, weights: Path | None) -> None:
        self._run, self._grid, self._train, self._weights = run, grid, train, weights
        self.backbone = lru_cache(1)(self._backbone)
        self._images = lru_cache(1)(self._open_images)

    def is_done(self, cell: Cell) -> bool:
        return any((self._folder(cell) / name).exists() for name in (_OUTCOME_FILE, _DIVERGED_FILE))

    def outcome(self, cell: Cell) -> CellResult | None:
        """None if the cell's training diverged."""
        return CellResult.load(path) if (path := self._folder(cell) / _OUTCOME_FILE).exists() else None

    def run(self, cell: Cell) -> None:
        rows, images = self._grid.rows(cell.spectrum, cell.crop), self._images(cell.spectrum, cell.crop)
        frozen, schedule, folder = self._frozen(cell), cell.schedule(self._grid.settings), self._folder(cell)
        backbone = deepcopy(self.backbone(cell.backbone)) if cell.mode == "fine-tuned" else None
        train, validation = places(rows, "train", cell.poses), places(rows, "validation", cell.poses)
        people, gain = codes(rows, "identity_id"), 1 if backbone is None else self._grid.settings.tuned_gain
        if cell.poses == "frontal":  # a person's only other frontal shot must not be lost to validation
            needed = ~np.isin(people[validation], people[train])
            train, validation = np.r_[train, validation[needed]], validation[~needed]
        task = Classifier(frozen["features"], people, train, validation, schedule.batch_size, backbone, images, gain)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            fit(task, schedule, folder, self._train, Progress())
        except DivergedError as error:
            (folder / _DIVERGED_FILE).write_text(str(error))  # the paper's own ResNet-50 did, under Adam
        else:
            test = places(rows, "test")
            maps = frozen["test_maps"] if backbone is None else feature_maps(backbone, images, test, averaged=False)
            task.outcome(maps, test).save(folder / _OUTCOME_FILE)
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)

    def _frozen(self, cell: Cell) -> dict[str, Tensor]:
        """What the published backbone gives for a spectrum and a crop. It is computed once, even across a kill."""
        shared = replace(cell, poses="all", mode="frozen", optimizer="adam")
        path = self._run.folder / "features" / f"{shared.name}.safetensors"
        if not path.exists():
            rows, images = self._grid.rows(cell.spectrum, cell.crop), self._images(cell.spectrum, cell.crop)
            backbone, test = self.backbone(cell.backbone), places(rows, "test")
            rest = np.setdiff1d(np.arange(rows.num_rows), test)
            maps = feature_maps(backbone, images, test, averaged=False)
            features = maps.new_zeros(rows.num_rows, maps.shape[1])
            features[rest] = feature_maps(backbone, images, rest, averaged=True)
            save_tensors(path, {"features": features, "test_maps": maps}, {})
        return load_file(path)

    def _backbone(self, name: str) -> MapBackbone:
        backbone = load_map_backbone(name, self._weights, self._grid.settings.size_px, head=False)
        return backbone.to(pick_device(self._train.device))

    def _open_images(self, spectrum: str, crop: str) -> Images:
        rows = self._grid.rows(spectrum, crop)
        return Images(self._run.snapshot, rows, self._grid.settings.size_px, self._train.cache_mb)

    def _folder(self, cell: Cell) -> Path:
        return self._run.folder / "cells" / cell.name
