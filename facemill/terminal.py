"""Writing to the terminal. Names and titles are shown as they are: never as markup, and never as control codes."""

import re
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import typer

from facemill.common.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

    from facemill.pipelines.report import Report
    from facemill.storage.funnel import Funnel
    from facemill.storage.status import Problem

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LISTED = 20
_LOG_EVERY_S = 60


@cache
def _console(**options: Any) -> "Console":
    from rich.console import Console  # only now, so that a job's workers start first

    return Console(markup=False, highlight=False, emoji=False, **options)


def _out() -> "Console":
    return _console(soft_wrap=True)


def _err() -> "Console":
    return _console(soft_wrap=True, stderr=True)


def plain(value: object) -> str:
    return f"{value:,}" if type(value) is int else _CONTROL.sub("\ufffd", str(value))


def say(message: str, style: str | None = None) -> None:
    _out().print(plain(message), style=style)


def warn(message: str, style: str = "yellow") -> None:
    _err().print(plain(message), style=style)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing is shown for no rows. Columns of numbers are set to the right."""
    from rich.table import Table

    if not (rows := list(rows)):
        return
    table = Table(box=None, show_header=any(header), header_style="dim", padding=(0, 0, 0, 2))
    for name, first in zip(header, rows[0], strict=True):
        table.add_column(name, justify="right" if isinstance(first, int | float) else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    (_out() if _out().is_terminal else _console(width=1000)).print(table)


def show_drops(funnel: "Funnel") -> None:
    show_table(("", "dropped", "as", "setting"), (drop.row() for drop in funnel.drops))


def show_problems(problems: Sequence["Problem"]) -> None:
    from facemill.api.reports import problem_rows

    for row in problem_rows(problems)[:_LISTED]:
        warn(": ".join(row))
    if len(problems) > _LISTED:
        warn(f"... and {len(problems) - _LISTED:,} more. `facemill sources DIR --out sources.csv` lists them all.")


def close_with(report: "Report") -> None:
    """Show a run's funnel, and exit with 1 if an input failed."""
    if report.outcomes or report.samples or report.funnel.drops:
        show_table(("", ""), ((count, stage) for stage, count in report.stages()))
        show_drops(report.funnel)
    show_problems(report.problems)
    for note in report.notes:
        say(note)
    if report.contact_sheet:
        say(f"Contact sheet: {report.contact_sheet}")
    say(report.headline(), "bold")
    if report.failures:
        raise typer.Exit(1)


class Bar(Progress):
    """A progress bar with the time left; in a log, a line a minute. Use it in a `with` block."""

    def __init__(self) -> None:
        from rich import progress as bars

        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=_err(),
            transient=True,
            refresh_per_second=4,
            disable=not _err().is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if _err().is_terminal:
            self._bar.stop()

    def start(self, label: str, total: float | None) -> None:
        finished, self._task = self._task, self._bar.add_task(plain(label), total=total)
        self._bar.update(finished, visible=False)

    def advance(self, amount: float) -> None:
        self._bar.advance(self._task, amount)
        if time.monotonic() - self._logged_at >= _LOG_EVERY_S and not _err().is_terminal:
            self._logged_at, task = time.monotonic(), self._bar.tasks[-1]
            warn(f"{task.description}: {task.percentage:.0f}%" if task.total else task.description)

    def note(self, message: str) -> None:
        warn(message)
