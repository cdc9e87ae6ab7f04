"""The spectral study's report: the paper's tables and figures, for the cells that were run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import matplotlib
import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.photos.regions import REGIONS
from facemill.storage.tables import save_table
from facemill.training.evaluation.bootstrap import Estimate
from facemill.training.loader import Images
from facemill.training.runs import Run
from facemill.training.studies import intervals, plots
from facemill.training.studies.activations import overlay_figure, region_means
from facemill.training.studies.classifier import CellResult
from facemill.training.studies.grid import Cell, Grid
from facemill.training.studies.tables import Table, write_report

_BEST = 5
_FACE_PX = 160
_FIGURES: dict[str, Callable[[CellResult], Estimate | None]] = {
    "accuracy": lambda o: intervals.accuracy(o.correct),
    "AUC": lambda o: intervals.auc(o.best, o.correct),
    "average score": lambda o: intervals.mean(o.best),
    "true score": lambda o: intervals.mean(o.best[o.correct]),
    "false score": lambda o: intervals.mean(o.best[~o.correct]),
    "second highest score": lambda o: intervals.mean(o.second),
}


def report(run: Run, grid: Grid, outcomes: Mapping[Cell, CellResult | None]) -> tuple[dict[str, float], list[str]]:
    """Write the report, and return the run's metrics and notes."""
    work = _Report(run, grid, {cell: outcome for cell, outcome in outcomes.items() if outcome})
    if diverged := [cell.name for cell, outcome in outcomes.items() if not outcome]:
        work.notes.append(f"Training diverged in {len(diverged):,} cells, which are left out: {', '.join(diverged)}.")
    if not work.main:
        raise FacemillError("Training diverged in every cell. Start a new run with lower learning rates.")
    with matplotlib.rc_context({"text.parse_math": False}):  # a spectrum's name is not a formula
        tables = [*work.comparison("spectrum"), *work.spectra(), *work.best()]
        tables += [*work.comparison("crop"), *work.comparison("poses"), *work.light(), *work.activations()]
    work.save_cells()
    write_report(run, "Spectral study", work.notes, tables)
    metrics = {"cells": float(len(outcomes)), "test_people": grid.people}
    for spectrum in grid.spectra:
        if shares := [outcome.correct.mean() for cell, outcome in work.main.items() if cell.spectrum == spectrum]:
            metrics[f"mean_accuracy_{spectrum}"] = float(np.mean(shares))
    return metrics, work.notes


