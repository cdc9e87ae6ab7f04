"""The jobs that change a dataset's mind: reject, restore, revert and resplit."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

from facemill.api.options import (
    ByOption,
    ConfigOption,
    DatasetArgument,
    Location,
    Option,
    SettingsOption,
    Several,
    WhyOption,
    acting_as,
    check_options,
    listed,
    settings_of,
)

if TYPE_CHECKING:
    from facemill.api.reports import DecisionReport, ResplitReport, RevertReport
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.requests import DecisionPlan
    from facemill.storage.steward.resplit import ResplitPlan
    from facemill.storage.steward.revert import RevertPlan

SourceOption = Annotated[Sequence[Location] | Location | None, Option("A source's id, path or URL.", "ID")]
PersonOption = Annotated[Several, Option("An identity_id, a photo folder's name or a capture subject.", "ID")]
TrackletOption = Annotated[Several, Option("A tracklet_id.", "ID")]
MatchOption = Annotated[str | None, Option('The faces that pass, such as "abs(yaw_deg) > 60".', "SQL")]


def reject(
    dataset: DatasetArgument,
    *,
    source: SourceOption = None,
    person: PersonOption = None,
    tracklet: TrackletOption = None,
    where: MatchOption = None,
    by: ByOption = None,
    why: WhyOption = "",
    dry_run: bool = False,
    on_plan: Callable[["DecisionPlan"], None] = lambda plan: None,
) -> "DecisionReport":
    """Take faces out of the dataset, and keep them out of later builds. `restore` brings them back.

    All that any option names goes. Options other than --where may be repeated.
    """
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.requests import NamedFaces, plan_rejection

    head, request = (
        Dataset(dataset).snapshot(),
        NamedFaces(listed(source), listed(person), listed(tracklet), where or ""),
    )
    on_plan(plan := plan_rejection(head, request, acting_as(by), why))
    return _carried_out(head.dataset, plan, acting_as(by), dry_run)


def restore(
    dataset: DatasetArgument,
    *,
    source: SourceOption = None,
    person: PersonOption = None,
    tracklet: TrackletOption = None,
    where: MatchOption = None,
    decision: Annotated[
        Sequence[str | int] | int | None,
        Option("A rejection, merge, split or dismissal, by its number in the log.", "N"),
    ] = None,
    by: ByOption = None,
    why: WhyOption = "",
    dry_run: bool = False,
    on_plan: Callable[["DecisionPlan"], None] = lambda plan: None,
) -> "DecisionReport":
    """Bring back rejected faces, or take back a decision. What was erased or has lost its consent never returns."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward.requests import NamedFaces, plan_restoring

    head, request = (
        Dataset(dataset).snapshot(),
        NamedFaces(listed(source), listed(person), listed(tracklet), where or ""),
    )
    numbers = [str(number) for number in ([decision] if isinstance(decision, int | str) else decision or ())]
    on_plan(plan := plan_restoring(head, request, numbers, acting_as(by), why))
    return _carried_out(head.dataset, plan, acting_as(by), dry_run)


def revert(
    dataset: DatasetArgument,
    *,
    to: Annotated[int, Option("The snapshot to go back to.", "N", min=1)],
    by: ByOption = None,
    why: WhyOption = "",
    dry_run: bool = False,
    on_plan: Callable[["RevertPlan"], None] = lambda plan: None,
) -> "RevertReport":
    """Make a new snapshot equal to an earlier one. What was erased or has lost its consent never returns."""
    check_options(revert, locals())

    from facemill.api.reports import RevertReport
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward import revert as reverting

    on_plan(plan := reverting.plan_revert(Dataset(dataset), to))
    head = plan.head if dry_run else reverting.revert(plan, acting_as(by), why)
    return RevertReport(plan, head.number, head.manifest.samples)


def resplit(
    dataset: DatasetArgument,
    *,
    validation_share: Annotated[
        float | None, Option("Of the people. Default: the dataset's.", "SHARE", setting="dataset.validation_share")
    ] = None,
    test_share: Annotated[
        float | None, Option("Of the people. Default: the dataset's.", "SHARE", setting="dataset.test_share")
    ] = None,
    hold_out_trained: Annotated[bool, Option("Also hold out people whom a recorded run trained on.")] = False,
    by: ByOption = None,
    why: WhyOption = "",
    config: ConfigOption = None,
    settings: SettingsOption = None,
    dry_run: bool = False,
    on_plan: Callable[["ResplitPlan"], None] = lambda plan: None,
) -> "ResplitReport":
    """Draw new shares of people for the validation and test splits."""
    chosen = settings_of(resplit, locals())

    from facemill.api.reports import ResplitReport
    from facemill.pipelines.recipes import recalled
    from facemill.storage.dataset import Dataset
    from facemill.storage.steward import resplit as splitting

    head = Dataset(dataset).snapshot()
    shares = recalled(chosen.dataset, head.manifest.settings.get("dataset"))
    on_plan(plan := splitting.plan_resplit(head, shares, hold_out_trained))
    return ResplitReport(plan, (head if dry_run else splitting.resplit(plan, acting_as(by), why)).number)


def _carried_out(dataset: "Dataset", plan: "DecisionPlan", who: str, dry_run: bool) -> "DecisionReport":
    from facemill.api.reports import DecisionReport
    from facemill.storage.steward.apply import apply_now
    from facemill.storage.steward.decisions import undo

    for decision in [] if dry_run else plan.undone:
        undo(dataset, decision.number, who)
    if dry_run or not plan.proposals:
        return DecisionReport(plan, plan.snapshot, [], 0, 0, plan.notes)
    done = apply_now(dataset, plan.proposals)
    numbers = [decision.number for decision in done.applied]
    return DecisionReport(
        plan, done.snapshot, numbers, done.removed, done.restored, list(dict.fromkeys(done.notes.values()))
    )
