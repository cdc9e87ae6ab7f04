"""Commands that read a dataset: status, samples, sources and verify."""

from pathlib import Path
from typing import Annotated

import typer

from facemill.common.plurals import counted
from facemill.options import DatasetArgument, JsonOption, SnapshotOption

app = typer.Typer()

OutOption = Annotated[Path, typer.Option("--out", metavar="FILE", help="A .parquet or .csv file to write.")]


@app.command()
def status(dataset: DatasetArgument, snapshot: SnapshotOption = None, json: JsonOption = False) -> None:
    """Show what a dataset holds, and which sources failed."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.status import status
    from facemill.terminal import say, show_drops, show_problems, show_table

    state = status(Dataset(dataset).snapshot(snapshot))
    if json:
        typer.echo(state.model_dump_json(indent=2).encode())
        return
    say(f"Snapshot {state.snapshot} of {state.dataset} ({state.operation}, {state.created:%Y-%m-%d %H:%M} UTC)", "bold")
    models = [(role, f"{use.name} ({use.licence})" if use.licence else use.name) for role, use in state.models.items()]
    show_table(("", ""), state.facts() + models)
    show_drops(state.funnel)
    show_problems(state.problems)


@app.command()
def samples(dataset: DatasetArgument, out: OutOption, snapshot: SnapshotOption = None) -> None:
    """Write the table of samples."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.schema import LOCATED
    from facemill.storage.tables import save_table
    from facemill.terminal import say

    say(f"Wrote {counted(save_table(Dataset(dataset).snapshot(snapshot).tables(), LOCATED, out), 'samples')} to {out}.")


@app.command()
def sources(dataset: DatasetArgument, out: OutOption, snapshot: SnapshotOption = None) -> None:
    """Write the ledger of sources. It holds names and titles."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.schema import LEDGER
    from facemill.storage.tables import save_table
    from facemill.terminal import say

    columns = [name for name in LEDGER.names if name not in ("fingerprint", "file_stamp")]
    ledger = Dataset(dataset).snapshot(snapshot).ledger(columns)
    say(f"Wrote {counted(save_table([ledger], ledger.schema, out), 'sources')} to {out}.")


@app.command()
def verify(dataset: DatasetArgument, snapshot: SnapshotOption = None) -> None:
    """Check every hash, count and offset, and name what is damaged."""
    from facemill.pipelines.workers import allowed_cores
    from facemill.storage.dataset import Dataset
    from facemill.storage.verify import verify
    from facemill.terminal import Bar, say, warn

    checked = Dataset(dataset).snapshot(snapshot)
    manifest = checked.manifest
    with Bar() as bar:
        faults = verify(checked, allowed_cores(), bar)
    for fault in faults:
        warn(fault, "red")
    if faults:
        say(f"Snapshot {checked.number} is damaged. Restore the files named from a backup.", "bold")
        raise typer.Exit(1)
    holds = f"{counted(manifest.samples, 'samples')} in {counted(len(manifest.shards), 'shards')}"
    say(f"Snapshot {checked.number} is intact: {holds}.")
