"""The commands that change a dataset's mind: reject, restore, revert and resplit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.api import changing
from facemill.api.options import Option
from facemill.commands.binding import command
from facemill.common.plurals import counted
from facemill.terminal import say, show_table, warn

if TYPE_CHECKING:
    from facemill.api.reports import DecisionReport
    from facemill.storage.steward.requests import DecisionPlan
    from facemill.storage.steward.resplit import ResplitPlan
    from facemill.storage.steward.revert import RevertPlan

app = typer.Typer()

_LISTED = 20

YesOption = Annotated[bool, Option("Do it. Without this, only show what would change.")]


@command(app, changing.reject)
def reject(yes: YesOption = False, **options: Any) -> None:
    def show(plan: "DecisionPlan") -> None:
        _show_faces(plan, yes, "would go", "reject")

    report = changing.reject(**options, dry_run=not yes, on_plan=show)
    if not report.plan.proposals:
        say("Nothing to do: no sample matches, or all that did are rejected already.")
        return
    _show_outcome(report, f"Rejected {counted(report.removed, 'samples')}")
    if numbers := " ".join(f"--decision {number}" for number in report.decisions):
        say(f"`facemill restore DIR {numbers}` takes it back. Older snapshots keep the faces until `gc`.")


@command(app, changing.restore)
def restore(yes: YesOption = False, **options: Any) -> None:
    def show(plan: "DecisionPlan") -> None:
        for text in plan.decisions:
            say(f"From decision {text}")
        _show_faces(plan, yes, "would return or change label", "restore")

    report = changing.restore(**options, dry_run=not yes, on_plan=show)
    for decision in report.plan.undone:
        say(f"Decision {decision.number} was not applied yet, and is undone.", "bold")
    if report.plan.proposals:
        _show_outcome(report, f"Restored {counted(report.restored, 'samples')}" if report.restored else "Taken back")
        if report.notes and not (report.restored or report.plan.samples):
            raise typer.Exit(1)
    elif not report.plan.undone:
        say("Nothing to do: nothing that matches is rejected, or it has been taken back already.")


@command(app, changing.revert)
def revert(yes: YesOption = False, **options: Any) -> None:
    def show(plan: "RevertPlan") -> None:
        if plan.is_done:
            return
        say(f"From snapshot {plan.head.number} back to {plan.earlier.number}:")
        rows = [("samples", f"{plan.head.manifest.samples:,} -> {plan.samples:,}")]
        rows += [("sources that go", _some(plan.sources))] * bool(plan.sources)
        show_table(("", ""), rows + [("decisions taken back", _some(plan.decisions))] * bool(plan.decisions))
        _warn_and_stop(
            plan.notes, yes, f"`facemill diff DIR {plan.head.number} {plan.earlier.number}` shows more. ", "revert"
        )

    report = changing.revert(**options, dry_run=not yes, on_plan=show)
    if report.plan.is_done:
        say(f"Nothing to do: the dataset is as it was in snapshot {options['to']}.")
    else:
        samples = counted(report.samples, "samples")
        say(f"Reverted to snapshot {options['to']}, as snapshot {report.snapshot} with {samples}.", "bold")


@command(app, changing.resplit)
def resplit(yes: YesOption = False, **options: Any) -> None:
    def show(plan: "ResplitPlan") -> None:
        rows = [(s, *("{:,} -> {:,}".format(*by[s]) for by in (plan.people, plan.samples))) for s in plan.people]
        show_table(("split", "people", "samples"), rows)
        _warn_and_stop(plan.notes, yes or plan.is_done, f"{counted(len(plan.moves), 'people')} would move. ", "resplit")

    report = changing.resplit(**options, dry_run=not yes, on_plan=show)
    if report.plan.is_done:
        say("Nothing to do: the splits are as near to those shares as they can be.")
    else:
        say(f"Moved {counted(len(report.plan.moves), 'people')}, in snapshot {report.snapshot}.", "bold")


def _show_faces(plan: "DecisionPlan", yes: bool, effect: str, verb: str) -> None:
    if plan.rows:
        show_table(("person", "source", "samples", "origin"), sorted(plan.rows, key=lambda row: -row[2])[:_LISTED])
    if plan.rows[_LISTED:]:
        say(f"  ... and {len(plan.rows) - _LISTED:,} more")
    if not yes and (plan.proposals or plan.undone):
        people = counted(len({row[0] for row in plan.rows}), "people")
        _warn_and_stop(plan.notes, yes, f"{counted(plan.samples, 'samples')} of {people} {effect}. ", verb)


def _show_outcome(report: "DecisionReport", done: str) -> None:
    for note in dict.fromkeys([*report.plan.notes, *report.notes]):
        warn(note)
    if not report.decisions:
        raise typer.Exit(1)
    if report.restored or report.removed or report.plan.samples or not report.notes:
        say(f"{done}, in snapshot {report.snapshot}.", "bold")


def _warn_and_stop(notes: Sequence[str], yes: bool, summary: str, verb: str) -> None:
    """Without `yes` the command ends here, and not with 0, so that no script takes a preview for a change."""
    for note in notes:
        warn(note)
    if not yes:
        say(f"{summary}Nothing was changed. Add --yes to {verb}.", "bold")
        raise typer.Exit(2)


def _some(items: Sequence[object]) -> str:
    return f"{len(items):,}: {', '.join(map(str, items[:5]))}{', ...' * (len(items) > 5)}"
