"""The crawl, and the command that drafts its list of names."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.api import adding
from facemill.api.options import (
    ConfigOption,
    Option,
    SettingsOption,
    settings_of,
)
from facemill.commands.binding import command
from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.terminal import Bar, close_with, say, show_drops, show_problems, show_table, warn

if TYPE_CHECKING:
    from facemill.api.reports import CrawlPreview

app = typer.Typer()


@command(app, adding.crawl)
def crawl(**options: Any) -> None:
    from facemill.api.reports import CrawlPreview

    report = adding.crawl(**options, progress=True)
    if isinstance(report, CrawlPreview):
        _show_preview(report)
    else:
        close_with(report)


def _show_preview(report: "CrawlPreview") -> None:

    taken = report.videos
    rows = ((s.searched_name, s.origin, round(s.duration_s), s.licence or "unknown", s.title) for s in taken)
    show_table(("name", "URL", "seconds", "licence", "title"), rows)
    show_drops(report.funnel)
    show_problems(report.problems)
    for note in report.notes:
        say(note)
    hours = sum(source.duration_s for source in taken) / 3600
    known = f" Already in the dataset: {report.unchanged:,}." if report.unchanged else ""
    would = f"Videos that would be downloaded: {len(taken):,} ({hours:,.1f} hours)."
    say(f"{would}{known} The dataset was not changed.", "bold")
    if report.failures:
        raise typer.Exit(1)


@command(app, name="names")
def names_from_wikipedia(
    category: Annotated[str, typer.Argument(metavar="CATEGORY", help="A Wikipedia category's name or URL.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A .csv or text file to write.")],
    contact: Annotated[
        str | None, Option("Your e-mail address or web page, for Wikimedia.", "ADDRESS", setting="crawl.contact")
    ] = None,
    language: Annotated[str, typer.Option("--language", metavar="CODE", help="Which Wikipedia.")] = "en",
    depth: Annotated[
        int, typer.Option("--depth", metavar="N", min=0, max=10, help="Levels of subcategories to include.")
    ] = 0,
    config: ConfigOption = None,
    settings: SettingsOption = None,
) -> None:
    """Write the adults of a Wikipedia category to a names file, for you to review."""
    from facemill.pipelines.crawl.wikipedia import people_in, write_names

    chosen = settings_of(names_from_wikipedia, locals())
    if out.exists():
        raise UsageError(f"{out} already exists, and may have been reviewed. Remove it, or name another file.")
    with Bar() as bar:
        people, left_out = people_in(category, language, depth, chosen.crawl, bar)
    write_names(people, out)
    show_table(("", "left out"), ((count, reason) for reason, count in left_out.most_common()))
    if unchecked := [person.name for person in people if not person.born]:
        warn(f"No date of birth, so check their age yourself: {', '.join(unchecked[:20])} ({len(unchecked):,} in all).")
    say(f"Wrote {counted(len(people), 'names')} to {out}. Review the list before you crawl it.", "bold")
