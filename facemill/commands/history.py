"""The commands that show a dataset's history: log and diff."""

from typing import Annotated

import typer

from facemill.api.options import DatasetArgument
from facemill.commands.binding import JsonOption, command
from facemill.common.errors import UsageError
from facemill.terminal import say, show_table, warn

app = typer.Typer()


@command(app)
def log(
    dataset: DatasetArgument,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="How many of the latest events. 0: all.")] = 50,
    json: JsonOption = False,
) -> None:
    """Show the history: snapshots, decisions, approvals, exports, training runs and erasures."""
    from pydantic_core import to_json

    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.history import history

    events = history(Dataset(dataset), limit)
    if json:
        typer.echo(to_json(events, indent=2))
        return
    rows = ((f"{event.when:%Y-%m-%d %H:%M}", event.kind, event.what, event.who, event.why) for event in events)
    show_table(("UTC", "event", "what", "who", "why"), rows)


@command(app)
def diff(
    dataset: DatasetArgument,
    old: Annotated[int | None, typer.Argument(min=1, help="Default: the last approved, or the one before.")] = None,
    new: Annotated[int | None, typer.Argument(min=1, help="Default: the newest.")] = None,
    json: JsonOption = False,
) -> None:
    """Show what changed between two snapshots."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.approvals import last_approved
    from facemill.storage.steward.diff import diff

    opened = Dataset(dataset)
    after = opened.recorded(new) if new else opened.snapshot()
    approved = last_approved(opened, before=after.number)
    if not (old := old or (approved.snapshot if approved else after.manifest.parent)):
        raise UsageError(f"{opened.location} has only one snapshot. `facemill status` shows what it holds.")
    change = diff(opened.recorded(old), after)
    if json:
        typer.echo(change.model_dump_json(indent=2).encode())
        return
    say(f"From snapshot {old} to {after.number}: {change.samples_before:,} -> {change.samples_after:,} samples", "bold")
    rows = [(name, ", ".join(f"{n:+,} {value}" for value, n in by.items())) for name, by in change.counts.items() if by]
    for name, found in change:
        if isinstance(found, list) and found and name != "settings":
            rows.append((name.replace("_", " "), f"{len(found):,}: {', '.join(found[:3])}{', ...' * (len(found) > 3)}"))
    show_table(("", ""), rows + [("setting", line) for line in change.settings])
    if not change.detailed:
        warn("Sources and people cannot be compared: an erasure or `facemill gc` has removed the older ledger.")
