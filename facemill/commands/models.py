"""`facemill models`."""

from typing import Annotated

import typer

from facemill.api.options import Option, Several, listed
from facemill.commands.binding import JsonOption, command
from facemill.terminal import show_table, warn

app = typer.Typer()


@command(app)
def models(
    names: Annotated[Several, Option("The models to fetch. Default: yunet and sface.", "NAME", positional=True)] = None,
    fetch: Annotated[bool, Option("Download those that are missing.")] = True,
    json: JsonOption = False,
) -> None:
    """Fetch models ahead of time, and show where each is."""
    from pydantic_core import to_json

    from facemill.pipelines.registry import DEFAULT_MODELS, fetch_models

    found = fetch_models((listed(names) or DEFAULT_MODELS) if fetch else ())
    if json:
        typer.echo(to_json(found, indent=2))
    else:
        rows = ((m.name, m.licence, "yes" if m.commercial_use else "no", m.path or "not here") for m in found)
        show_table(("model", "licence", "commercial use", "file"), rows)
    for error in (errors := [model.error for model in found if model.error]):
        warn(error, "red")
    if errors:
        raise typer.Exit(1)
