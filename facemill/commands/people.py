"""The commands about who is who: link and audit."""

from collections.abc import Sequence
from typing import Any

import typer

from facemill.api import people
from facemill.commands.binding import JsonOption, command
from facemill.common.plurals import agreeing, counted
from facemill.terminal import say, show_table, warn

app = typer.Typer()

_LISTED = 20


@command(app, people.link)
def link(**options: Any) -> None:
    report = people.link(**options, progress=True)
    done = {
        "tracklets embedded": report.embedded,
        "labels joined to an older one": report.joined,
        "people moved towards train": report.moved,
    }
    show_table(("", ""), ((count, agreeing(count, what)) for what, count in done.items() if count))
    if report.suggested:
        rows = [(",".join(each.identity_ids), each.cosine) for each in report.suggestions]
        _show("Likely one person, and not joined", ("labels", "cosine"), rows, report.suggested)
        say("Settle each in `facemill review`, or with --same ID,ID or --different ID,ID.")
    for note in report.notes:
        warn(note)
    start = "" if report.changed else "Nothing to do. "
    say(f"{start}Snapshot {report.snapshot} holds {counted(report.people, 'people')}.", "bold")


@command(app, people.audit)
def audit(json: JsonOption = False, **options: Any) -> None:
    report = people.audit(**options, progress=True)
    if json:
        typer.echo(report.model_dump_json(indent=2).encode())
        return
    same = [
        (each.cosine, ",".join(each.identity_ids), *(picture.origin or picture.key for picture in each.pictures))
        for each in report.same_person
    ]
    _show("One person under two labels", ("cosine", "labels", "compare", "with"), same)
    wrong = [(each.cosine, each.key, each.origin, each.resembles or "") for each in report.wrong_label]
    _show("Pictures under the wrong label", ("cosine with its label", "key", "from", "resembles"), wrong)
    copies = [(each.correlation, *(f"{p.origin} ({p.key})" for p in each.pictures)) for each in report.near_duplicates]
    _show("Near-duplicate pictures", ("correlation", "picture", "repeats"), copies)
    leaks = [(",".join(each.identity_ids), " and ".join(each.splits), each.evidence) for each in report.split_leaks]
    _show("People in two splits", ("labels", "splits", "evidence"), leaks)
    findings = counted(len(same) + len(wrong) + len(copies) + len(leaks), "findings")
    seen = f"{counted(report.pictures, 'pictures')} of {counted(report.people, 'people')}"
    say(f"{findings} in {seen}, the surest first. They are a model's: look before you act. --json lists all.", "bold")


def _show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]], count: int = 0) -> None:
    if rows:
        say(f"{title}: {count or len(rows):,}", "bold")
        show_table(header, rows[:_LISTED])
