"""The commands that sign a dataset and show its history: licence, approve, log and diff."""

from typing import Annotated

import typer

from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.options import ByOption, DatasetArgument, JsonOption, SnapshotOption, WhyOption, acting_as

app = typer.Typer()


@app.command()
@app.command("license", hidden=True)
def licence(
    dataset: DatasetArgument,
    terms: Annotated[str, typer.Argument(help="Such as 'CC BY 4.0', or 'own footage, releases on file'.")],
    source: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Default: each with no licence or consent.")
    ] = None,
    by: ByOption = None,
    why: WhyOption = "",
) -> None:
    """Record the terms under which sources are used."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.apply import record_licence
    from facemill.storage.steward.checks import ids_without_terms
    from facemill.terminal import say

    opened = Dataset(dataset)
    if not (ids := source or ids_without_terms(opened.snapshot())):
        say("Nothing to do: every source has a licence or consent. Name one with --source to change it.")
        return
    applied = record_licence(opened, terms, ids, acting_as(by), why)
    say(f"Recorded the licence of {counted(len(ids), 'sources')}, in snapshot {applied.snapshot}.", "bold")


@app.command()
def approve(
    dataset: DatasetArgument, snapshot: SnapshotOption = None, by: ByOption = None, why: WhyOption = ""
) -> None:
    """Check a snapshot, sign it, and tell Prefect that it may be trained on."""
    from facemill.pipelines.workers import allowed_cores
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.approvals import approval_of, sign
    from facemill.storage.steward.checks import run_checks
    from facemill.terminal import Bar, say, show_table, warn

    chosen = Dataset(dataset).snapshot(snapshot)
    with Bar() as bar:
        checks = run_checks(chosen, allowed_cores(), bar)
    show_table(("", ""), (("passed" if check.passed else "FAILED", check.name) for check in checks))
    for note in (note for check in checks for note in check.notes):
        warn(note)
    state = "was already" if approval_of(chosen) else "is"
    approval = sign(chosen, checks, acting_as(by), why)
    say(f"Snapshot {chosen.number} ({chosen.sha256[:12]}) {state} approved by {approval.who}.", "bold")

    from facemill.flows.announce import announce

    say(announce(chosen.dataset))


@app.command()
def log(
    dataset: DatasetArgument,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="How many of the latest events. 0: all.")] = 50,
    json: JsonOption = False,
) -> None:
    """Show the history: snapshots, decisions, approvals, exports, training runs and erasures."""
    from pydantic_core import to_json

    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.history import history
    from facemill.terminal import show_table

    events = history(Dataset(dataset), limit)
    if json:
        typer.echo(to_json(events, indent=2))
        return
    rows = ((f"{event.when:%Y-%m-%d %H:%M}", event.kind, event.what, event.who, event.why) for event in events)
    show_table(("UTC", "event", "what", "who", "why"), rows)


@app.command()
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
    from facemill.terminal import say, show_table, warn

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
