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
    for line in done.selection.lines():
        say(line)
    show_table(
        ("split", "samples", "people"), ((name, count, done.people[name]) for name, count in done.samples.items())
    )
    show_table(("list", "pairs", "from"), ((f"pairs/{p.stem}.txt", p.pairs, p.split) for p in done.pair_lists))
    for note in done.notes:
        warn(note)
    samples = counted(sum(done.samples.values()), "samples")
    say(f"Exported {samples} of snapshot {options['snapshot']} to {options['out']} as {options['format']}.", "bold")
