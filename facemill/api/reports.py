"""What jobs return, where that is more than the pipelines' own `Report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from facemill.pipelines.report import Report
from facemill.storage.records import Source
from facemill.storage.status import Problem

if TYPE_CHECKING:
    from facemill.storage.steward.approvals import Approval
    from facemill.storage.steward.checks import Check
    from facemill.storage.steward.erase import Receipt
    from facemill.storage.steward.gc import Freed
    from facemill.storage.steward.plan import ErasurePlan
    from facemill.storage.steward.requests import DecisionPlan
    from facemill.storage.steward.resplit import ResplitPlan
    from facemill.storage.steward.revert import RevertPlan


class CrawlPreview(Report):
    """The report of a dry run."""

    videos: list[Source]
    """Those that would be downloaded."""


class CaptureReport(Report):
    refused: dict[str, str]
    """Why each subject who was refused has no valid consent."""


@dataclass(frozen=True)
class ErasureReport:
    plan: "ErasurePlan"
    """The sources that the request reaches, and how many samples of each."""
    receipts: list["Receipt"]
    """One for each erasure that was carried out. A dry run has none."""
    notes: list[str]


@dataclass(frozen=True)
class DecisionReport:
    plan: "DecisionPlan"
    """The faces that the request reaches."""
    snapshot: int
    decisions: list[int]
    """The numbers in the log of those that were applied. A dry run has none."""
    removed: int
    restored: int
    """Samples."""
    notes: list[str]
    """What could not be done, and why."""


@dataclass(frozen=True)
class RevertReport:
    plan: "RevertPlan"
    snapshot: int
    samples: int


@dataclass(frozen=True)
class ResplitReport:
    plan: "ResplitPlan"
    """Who moves, and the size of each split before and after."""
    snapshot: int


@dataclass(frozen=True)
class ApprovalReport:
    approval: "Approval"
    checks: list["Check"]
    is_new: bool
    """False if the snapshot was approved already."""
    announcement: str
    """Whether Prefect was told, as a sentence."""


@dataclass(frozen=True)
class CleanupReport:
    freed: "Freed"
    receipts: list["Receipt"]
    """Of the interrupted erasures that were finished first."""


@dataclass(frozen=True)
class LicenceReport:
    snapshot: int
    source_ids: list[str]
    """The sources whose licence was recorded."""


@dataclass(frozen=True)
class IntegrityReport:
    snapshot: int
    samples: int
    shards: int
    faults: list[str]
    """Empty if the snapshot is intact."""


def problem_rows(problems: Sequence[Problem]) -> list[tuple[str, str, str]]:
    """The outcome, origin and reason of each, as listings show them. Those that are new come first."""
    ordered = sorted(problems, key=lambda problem: problem.standing)
    return [
        (f"{each.outcome} earlier" if each.standing else each.outcome, each.origin, each.reason) for each in ordered
    ]
