"""The commands that sign a dataset: licence and approve."""

from typing import TYPE_CHECKING, Any

import typer

from facemill.api import steward
from facemill.commands.binding import command
from facemill.common.plurals import counted
from facemill.terminal import say, show_table, warn

if TYPE_CHECKING:
    from facemill.storage.steward.checks import Check

app = typer.Typer()


@command(app, steward.licence, "license", hidden=True)
@command(app, steward.licence)
def licence(**options: Any) -> None:
    report = steward.licence(**options)
    if report.source_ids:
        sources = counted(len(report.source_ids), "sources")
        say(f"Recorded the licence of {sources}, in snapshot {report.snapshot}.", "bold")
    else:
        say("Nothing to do: every source has a licence or consent. Name one with --source to change it.")


@command(app, steward.approve)
def approve(**options: Any) -> None:
    report = steward.approve(**options, on_checks=_show_checks, progress=True)
    approval, state = report.approval, "is" if report.is_new else "was already"
    say(f"Snapshot {approval.snapshot} ({approval.sha256[:12]}) {state} approved by {approval.who}.", "bold")
    say(report.announcement)


def _show_checks(checks: list["Check"]) -> None:
    show_table(("", ""), (("passed" if check.passed else "FAILED", check.name) for check in checks))
    for note in (note for check in checks for note in check.notes):
        warn(note)
