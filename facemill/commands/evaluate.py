"""`facemill evaluate`."""

from typing import TYPE_CHECKING, Any, cast

import typer

from facemill.api import models
from facemill.commands.binding import JsonOption, command
from facemill.terminal import say, show_table, warn

if TYPE_CHECKING:
    from facemill.training.evaluation.results import Result

app = typer.Typer()


@command(app, models.evaluate)
def evaluate(json: JsonOption = False, **options: Any) -> None:
    from pydantic_core import to_json

    results = cast("list[Result]", models.evaluate(**options, progress=True))
    if json:
        listed = [result.as_json() for result in results]
        typer.echo(to_json(listed if listed[1:] else listed[0], indent=2))
    else:
        _show(results)
    common = [note for note in results[0].notes if all(note in result.notes for result in results)]
    for note in [*(f"{r.model}: {note}" for r in results for note in r.notes if note not in common), *common]:
        warn(note)


def _show(results: "list[Result]") -> None:
    from facemill.training.evaluation.metrics import Verification

    first, figures, condition = results[0], results[0].figures, results[0].condition
    for line in first.selection.lines() if first.selection else ():
        say(line)
    if isinstance(figures, Verification):
        test = f"{figures.pairs:,} pairs in {figures.folds} folds"
        test += f" (error rates on {figures.all_pairs:,} pairs)" if figures.all_pairs else ""
    else:
        test = f"{figures.probes:,} probes against {figures.gallery:,} faces of {figures.gallery_people:,} people"
    ways = {
        f"darkened by the {condition.low_light} model": condition.low_light,
        f"at {condition.resolution_px} px": condition.resolution_px,
        "mirrored": first.mirror,
    }
    subject = f"{len(results)} models" if results[1:] else first.model
    say(", ".join([f"{subject} on {test}", *(way for way, used in ways.items() if used)]), "bold")
    if results[1:]:
        _compare(results, "accuracy" if isinstance(figures, Verification) else "rank-1")
    else:
        show_table(("", ""), _rows(first))
    if all(result.overlap == [] for result in results):
        say("No one in the test is in the training data under the same name, or by the same file.")


def _rows(result: "Result") -> list[tuple[str, str]]:
    from facemill.training.evaluation.metrics import Verification

    figures = result.figures
    shown = {name: f"{e.value:.2%} (95% interval {e.low:.2%} to {e.high:.2%})" for name, e in result.intervals.items()}
    if isinstance(figures, Verification):
        rows = [("accuracy", shown["accuracy"]), ("standard deviation over folds", f"{figures.accuracy_std:.2%}")]
        rows.append(("same-person cosine", f"{figures.threshold:.3f}"))
    else:
        rows = [(f"rank-{k}", f"{rate:.2%}" if k > 1 else shown["accuracy"]) for k, rate in figures.ranks.items()]
        if figures.probes_left_out:
            rows.append(("left out", f"{figures.probes_left_out:,} probes with no other picture in the gallery"))
    rows += [("AUC", f"{figures.auc:.4f}"), ("EER", shown["eer"])]
    return rows + [(f"verified at FAR {100 * far:g}%", f"{rate:.2%}") for far, rate in figures.rates.items()]


def _compare(results: "list[Result]", accuracy: str) -> None:
    def cells(result: "Result", name: str) -> tuple[str, str]:
        change = result.differences.get(name)
        return result.intervals[name].text(form=".2f"), change.change(fewer_is_better=name == "eer") if change else ""

    rows = [(result.model, *cells(result, "accuracy"), *cells(result, "eer")) for result in results]
    show_table(("model", accuracy, "change", "EER", "change"), rows)
    say(f"In percent, with 95% intervals from resampling the people. Changes are from {results[0].model}.")
