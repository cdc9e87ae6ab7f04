"""The commands that remove data: erase, enforce-retention and gc."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.api import steward
from facemill.api.options import Option
from facemill.commands.binding import command
from facemill.common.plurals import counted
from facemill.storage.kinds import KINDS
from facemill.terminal import say, show_table, warn

if TYPE_CHECKING:
    from facemill.storage.steward.erase import Receipt
    from facemill.storage.steward.plan import ErasurePlan

app = typer.Typer()

_LISTED = 20

YesOption = Annotated[bool, Option("Do it. Without this, only show what would go.")]


@command(app, steward.erase)
def erase(yes: YesOption = False, **options: Any) -> None:
    report = steward.erase(**options, dry_run=not yes, on_plan=lambda plan: _show_plan(plan, yes), progress=True)
    _show_receipts(options["dataset"], report.receipts)
    for note in report.notes:
        warn(note)


@command(app, steward.enforce_retention)
def enforce_retention(yes: YesOption = False, **options: Any) -> None:
    def show(plan: "ErasurePlan") -> None:
        if plan.sources:
            _show_plan(plan, yes)
        else:
            say("No consent has expired.")

    report = steward.enforce_retention(**options, dry_run=not yes, on_plan=show, progress=True)
    _show_receipts(options["dataset"], report.receipts)


@command(app, steward.gc)
def gc(**options: Any) -> None:
    report = steward.gc(**options)
    freed, verb = report.freed, "Would free" if options["dry_run"] else "Freed"
    _show_receipts(options["dataset"], report.receipts)
    say(f"Snapshots kept whole: {', '.join(map(str, freed.kept))}.")
    say(f"{verb} {freed.size_bytes / 1e6:,.1f} MB in {counted(freed.files, 'files')}.", "bold")


def _amount(samples: int, sources: int) -> str:
    return f"{counted(samples, 'samples')} of {counted(sources, 'sources')}"


def _show_plan(plan: "ErasurePlan", yes: bool) -> None:
    """Without `yes` the command ends here, and not with 0, so that no script takes a preview for an erasure."""
    from facemill.storage.steward.uses import uses_of

    rows = [(e.source_id, plan.samples[e.source_id], plan.extent(e.source_id), e.origin) for e in plan.sources]
    # Every video is listed: one that is reached as a re-upload was matched by its pictures, which can be wrong.
    stills = {entry.source_id for entry in [e for e in plan.sources if not KINDS[e.kind].has_time][_LISTED:]}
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


def _show_receipts(dataset: str, receipts: Sequence["Receipt"]) -> None:
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.erased import receipt_path

    for receipt in receipts:
        sources = len(receipt.sources) + len(receipt.trimmed)
        say(f"Erased {_amount(receipt.samples, sources)}, in snapshot {receipt.snapshot}.", "bold")
        say(f"Receipt: {Dataset(dataset).store.url(receipt_path(receipt.erasure_id))}")
        if receipt.uses:
            warn("These used the data and were not changed. Delete them, or make them again:")
            rows = ((use.kind, use.what, use.snapshot, use.where) for use in receipt.uses)
            show_table(("use", "as", "snapshot", "where"), rows)
