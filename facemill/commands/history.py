"""The commands that show a dataset's history: log and diff."""

from typing import TYPE_CHECKING, Annotated

import typer

from facemill.api.options import DatasetArgument
from facemill.commands.binding import JsonOption, command
from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.terminal import plain, say, show_table, warn

if TYPE_CHECKING:
    from facemill.storage.steward.changes import Change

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
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="How many to name in each list. 0: all.")] = 20,
    json: JsonOption = False,
) -> None:
    """Name the sources and people that are new, gone or changed between two snapshots, with old and new values."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.approvals import last_approved
    from facemill.storage.steward.diff import diff

    opened = Dataset(dataset)
    after = opened.recorded(new) if new else opened.snapshot()
    approved = last_approved(opened, before=after.number)
    if not (old := old or (approved.snapshot if approved else after.manifest.parent)):
        raise UsageError(f"{opened.location} has only one snapshot. `facemill status` shows what it holds.")
    change = diff(opened.recorded(old), after, named=True)
    if json:
        typer.echo(change.model_dump_json(indent=2).encode())
        return
    say(f"From snapshot {old} to {after.number}: {change.samples_before:,} -> {change.samples_after:,} samples", "bold")
    rows = [(name, ", ".join(f"{n:+,} {value}" for value, n in by.items())) for name, by in change.counts.items() if by]
    show_table(("", ""), rows + [("setting", line) for line in change.settings])
    for noun, changes in (("sources", change.sources), ("people", change.people)):
        for state in ("new", "gone", "changed"):
            _show_changes(noun, state, [each for each in changes if each.state == state], limit)
    if not change.detailed:
        warn("Sources and people cannot be compared: an erasure or `facemill gc` has removed the older ledger.")


def _show_changes(noun: str, state: str, changes: list["Change"], limit: int) -> None:
    if not changes:
        return
    say(f"{counted(len(changes), noun)} {state}", "bold")
    shown = changes[: limit or None]
    show_table(("", "", ""), ((each.id, each.name, _described(each)) for each in shown))
    if more := len(changes) - len(shown):
        say(f"  ... and {more:,} more. --limit 0 lists them all.")


def _described(change: "Change") -> str:
    is_on_both = any(None not in pair for pair in change.values.values())  # a rejected source keeps its ledger row
    sides = [0, 1] if is_on_both or change.state == "changed" else [int(change.state == "new")]
    values = [
        f"{name}: {' -> '.join('none' if pair[side] in (None, '') else plain(pair[side]) for side in sides)}"
        for name, pair in change.values.items()
    ]
    return "; ".join(filter(None, [*values, change.note]))
