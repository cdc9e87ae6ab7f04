"""The spectral study's plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from facemill.training.evaluation.bootstrap import Estimate
from facemill.training.evaluation.metrics import roc
from facemill.training.studies.classifier import CellResult

Panels = Mapping[str, Mapping[str, CellResult]]
"""By a panel's title and a curve's label."""
_STYLES = ("-", "--", ":")


def curves_figure(panels: Panels) -> Figure:
    """ROC curves above, and the densities of right predictions' scores below. A label keeps its look throughout."""
    labels = list(dict.fromkeys(label for curves in panels.values() for label in curves))
    legend_rows = -(-len(labels) // 2)
    figure = Figure((max(3.4 * len(panels), 9), 6 + 0.22 * legend_rows), layout="constrained")
    grid = figure.subplots(2, len(panels), squeeze=False, sharey="row")
    handles = {}
    for (title, curves), above, below in zip(panels.items(), *grid, strict=True):
        for label, outcome in curves.items():
            number = labels.index(label)
            colour, style = f"C{number // 3 if len(labels) > 10 else number}", _STYLES[number % 3]
            if not outcome.correct.any():
                continue
            false, true, _ = roc(outcome.best, outcome.correct)
            (handles[label],) = above.plot(np.r_[false, 1], np.r_[true, 1], style, color=colour)
            below.hist(
                outcome.best[outcome.correct],
                20,
                range=(0, 1),
                density=True,
                histtype="step",
                color=colour,
                linestyle=style,
            )
        above.set(title=title, xlabel="share of wrong predictions accepted", xlim=(-0.02, 1), ylim=(0, 1.02))
        below.set(xlabel="score of right predictions", xlim=(0, 1))
    grid[0, 0].set_ylabel("share of right predictions accepted")
    grid[1, 0].set_ylabel("density")
    figure.legend(
        handles.values(),
        handles,
        loc="outside lower center",
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    return figure


def scores_figure(models: Mapping[str, CellResult]) -> Figure:
    figure = Figure((5, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="score when right", ylabel="score when wrong", xlim=(0, 1.05), ylim=(0, 1.05))
    for label, outcome in models.items():
        if outcome.correct.any() and not outcome.correct.all():
            point = float(outcome.best[outcome.correct].mean()), float(outcome.best[~outcome.correct].mean())
            axes.scatter(*point, label=label)
    if axes.collections:
        axes.legend(frameon=False)
    return figure


def regions_figure(regions: Sequence[str], columns: Mapping[tuple[str, str], Sequence[Estimate | None]]) -> Figure:
    """A panel for each spectrum, with a bar for each mode in each region."""
    spectra, modes = (list(dict.fromkeys(part)) for part in zip(*columns, strict=True))
    figure = Figure((1.2 + 2.8 * len(spectra), 4.4), layout="constrained")
    panels: Sequence[Axes] = figure.subplots(1, len(spectra), squeeze=False, sharey=True)[0]
    handles = {}
    for (spectrum, mode), estimates in columns.items():
        axes, height = panels[spectra.index(spectrum)], 0.8 / len(modes)
        value, low, high = np.array([estimate or (None,) * 3 for estimate in estimates], float).T
        at = np.arange(len(regions)) - 0.4 + (modes.index(mode) + 0.5) * height
        errors = np.abs([value - low, high - value])
        handles[mode] = axes.barh(at, value, height, xerr=errors, color=f"C{modes.index(mode)}").patches[0]
        axes.set(title=spectrum, xlabel="mean activation", xlim=(0, 1))
    panels[0].set_yticks(range(len(regions)), regions)
    panels[0].invert_yaxis()
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=2, frameon=False)
    return figure
