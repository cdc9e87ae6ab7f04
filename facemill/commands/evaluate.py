"""`facemill evaluate`."""

from typing import TYPE_CHECKING, Any

import typer

from facemill.api import models
from facemill.commands.binding import JsonOption, command
from facemill.terminal import say, show_table, warn

if TYPE_CHECKING:
    from facemill.training.evaluation.evaluate import Result

app = typer.Typer()


@command(app, models.evaluate)
def evaluate(json: JsonOption = False, **options: Any) -> None:
    from pydantic_core import to_json

    result = models.evaluate(**options, progress=True)
    if json:
        typer.echo(to_json(result.as_json(), indent=2))
    else:
        _show(result)
    for note in result.notes:
        warn(note)


def _show(result: "Result") -> None:
    from facemill.training.evaluation.metrics import Verification

    for line in result.selection.lines() if result.selection else ():
        say(line)
    figures, condition = result.figures, result.condition
    if isinstance(figures, Verification):
        test = f"{figures.pairs:,} pairs in {figures.folds} folds"
        rows = [
            ("accuracy", f"{figures.accuracy:.2%} (standard deviation over folds {figures.accuracy_std:.2%})"),
            ("same-person cosine", f"{figures.threshold:.3f}"),
        ]
    else:
        test = f"{figures.probes:,} probes against {figures.gallery:,} faces of {figures.gallery_people:,} people"
        rows = [(f"rank-{rank}", f"{rate:.2%}") for rank, rate in figures.ranks.items()]
        if figures.probes_left_out:
            rows.append(("left out", f"{figures.probes_left_out:,} probes with no other picture in the gallery"))
    rows += [("AUC", f"{figures.auc:.4f}"), ("EER", f"{figures.eer:.2%}")]
    rows += [(f"verified at FAR {100 * far:g}%", f"{rate:.2%}") for far, rate in figures.rates.items()]
    ways = {
        "darkened": condition.dark,
        f"at {condition.resolution_px} px": condition.resolution_px,
        "mirrored": result.mirror,
    }
    say(", ".join([f"{result.model} on {test}", *(way for way, used in ways.items() if used)]), "bold")
    show_table(("", ""), rows)
    if result.overlap == []:
        say("No one in the test is in the training data under the same name, or by the same file.")
