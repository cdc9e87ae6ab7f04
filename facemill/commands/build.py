"""The main job, and its demonstration."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from facemill.api import adding
from facemill.api.options import WorkersOption
from facemill.commands.binding import command
from facemill.commands.running import command_runner
from facemill.common.errors import UsageError
from facemill.terminal import close_with, say

app = typer.Typer()


@command(app, adding.build)
def build(**options: Any) -> None:
    close_with(adding.build(**options, progress=True, runner=command_runner))


@command(app)
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the dataset goes.")] = Path("facemill-demo"),
    workers: WorkersOption = None,
) -> None:
    """Render a synthetic interview, build it, and write a contact sheet. Needs no input."""
    from facemill.demo import render_interview
    from facemill.storage.dataset import Dataset

    dataset, video = Dataset(folder), folder.expanduser() / "interview.mp4"
    say("Rendering a synthetic interview from two public-domain portraits (NASA, US Navy).")
    with TemporaryDirectory() as scratch:
        render_interview(Path(scratch, video.name))
        rendered = Path(scratch, video.name).read_bytes()
    if not dataset.store.create(video.name, rendered) and video.read_bytes() != rendered:
        raise UsageError(f"{video} exists and is not this demo's. Name another folder.")
    close_with(adding.build(video, folder, licence="public domain", workers=workers, config=False, progress=True))
    say(f"Next: facemill review {shlex.quote(str(folder))}")
