"""`facemill train`: one command for each recipe and each study."""

import shlex
from functools import partial
from typing import Any

import typer

from facemill.api import models
from facemill.commands.binding import command
from facemill.terminal import say, show_table, warn

app = typer.Typer()
recipes = typer.Typer(
    help="Train a face model on a snapshot, by one of the recipes.",
    no_args_is_help=True,
    subcommand_metavar="RECIPE --dataset DIR --out RUN",
)
app.add_typer(recipes, name="train", short_help=recipes.info.help)


def train(recipe: str, **options: Any) -> None:
    from facemill.training.runs import metric_rows
    from facemill.training.studies.tables import read_tables

    if not (record := models.train(recipe, **options, progress=True)):
        return
    out = options["out"]
    if recipe in models.STUDIES:
        table = read_tables(out)[0]
        say(table.title, "bold")
        show_table(table.header, table.rows)
        say(table.caption)
    else:
        show_table(("", ""), metric_rows(record))
    if found := record.improvement:
        show_table(found.header, found.rows)
    for note in record.notes:
        warn(note)
    if recipe in models.RECIPES:
        say(f"To measure it on held-out people: facemill evaluate {shlex.quote(out)}")
    closing = f"The {recipe} run on snapshot {record.snapshot} is in {out}. Start with its report.md."
    say(f"{closing} {found.verdict}" if found else closing, "bold red" if found and found.worse else "bold")


for name, summary in (models.RECIPES | models.STUDIES).items():
    command(recipes, models.train, name, summary)(partial(train, name))
