"""The export command."""

from typing import Any

import typer

from facemill.api import exporting
from facemill.commands.binding import command
from facemill.common.plurals import counted
from facemill.terminal import say, show_table, warn

app = typer.Typer()


@command(app, exporting.export)
def export(**options: Any) -> None:
    from facemill.storage.dataset import Dataset

    options["snapshot"] = options["snapshot"] or Dataset(options["dataset"]).snapshot().number
    done = exporting.export(**options, progress=True)
    unit = "clips" if options["format"] == "clips" else "samples"
    for line in done.selection.lines(unit):
        say(line)
    show_table(("split", unit, "people"), ((name, count, done.people[name]) for name, count in done.samples.items()))
    show_table(("list", "pairs", "from"), ((f"pairs/{p.stem}.txt", p.pairs, p.split) for p in done.pair_lists))
    for video in done.missing:
        warn(
            f"No clips of {video.origin or video.source_id} ({counted(video.tracklets, 'tracklets')}): {video.reason}."
        )
    for note in done.notes:
        warn(note)
    samples = counted(sum(done.samples.values()), unit)
    say(f"Exported {samples} of snapshot {options['snapshot']} to {options['out']} as {options['format']}.", "bold")
    if done.missing:
        warn(f"{counted(len(done.missing), 'videos')} could not be read. --videos names a folder to look in.")
        raise typer.Exit(1)
