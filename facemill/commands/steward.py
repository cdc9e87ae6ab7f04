"""A steward's commands: licence, approve, log, diff, erase, enforce-retention and gc."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from facemill.options import ConfigOption, DatasetArgument, JsonOption, SetOption, SnapshotOption, settings_from
from storage.errors import UsageError

if TYPE_CHECKING:
    from storage.dataset import Dataset
    from storage.steward.erase import Receipt
    from storage.steward.plan import Plan

app = typer.Typer()

_LISTED = 20

ByOption = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who you are. Default: your login name.")]
WhyOption = Annotated[str, typer.Option("--why", metavar="TEXT", help="A reason, for the record.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Do it. Without this, only show what would go.")]
Terms = list[str] | None


@app.command()
@app.command("license", hidden=True)
def licence(
    dataset: DatasetArgument,
    terms: Annotated[str, typer.Argument(help="Such as 'CC BY 4.0', or 'own footage, releases on file'.")],
    source: Annotated[Terms, typer.Option(metavar="ID", help="Default: each with no licence or consent.")] = None,
    by: ByOption = None,
    why: WhyOption = "",
) -> None:
    """Record the terms under which sources are used."""
    from facemill.terminal import say
    from storage.dataset import Dataset
    from storage.steward.apply import record_licence
    from storage.steward.checks import without_terms

    opened = Dataset(dataset)
    ledger = opened.snapshot().ledger(["source_id", "samples", "licence", "consent_reference"])
    if not (ids := source or without_terms(ledger)["source_id"].to_pylist()):
        say("Nothing to do: every source has a licence or consent. Name one with --source to change it.")
        return
    applied = record_licence(opened, terms, ids, _who(by), why)
    say(f"Recorded the licence of {_count(len(ids), 'source')}, in snapshot {applied.snapshot}.", "bold")


@app.command()
def approve(
    dataset: DatasetArgument, snapshot: SnapshotOption = None, by: ByOption = None, why: WhyOption = ""
) -> None:
    """Check a snapshot, sign it, and tell Prefect that it may be trained on."""
    from facemill.terminal import Bar, say, show_table, warn
    from pipelines.workers import allowed_cores
    from storage.dataset import Dataset
    from storage.steward.approvals import approval_of, sign
    from storage.steward.checks import run_checks

    chosen = Dataset(dataset).snapshot(snapshot)
    with Bar() as bar:
        bar.start("Checking", sum(file.size_bytes for file in chosen.manifest.files))
        checks = run_checks(chosen, allowed_cores(), bar.advance)
    show_table(("", ""), (("passed" if check.passed else "FAILED", check.name) for check in checks))
    for note in (note for check in checks for note in check.notes):
        warn(note)
    state = "was already" if approval_of(chosen) else "is"
    approval = sign(chosen, checks, _who(by), why)
    say(f"Snapshot {chosen.number} ({chosen.sha256[:12]}) {state} approved by {approval.who}.", "bold")

    from flows.announce import announce

    say(announce(chosen.dataset))


@app.command()
def log(
    dataset: DatasetArgument,
    limit: Annotated[int, typer.Option(min=0, help="How many of the latest events. 0: all.")] = 50,
    json: JsonOption = False,
) -> None:
    """Show the history: snapshots, decisions, approvals, exports, training runs and erasures."""
    from pydantic_core import to_json

    from facemill.terminal import show_table
    from storage.dataset import Dataset
    from storage.steward.history import history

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
    from facemill.terminal import say, show_table, warn
    from storage.dataset import Dataset
    from storage.steward.approvals import last_approved
    from storage.steward.diff import diff

    opened = Dataset(dataset)
    after = opened.recorded(new) if new else opened.snapshot()
    approved = last_approved(opened, before=after.number)
    if not (old := old or (approved.snapshot if approved else after.manifest.parent)):
        raise UsageError(f"{opened.location} has only one snapshot. `facemill status` shows what it holds.")
    change = diff(opened.recorded(old), after)
    if json:
        typer.echo(change.model_dump_json(indent=2))
        return
    say(f"From snapshot {old} to {after.number}: {change.samples_before:,} -> {change.samples_after:,} samples", "bold")
    rows = [(name, ", ".join(f"{n:+,} {value}" for value, n in by.items())) for name, by in change.counts.items() if by]
    for name, found in change:
        if isinstance(found, list) and found and name != "settings":
            rows.append((name.replace("_", " "), f"{len(found):,}: {', '.join(found[:3])}{', ...' * (len(found) > 3)}"))
    show_table(("", ""), rows + [("setting", line) for line in change.settings])
    if not change.detailed:
        warn("Sources and people cannot be compared: an erasure or `facemill gc` has removed the older ledger.")


@app.command()
def erase(
    dataset: DatasetArgument,
    source: Annotated[Terms, typer.Option(metavar="ID", help="A source's id, path or URL.")] = None,
    person: Annotated[Terms, typer.Option(metavar="ID", help="An identity_id, or a photo folder's name.")] = None,
    subject: Annotated[Terms, typer.Option(metavar="ID", help="A capture subject.")] = None,
    name: Annotated[Terms, typer.Option("--name", metavar="NAME", help="A name that a crawl searched for.")] = None,
    yes: YesOption = False,
    by: ByOption = None,
    why: WhyOption = "",
) -> None:
    """Remove faces from every snapshot, for good, and refuse them from now on. Options may be repeated."""
    from facemill.terminal import Bar
    from storage.dataset import Dataset
    from storage.steward.erase import erase
    from storage.steward.plan import plan_erasure

    opened = Dataset(dataset)
    plan = plan_erasure(opened, sources=source or (), people=person or (), subjects=subject or (), names=name or ())
    _show_plan(plan, yes)
    with Bar() as bar:
        done = erase(plan, _who(by), why, lambda label: bar.start(label, None))
    _show_receipts(opened, done)


@app.command("enforce-retention")
def enforce_retention(dataset: DatasetArgument, yes: YesOption = False, by: ByOption = None) -> None:
    """Erase the sources whose consent has expired."""
    from facemill.terminal import Bar, say
    from storage.dataset import Dataset
    from storage.steward.plan import plan_retention
    from storage.steward.retention import enforce_retention

    opened = Dataset(dataset)
    if (plan := plan_retention(opened)).sources:
        _show_plan(plan, yes)
    else:
        say("No consent has expired.")
    if yes:
        with Bar() as bar:
            done = enforce_retention(opened, _who(by), lambda label: bar.start(label, None))
        _show_receipts(opened, done)


@app.command()
def gc(
    dataset: DatasetArgument,
    keep_last: Annotated[int | None, typer.Option(min=1, help="Newest snapshots to keep whole. Default: 3.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be freed.")] = False,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Free the files that no kept snapshot needs. Approved and trained-on snapshots are kept."""
    from facemill.terminal import say
    from storage.dataset import Dataset
    from storage.steward.erase import finish_erasures
    from storage.steward.gc import collect

    opened, settings = Dataset(dataset), settings_from(config, set_, {"steward.keep_last": keep_last})
    if not dry_run:
        _show_receipts(opened, finish_erasures(opened))
    freed = collect(opened, settings.steward, dry_run=dry_run)
    say(f"Snapshots kept whole: {', '.join(map(str, freed.kept))}.")
    say(f"{'Would free' if dry_run else 'Freed'} {freed.size_bytes / 1e6:,.1f} MB in {freed.files:,} files.", "bold")


