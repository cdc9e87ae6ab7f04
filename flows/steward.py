"""The flows `approve-snapshot`, `enforce-retention` and `collect-garbage`."""

from contextlib import suppress

from prefect import get_run_logger

from facemill.api import steward
from facemill.common.errors import NoDatasetError
from facemill.common.markdown import markdown_table
from facemill.common.text import one_line
from facemill.flows.announce import announce
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.progress import RunProgress
from facemill.flows.running import facemill_flow, run_settings
from facemill.settings import Settings
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import Approval, approval_of
from facemill.storage.steward.checks import Check
from facemill.storage.steward.erase import Receipt
from facemill.storage.steward.gc import Freed

SCHEDULE = "schedule"


@facemill_flow("approve-snapshot")
def approve_snapshot(dataset: str, settings: Settings | None = None) -> Approval | None:
    """Announce approvals that reached no server. With steward.auto_approve, approve the newest snapshot if it passes.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        settings: Changes to the deployment's settings.
    """
    log, head = get_run_logger(), Dataset(dataset).head()
    log.info("%s", announce(head.dataset))
    if (approval := approval_of(head)) or not head.manifest.samples:
        return approval
    if not run_settings(settings).steward.auto_approve:
        log.info("Snapshot %d waits for `facemill approve`, since steward.auto_approve is off.", head.number)
        return None

    def publish_checks(checks: list[Check]) -> None:
        rows = [(check.name, "passed" if check.passed else "; ".join(check.faults)) for check in checks]
        rows += [("note", note) for check in checks for note in check.notes]
        publish("checks", f"The checks of snapshot {head.number}", markdown_table(("check", "result"), rows))

    report = steward.approve(
        dataset, snapshot=head.number, by=SCHEDULE, why="every check passed", automatic=True, on_checks=publish_checks
    )
    log.info("Snapshot %d is approved. %s", head.number, report.announcement)
    return report.approval


@facemill_flow("enforce-retention")
def enforce_retention(dataset: str) -> list[Receipt]:
    """Erase the sources whose consent has expired, and finish any erasure that was interrupted.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
    """
    log, receipts = get_run_logger(), []
    with RunProgress() as progress, suppress(NoDatasetError):  # the first build may be still to come
        receipts = steward.enforce_retention(dataset, by=SCHEDULE, progress=progress).receipts
    if not receipts:
        log.info("No consent has expired.")
        return receipts
    erased = [(r.erasure_id, r.basis, len(r.sources) + len(r.trimmed), r.samples, r.snapshot) for r in receipts]
    used = [(receipt.erasure_id, use.kind, use.where) for receipt in receipts for use in receipt.uses]
    for erasure_id, kind, where in used:
        log.warning("The %s at %s used data that erasure %s has removed.", kind, one_line(where), erasure_id)
    publish(
        "erasure-receipts",
        "What was erased",
        markdown_table(("erasure", "by", "sources", "samples", "snapshot"), erased),
        markdown_table(("erasure", "used by", "where"), used),
    )
    return receipts


@facemill_flow("collect-garbage")
def collect_garbage(dataset: str, settings: Settings | None = None) -> Freed:
    """Free the files that no kept snapshot needs.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        settings: Changes to the deployment's settings.
    """
    freed = steward.gc(dataset, config=False, settings=run_settings(settings)).freed
    get_run_logger().info("Freed %.1f MB. Snapshots kept whole: %s.", freed.size_bytes / 1e6, freed.kept)
    return freed


def deployments(settings: Settings) -> list[Deployment]:
    return [
        Deployment(approve_snapshot, "scheduled", cron=settings.steward.approve_cron, limit=1),
        Deployment(enforce_retention, "daily", cron=settings.steward.retention_cron, limit=1),
        Deployment(collect_garbage, limit=1),
    ]
