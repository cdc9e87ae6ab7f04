"""The commands that import photos and make variants."""

from typing import Any

import typer

from facemill.api import adding
from facemill.commands.binding import command
from facemill.commands.running import command_runner
from facemill.terminal import close_with

app = typer.Typer()


@command(app, adding.import_photos, "import")
def import_photos(**options: Any) -> None:
    close_with(adding.import_photos(**options, progress=True, runner=command_runner))


@command(app, adding.augment)
def augment(**options: Any) -> None:
    close_with(adding.augment(**options, progress=True, runner=command_runner))