class _Report:
    def __init__(self, run: Run, grid: Grid, outcomes: dict[Cell, CellResult]) -> None:
        self.run, self.grid, self.outcomes = run, grid, outcomes
        self.main = {cell: outcome for cell, outcome in outcomes.items() if grid.is_main(cell)}
        self.figures = {cell: {name: of(o) for name, of in _FIGURES.items()} for cell, o in outcomes.items()}
        self.notes: list[str] = []

    def spectra(self) -> Iterator[Table]:
        """The paper's tables 2 and 3."""
        grid, settings = self.grid, self.grid.settings
        columns = list(product(grid.spectra, ("accuracy", "AUC")))
        for mode in settings.modes:
            rows = [
                [backbone, optimizer]
                + [
                    self._text(Cell(backbone, grid.crops[0], s, grid.poses[0], mode, optimizer), of)
                    for s, of in columns
                ]
                for backbone, optimizer in product(settings.backbones, settings.optimizers)
            ]
            caption = (
                f"On {grid.crops[0]} crops and {grid.poses[0]} poses. AUC is that of a prediction's score as a sign "
                "that it is right; it is 1 where none is wrong."
            )
            header = ["backbone", "optimizer", *map(" ".join, columns)]
            yield Table(title=f"Models with {mode} weights", header=header, rows=rows, caption=caption)

    def comparison(self, axis: str) -> Iterator[Table]:
        """The values of one axis, over the models that were trained with each of them."""
        grid = self.grid
        axes: dict[str, Sequence[Any]] = {"spectrum": grid.spectra, "crop": grid.crops, "poses": grid.poses}
        values = axes[axis]
        if len(values) == 1 and axis != "spectrum":
            return
        models = [cell for cell in self.main if getattr(cell, axis) == values[0]]
        alike = [[replace(cell, **{axis: value}) for value in values] for cell in models]
        alike = [cells for cells in alike if all(cell in self.outcomes for cell in cells)]
        if not alike:
            return
        by_person = np.mean([[self.outcomes[cell].correct for cell in cells] for cells in alike], 0)
        rows = [
            [value, _text(intervals.mean(own)), _text(intervals.mean(own - by_person[0]), 100, "+.1f") if at else ""]
            for at, (value, own) in enumerate(zip(values, by_person, strict=True))
        ]
        if axis == "spectrum":
            panels = {
                v: {_label(cells[at]): self.outcomes[cells[at]] for cells in alike} for at, v in enumerate(values)
            }
        else:  # as in the paper, the ten best of each
            best = [self._ranked([cells[at] for cells in alike])[:10] for at in range(len(values))]
            panels = {v: {_label(c, c.spectrum): self.outcomes[c] for c in best[at]} for at, v in enumerate(values)}
        yield Table(
            title=f"Accuracy by {axis}",
            header=[axis, "mean accuracy", f"points above {values[0]}"],
            rows=rows,
            caption=f"Percent, with 95% intervals: the mean of {len(alike):,} models, each tested on one frontal "
            f"shot of the same {grid.people:,} people.",
            pictures=[self._save(plots.curves_figure(panels), f"curves-{axis}")],
        )

    def best(self) -> Iterator[Table]:
        """The paper's table 4."""
        cells = {f"model {place}": cell for place, cell in enumerate(self._ranked(list(self.main))[:_BEST], 1)}
        yield Table(
            title="Prediction scores of the best models",
            header=["", "model", *_FIGURES],
            rows=[[name, _label(c, c.spectrum), *(self._text(c, of) for of in _FIGURES)] for name, c in cells.items()],
            caption="They are picked on the test shots, so their figures flatter them. cells.csv has every model's.",
            pictures=[self._save(plots.scores_figure({n: self.outcomes[c] for n, c in cells.items()}), "scores")],
        )

    def light(self) -> Iterator[Table]:
        rows = []
        for spectrum in self.grid.spectra:
            lights = np.array(self.grid.test_rows(spectrum)["lighting"].to_pylist())
            if correct := [outcome.correct for cell, outcome in self.main.items() if cell.spectrum == spectrum]:
                for light in sorted(set(lights) - {""}, reverse=True):
                    shares = np.mean(correct, 0)[lights == light]
                    rows.append([spectrum, light, f"{len(shares):,}", _text(intervals.mean(shares))])
        if not rows:
            self.notes.append("No test shot has a lighting label, so sun and shade are not compared.")
            return
        header = ["spectrum", "lighting", "test shots", "mean accuracy"]
        yield Table(title="Accuracy by lighting", header=header, rows=rows, caption="Models learn from every light.")

    def activations(self) -> Iterator[Table]:
        grid, settings = self.grid, self.grid.settings
        tests = {spectrum: grid.test_rows(spectrum) for spectrum in grid.spectra}
        faces = {name: Images(grid.snapshot, rows, _FACE_PX)[range(grid.people)] for name, rows in tests.items()}
        names = [region.replace("_", " ") for region in REGIONS]
        regions_known = False
        for number, backbone in enumerate(settings.backbones, 1):
            maps: dict[tuple[str, str], list[Floats]] = {}
            for cell, outcome in self.main.items():
                if cell.backbone == backbone:
                    maps.setdefault((cell.spectrum, cell.mode), []).append(outcome.maps)
            if not maps:
                continue
            averaged = {key: np.mean(of_models, 0) for key, of_models in maps.items()}
            figure = overlay_figure(backbone, faces, averaged, min(settings.faces, grid.people))
            pictures, rows = [self._save(figure, f"activations-{number}")], []
            columns = {
                key: [intervals.mean(region[~np.isnan(region)]) for region in region_means(tests[key[0]], of_shots).T]
                for key, of_shots in averaged.items()
            }
            if any(map(any, columns.values())):
                regions_known = True
                pictures.append(self._save(plots.regions_figure(names, columns), f"regions-{number}"))
                rows = [[name, *(_text(of[at], 1, ".2f") for of in columns.values())] for at, name in enumerate(names)]
            yield Table(
                title=f"Activation in {backbone}",
                header=["region", *map(", ".join, columns)],
                rows=rows,
                caption="Each shot's map runs from 0 to 1, and is averaged over the optimizers. "
                "A region's sum is divided by its area. Left and right are the person's.",
                pictures=pictures,
            )
        if not regions_known:
            self.notes.append("Regions are left out: they need the 68 points that `facemill capture ingest` stores.")

    def save_cells(self) -> None:
        rows = [
            asdict(cell)
            | {
                f"{name.lower().replace(' ', '_')}{end}": number
                for name, estimate in figures.items()
                for end, number in zip(("", "_low", "_high"), estimate or (None,) * 3, strict=True)
            }
            for cell, figures in self.figures.items()
        ]
        table = pa.Table.from_pylist(rows)
        save_table([table], table.schema, self.run.folder / "cells.csv")

    def _ranked(self, cells: list[Cell]) -> list[Cell]:
        return sorted(cells, key=lambda c: [-(self.figures[c][of] or Estimate(0)).value for of in ("accuracy", "AUC")])

    def _text(self, cell: Cell, name: str) -> str:
        estimate = self.figures.get(cell, {}).get(name)
        return _text(estimate, 1, ".3f") if name == "AUC" else _text(estimate)

    def _save(self, figure: Figure, stem: str) -> str:
        figure.savefig(self.run.folder / f"{stem}.png")
        return f"{stem}.png"


def _label(cell: Cell, *before: str) -> str:
    return ", ".join([*before, cell.backbone.removeprefix("timm/"), cell.mode, cell.optimizer])


def _text(estimate: Estimate | None, scale: float = 100, form: str = ".1f") -> str:
    return estimate.text(scale, form) if estimate else "-"
