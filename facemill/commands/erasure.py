"""The commands that remove data: erase, enforce-retention and gc."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facemill.common.plurals import counted
from facemill.options import (
    ByOption,
    ConfigOption,
    DatasetArgument,
    SetOption,
    WhyOption,
    acting_as,
    settings_from,
)

if TYPE_CHECKING:
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.erase import Receipt
    from facemill.storage.steward.plan import Plan

app = typer.Typer()

_LISTED = 20

YesOption = Annotated[bool, typer.Option("--yes", help="Do it. Without this, only show what would go.")]
Terms = list[str] | None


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
    from facemill.pipelines.crawl.scratch import clear_abandoned_downloads
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.approvals import last_approved
    from facemill.storage.steward.erase import erase
    from facemill.storage.steward.plan import plan_erasure
    from facemill.terminal import Bar, warn

    opened = Dataset(dataset)
    plan = plan_erasure(opened, sources=source or (), people=person or (), subjects=subject or (), names=name or ())
    _show_plan(plan, yes)
    with Bar() as bar:
        done = erase(plan, acting_as(by), why, bar)
    clear_abandoned_downloads(opened.store)
    _show_receipts(opened, done)
    if kept := [entry.origin for entry in plan.sources if Path(entry.origin).is_file()]:
        warn(f"The original files are yours to delete: {len(kept):,}, such as {kept[0]}.")
    if (approved := last_approved(opened)) and opened.recorded(approved.snapshot).removed_files():
        warn(
            f"The approved snapshot {approved.snapshot} can no longer be opened. `facemill approve` signs the new one."
        )


@app.command("enforce-retention")
def enforce_retention(dataset: DatasetArgument, yes: YesOption = False, by: ByOption = None) -> None:
    """Erase the sources whose consent has expired."""
    from facemill.pipelines.crawl.scratch import clear_abandoned_downloads
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.plan import plan_retention
    from facemill.storage.steward.retention import enforce_retention
    from facemill.terminal import Bar, say

    opened = Dataset(dataset)
    if (plan := plan_retention(opened)).sources:
        _show_plan(plan, yes)
    else:
        say("No consent has expired.")
    if yes:
        with Bar() as bar:
            done = enforce_retention(opened, acting_as(by), bar)
        clear_abandoned_downloads(opened.store)
        _show_receipts(opened, done)


@app.command()
def gc(
    dataset: DatasetArgument,
    keep_last: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Newest snapshots to keep whole. Default: 3.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be freed.")] = False,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Free the files that no kept snapshot needs. Approved and trained-on snapshots are kept."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.erase import finish_erasures
    from facemill.storage.steward.gc import collect
    from facemill.terminal import say

    opened, settings = Dataset(dataset), settings_from(config, set_, {"steward.keep_last": keep_last})
    if not dry_run:
        _show_receipts(opened, finish_erasures(opened))
    freed = collect(opened, settings.steward, dry_run=dry_run)
    say(f"Snapshots kept whole: {', '.join(map(str, freed.kept))}.")
    say(
        f"{'Would free' if dry_run else 'Freed'} {freed.size_bytes / 1e6:,.1f} MB in {counted(freed.files, 'files')}.",
        "bold",
    )


def _amount(samples: int, sources: int) -> str:
    return f"{counted(samples, 'samples')} of {counted(sources, 'sources')}"


def _show_plan(plan: "Plan", yes: bool) -> None:
    """Without `yes` the command ends here, and not with 0, so that no script takes a preview for an erasure."""
    from facemill.storage.steward.uses import uses_of
    from facemill.terminal import say, show_table, warn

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
    from facemill.storage.steward.erased import receipt_path
    from facemill.terminal import say, show_table, warn

    for receipt in receipts:
        sources = len(receipt.sources) + len(receipt.trimmed)
        say(f"Erased {_amount(receipt.samples, sources)}, in snapshot {receipt.snapshot}.", "bold")
        say(f"Receipt: {dataset.store.url(receipt_path(receipt.erasure_id))}")
        if receipt.uses:
            warn("These used the data and were not changed. Delete them, or make them again:")
            rows = ((use.kind, use.what, use.snapshot, use.where) for use in receipt.uses)
            show_table(("use", "as", "snapshot", "where"), rows)
