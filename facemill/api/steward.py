"""The jobs that look after a dataset: licences, approval, integrity, erasure, retention and clean-up."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from facemill.api.options import (
    ByOption,
    ConfigOption,
    DatasetArgument,
    Location,
    Option,
    SettingsOption,
    Several,
    SnapshotOption,
    WhyOption,
    acting_as,
    listed,
    settings_of,
)
from facemill.api.running import watching
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.api.reports import ApprovalReport, CleanupReport, ErasureReport, IntegrityReport, LicenceReport
    from facemill.storage.steward.checks import Check
    from facemill.storage.steward.plan import ErasurePlan


def licence(
    dataset: DatasetArgument,
    terms: Annotated[str, Option("Such as 'CC BY 4.0', or 'own footage, releases on file'.", positional=True)],
    *,
    source: Annotated[Several, Option("Default: each with no licence or consent.", "ID")] = None,
    by: ByOption = None,
    why: WhyOption = "",
) -> "LicenceReport":
    """Record the terms under which sources are used."""
    from facemill.api.reports import LicenceReport
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.apply import record_licence
    from facemill.storage.steward.checks import ids_without_terms

    head = Dataset(dataset).snapshot()
    if not (ids := listed(source) or list(ids_without_terms(head))):
        return LicenceReport(head.number, [])
    return LicenceReport(record_licence(head.dataset, terms, ids, acting_as(by), why).snapshot, ids)


def approve(
    dataset: DatasetArgument,
    *,
    snapshot: SnapshotOption = None,
    by: ByOption = None,
    why: WhyOption = "",
    automatic: bool = False,
    on_checks: Callable[[list["Check"]], None] = lambda checks: None,
    progress: Progress | bool = False,
) -> "ApprovalReport":
    """Check a snapshot, sign it, and tell Prefect that it may be trained on.

    A failed check is an error that names its cause.
    """
    from facemill.api.reports import ApprovalReport
    from facemill.pipelines.people.link import vectors_for_approval
    from facemill.pipelines.workers import allowed_cores
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.approvals import approval_of, sign
    from facemill.storage.steward.checks import run_checks

    chosen = Dataset(dataset).snapshot(snapshot)
    with watching(progress) as progress:
        checks = run_checks(chosen, allowed_cores(), progress, unstored=vectors_for_approval(chosen, progress))
    on_checks(checks)
    is_new = not approval_of(chosen)
    approval = sign(chosen, checks, acting_as(by), why, automatic=automatic)

    from facemill.flows.announce import announce

    return ApprovalReport(approval, checks, is_new, announce(chosen.dataset))


def verify(
    dataset: DatasetArgument, *, snapshot: SnapshotOption = None, progress: Progress | bool = False
) -> "IntegrityReport":
    """Check every hash, count and offset, and name what is damaged."""
    from facemill.api.reports import IntegrityReport
    from facemill.pipelines.workers import allowed_cores
    from facemill.storage.dataset import Dataset
    from facemill.storage.verify import verify as find_faults

    checked = Dataset(dataset).snapshot(snapshot)
    with watching(progress) as progress:
        faults = find_faults(checked, allowed_cores(), progress)
    return IntegrityReport(checked.number, checked.manifest.samples, len(checked.manifest.shards), faults)


def erase(
    dataset: DatasetArgument,
    *,
    source: Annotated[Sequence[Location] | Location | None, Option("A source's id, path or URL.", "ID")] = None,
    person: Annotated[Several, Option("An identity_id, or a photo folder's name.", "ID")] = None,
    subject: Annotated[Several, Option("A capture subject.", "ID")] = None,
    name: Annotated[Several, Option("A name that a crawl searched for.", "NAME")] = None,
    by: ByOption = None,
    why: WhyOption = "",
    dry_run: bool = False,
    on_plan: Callable[["ErasurePlan"], None] = lambda plan: None,
    progress: Progress | bool = False,
) -> "ErasureReport":
    """Remove faces from every snapshot, for good, and refuse them from now on. Options may be repeated."""
    from facemill.api.reports import ErasureReport
    from facemill.pipelines.crawl.scratch import clear_abandoned_downloads
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.approvals import last_approved
    from facemill.storage.steward.erase import erase as carry_out
    from facemill.storage.steward.plan import plan_erasure

    opened, notes = Dataset(dataset), []
    plan = plan_erasure(
        opened, sources=listed(source), people=listed(person), subjects=listed(subject), names=listed(name)
    )
    on_plan(plan)
    if dry_run:
        return ErasureReport(plan, [], [])
    with watching(progress) as progress:
        receipts = carry_out(plan, acting_as(by), why, progress)
    clear_abandoned_downloads(opened.store)
    if kept := [entry.origin for entry in plan.sources if Path(entry.origin).is_file()]:
        notes.append(f"The original files are yours to delete: {len(kept):,}, such as {kept[0]}.")
    if (approved := last_approved(opened)) and opened.recorded(approved.snapshot).removed_files():
        notes.append(
            f"The approved snapshot {approved.snapshot} can no longer be opened. `facemill approve` signs the new one."
        )
    return ErasureReport(plan, receipts, notes)


def enforce_retention(
    dataset: DatasetArgument,
    *,
    by: ByOption = None,
    dry_run: bool = False,
    on_plan: Callable[["ErasurePlan"], None] = lambda plan: None,
    progress: Progress | bool = False,
) -> "ErasureReport":
    """Erase the sources whose consent has expired or was withdrawn."""
    from facemill.api.reports import ErasureReport
    from facemill.pipelines.crawl.scratch import clear_abandoned_downloads
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward import retention
    from facemill.storage.steward.plan import plan_retention

    opened = Dataset(dataset)
    on_plan(plan := plan_retention(opened))
    if dry_run:
        return ErasureReport(plan, [], [])
    with watching(progress) as progress:
        receipts = retention.enforce_retention(opened, acting_as(by), progress)
    clear_abandoned_downloads(opened.store)
    return ErasureReport(plan, receipts, [])


def gc(
    dataset: DatasetArgument,
    *,
    keep_last: Annotated[
        int | None, Option("Newest snapshots to keep whole. Default: 3.", "N", setting="steward.keep_last", min=1)
    ] = None,
    dry_run: Annotated[bool, Option("Only show what would be freed.")] = False,
    config: ConfigOption = None,
    settings: SettingsOption = None,
) -> "CleanupReport":
    """Free the files that no kept snapshot needs. Approved and trained-on snapshots are kept."""
    chosen = settings_of(gc, locals())

    from facemill.api.reports import CleanupReport
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.erase import finish_erasures
    from facemill.storage.steward.gc import collect

    opened = Dataset(dataset)
    receipts = [] if dry_run else finish_erasures(opened)
    return CleanupReport(collect(opened, chosen.steward, dry_run=dry_run), receipts)
