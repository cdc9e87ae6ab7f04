"""A run's short report, with its plots."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from facemill.common.markdown import markdown_table, markdown_text
from facemill.common.settings import flatten
from facemill.storage.store import LocalStore
from facemill.training.checkpoint import TrainingHistory
from facemill.training.runs import REPORT_FILE, Run, RunRecord, improvement_blocks, metric_rows
from facemill.training.validation import Scores

_BLUE, _ORANGE = "#1f6fb2", "#d9730d"


def write_report(run: Run, record: RunRecord, history: TrainingHistory, scores: Scores) -> None:
    lines = [
        f"# {record.recipe} on snapshot {record.snapshot}",
        f"The snapshot's SHA-256 is `{record.snapshot_sha256}`.",
        *map(markdown_text, [*record.selection_lines(), *record.notes]),
        *improvement_blocks(record),
        markdown_table(["figure", "value"], metric_rows(record)),
    ]
    if history.epochs:
        _curves(history).savefig(run.folder / "curves.png")
        lines.append("![Losses and validation by epoch](curves.png)")
    _cosines(scores).savefig(run.folder / "cosines.png")
    lines += ["![Cosines of pairs](cosines.png)", "## Settings"]
    lines.append(
        markdown_table(["setting", "value"], [(key, str(value)) for key, value in flatten(record.settings).items()])
    )
    LocalStore(run.folder).write(REPORT_FILE, ("\n\n".join(lines) + "\n").encode())


def _curves(history: TrainingHistory) -> Figure:
    names = [name for name in history.epochs[0] if name != "score"]
    columns = min(3, len(names))
    rows = -(-len(names) // columns)
    figure = Figure((3.3 * columns, 2.6 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place, title=name.replace("_", " "), xlabel="epoch")
        axes.plot(range(1, len(history.epochs) + 1), [epoch[name] for epoch in history.epochs], ".-", color=_BLUE)
        axes.axvline(history.best_epoch, color=_ORANGE, linestyle=":", label="kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.axes[0].legend(frameon=False)
    return figure


def _cosines(scores: Scores) -> Figure:
    figure = Figure((6.6, 3), layout="constrained")
    axes = figure.add_subplot(title=f"Pairs of {scores.split} samples", xlabel="cosine", ylabel="pairs")
    edges = np.histogram_bin_edges(scores.cosines, 50, (min(float(scores.cosines.min()), 0.9), 1)).tolist()
    axes.hist(scores.cosines[scores.same], edges, color=_BLUE, alpha=0.7, label="one person")
    axes.hist(scores.cosines[~scores.same], edges, color=_ORANGE, alpha=0.7, label="two people")
    axes.axvline(scores.threshold, color="black", linestyle=":", label="threshold")
    axes.legend(frameon=False)
    return figure