def _who(by: str | None) -> str:
    from storage.steward.journal import current_user

    return current_user() if by is None else by


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _amount(samples: int, sources: int) -> str:
    return f"{_count(samples, 'sample')} of {_count(sources, 'source')}"


def _show_plan(plan: "Plan", yes: bool) -> None:
    """Without `yes` the command ends here, and not with 0, so that no script takes a preview for an erasure."""
    from facemill.terminal import say, show_table, warn
    from storage.steward.uses import uses_of

    parts = {entry.source_id: f"whole (repeats {entry.copy_of[0]})" for entry in plan.sources if entry.copy_of}
    parts |= dict.fromkeys(plan.reach.trimmed, "this person only")
    rows = [(e.source_id, plan.samples[e.source_id], parts.get(e.source_id, "whole"), e.origin) for e in plan.sources]
    # Every video is listed: one that is reached as a re-upload was matched by its pictures, which can be wrong.
    stills = {entry.source_id for entry in [e for e in plan.sources if e.kind != "video"][_LISTED:]}
    show_table(("source", "samples", "goes", "origin"), (row for row in rows if row[0] not in stills))
    if stills:
        say(f"  ... and {len(stills):,} more pictures")
    for order in plan.earlier:
        say(f"Erasure {order.erasure_id} of {order.when:%Y-%m-%d} already covers this request.")
    for note in plan.notes:
        warn(note)
    if not yes:
        for use in uses_of(plan.dataset, frozenset(plan.samples)):
            say(f"Used by the {use.kind} at {use.where}")
        would = f"{_amount(sum(plan.samples.values()), len(rows))} would go, from every snapshot. "
        say(f"{would if rows else ''}Nothing was changed. Add --yes to erase; it cannot be undone.", "bold")
        raise typer.Exit(2)


def _show_receipts(dataset: "Dataset", receipts: Sequence["Receipt"]) -> None:
    from facemill.terminal import say, show_table, warn
    from storage.steward.erased import receipt_path

    for receipt in receipts:
        sources = len(receipt.sources) + len(receipt.trimmed)
        say(f"Erased {_amount(receipt.samples, sources)}, in snapshot {receipt.snapshot}.", "bold")
        say(f"Receipt: {dataset.store.url(receipt_path(receipt.erasure_id))}")
        if receipt.uses:
            warn("These used the data and were not changed. Delete them, or make them again:")
            rows = ((use.kind, use.what, use.snapshot, use.where) for use in receipt.uses)
            show_table(("use", "as", "snapshot", "where"), rows)
