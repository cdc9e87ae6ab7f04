"""The commands that show tracklets as video: tracks and preview."""

from typing import Any

import typer

from facemill.api import tracks as jobs
from facemill.commands.binding import command
from facemill.common.plurals import counted
from facemill.terminal import say, show_drops, warn

app = typer.Typer()


@command(app, jobs.tracks)
def tracks(**options: Any) -> None:
    written = jobs.tracks(**options)
    for note in written.notes:
        warn(note)
    say(f"Wrote {counted(written.tracklets, 'tracklets')} to {options['out']}.", "bold")


@command(app, jobs.preview)
def preview(**options: Any) -> None:
    done = jobs.preview(**options, progress=True)
    show_drops(done.funnel)
    for note in done.notes:
        warn(note)
    kept = f"{counted(done.tracklets, 'tracklets')} and {counted(done.samples, 'samples')}"
    say(f"Wrote {options['out']}. Video {done.source_id} has {kept}.", "bold")
