"""The `facemill` command."""

import sys

import typer

from facemill.commands import build, capture, crawl, evaluate, export, inspect, photos, review, serve, steward, train
from facemill.startup import start_lean
from storage.errors import FacemillError, UsageError

app = typer.Typer(
    help="Turn videos, captures and photo folders into face datasets that can be audited and erased from.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for module in (build, crawl, photos, capture, inspect, review, steward, export, train, evaluate, serve):
    app.add_typer(module.app)
    for command in module.app.registered_commands:  # listed in full, where the default cuts them short
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]


def main() -> None:
    start_lean()
    try:
        app()
    except (FacemillError, OSError) as error:
        from facemill.terminal import warn

        if isinstance(error, OSError) and error.strerror:
            warn(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}", "red")
        else:
            warn(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
