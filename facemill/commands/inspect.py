"""Commands that read a dataset: status, samples, sources and verify."""

from pathlib import Path
from typing import Annotated, Any

import typer

from facemill.api import exporting, reading, steward
from facemill.api.options import DatasetArgument, SnapshotOption
from facemill.commands.binding import JsonOption, command
from facemill.common.plurals import counted
from facemill.terminal import say, show_drops, show_problems, show_table, warn

app = typer.Typer()

OutOption = Annotated[Path, typer.Option("--out", metavar="FILE", help="A .parquet or .csv file to write.")]


@command(app)
def status(dataset: DatasetArgument, snapshot: SnapshotOption = None, json: JsonOption = False) -> None:
    """Show what a dataset holds, and which sources failed."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.status import status

    state = status(Dataset(dataset).snapshot(snapshot))
    if json:
        typer.echo(state.model_dump_json(indent=2).encode())
        return
    say(f"Snapshot {state.snapshot} of {state.dataset} ({state.operation}, {state.created:%Y-%m-%d %H:%M} UTC)", "bold")
    models = [(role, f"{use.name} ({use.licence})" if use.licence else use.name) for role, use in state.models.items()]
    show_table(("", ""), state.facts() + models)
    show_drops(state.funnel)
    show_problems(state.problems)


@command(app, exporting.write_samples)
def samples(**options: Any) -> None:
    report = exporting.write_samples(**options)
    for line in report.lines():
        say(line)
    say(f"Wrote {counted(report.samples, 'samples')} to {options['out']}.")


@command(app)
def sources(dataset: DatasetArgument, out: OutOption, snapshot: SnapshotOption = None) -> None:
    """Write the ledger of sources. It holds names and titles."""
    from facemill.storage.tables import save_table

    ledger = reading.open(dataset, snapshot).sources()
    say(f"Wrote {counted(save_table([ledger], ledger.schema, out), 'sources')} to {out}.")


@command(app, steward.verify)
def verify(**options: Any) -> None:
    report = steward.verify(**options, progress=True)
    for fault in report.faults:
        warn(fault, "red")
    if report.faults:
        say(f"Snapshot {report.snapshot} is damaged. Restore the files named from a backup.", "bold")
        raise typer.Exit(1)
    holds = f"{counted(report.samples, 'samples')} in {counted(report.shards, 'shards')}"
    say(f"Snapshot {report.snapshot} is intact: {holds}.")
