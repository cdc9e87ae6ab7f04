"""The crawl, and the command that drafts its list of names."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.options import ConfigOption, DatasetOption, SetOption, WorkersOption, settings_from

if TYPE_CHECKING:
    from facemill.pipelines.report import Report
    from facemill.storage.records import Source

app = typer.Typer()

LicencesOption = Annotated[
    str | None,
    typer.Option(
        "--licences",
        metavar="LIST",
        help="Of URLs, the licences to take, or any. Default: cc0,public-domain,cc-by,cc-by-sa.",
    ),
]
KeepVideosOption = Annotated[bool, typer.Option("--keep-videos", help="Keep downloads in the dataset once built.")]


@app.command()
def crawl(
    dataset: DatasetOption,
    names: Annotated[
        Path | None, typer.Option("--names", metavar="FILE", help="Names to search for: one a line, or a CSV file.")
    ] = None,
    urls: Annotated[
        list[str] | None, typer.Option("--url", metavar="URL", help="A channel, playlist or video. May be repeated.")
    ] = None,
    videos_per_name: Annotated[
        int | None,
        typer.Option("--videos-per-name", metavar="N", min=1, help="Videos of each name in the dataset. Default: 5."),
    ] = None,
    licences: LicencesOption = None,
    keep_videos: KeepVideosOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be taken; download nothing.")] = False,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Find openly licensed interviews by name, channel or playlist, and build them."""
    named = {"videos_per_name": videos_per_name, "licences": licences, "keep_videos": keep_videos or None}
    settings = settings_from(config, set_, {f"crawl.{key}": value for key, value in named.items()})
    aimed = settings.crawl.aimed_at(names, urls)

    from facemill.pipelines.crawl import build
    from facemill.pipelines.jobs import LocalExecutor
    from facemill.pipelines.video.in_worker import PRELOAD
    from facemill.pipelines.workers import Processes
    from facemill.storage.dataset import Dataset
    from facemill.terminal import Bar, close_with

    if dry_run:
        with Bar() as bar:
            taken, report = build.dry_run(Dataset(dataset), settings, aimed, bar)
        _show_plan(taken, report)
    else:
        with Processes(workers, PRELOAD) as processes, Bar() as bar:
            report = build.crawl(Dataset(dataset), settings, aimed, LocalExecutor(processes), bar)
        close_with(report)


def _show_plan(taken: "list[Source]", report: "Report") -> None:
    from facemill.terminal import say, show_drops, show_problems, show_table

    rows = ((s.searched_name, s.origin, round(s.duration_s), s.licence or "unknown", s.title) for s in taken)
    show_table(("name", "URL", "seconds", "licence", "title"), rows)
    show_drops(report.funnel)
    show_problems(report.problems)
    for note in report.notes:
        say(note)
    hours = sum(source.duration_s for source in taken) / 3600
    known = f" Already in the dataset: {report.unchanged:,}." if report.unchanged else ""
    say(f"Videos that would be downloaded: {len(taken):,} ({hours:,.1f} hours).{known} Nothing was written.", "bold")
    if report.failures:
        raise typer.Exit(1)


@app.command("names")
def names_from_wikipedia(
    category: Annotated[str, typer.Argument(metavar="CATEGORY", help="A Wikipedia category's name or URL.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A .csv or text file to write.")],
    contact: Annotated[
        str | None, typer.Option("--contact", metavar="ADDRESS", help="Your e-mail address or web page, for Wikimedia.")
    ] = None,
    language: Annotated[str, typer.Option("--language", metavar="CODE", help="Which Wikipedia.")] = "en",
    depth: Annotated[
        int, typer.Option("--depth", metavar="N", min=0, max=10, help="Levels of subcategories to include.")
    ] = 0,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Write the adults of a Wikipedia category to a names file, for you to review."""
    from facemill.pipelines.crawl.wikipedia import people_in, write_names
    from facemill.terminal import Bar, say, show_table, warn

    settings = settings_from(config, set_, {"crawl.contact": contact})
    if out.exists():
        raise UsageError(f"{out} already exists, and may have been reviewed. Remove it, or name another file.")
    with Bar() as bar:
        people, left_out = people_in(category, language, depth, settings.crawl, bar)
    write_names(people, out)
    show_table(("", "left out"), ((count, reason) for reason, count in left_out.most_common()))
    if unchecked := [person.name for person in people if not person.born]:
        warn(f"No date of birth, so check their age yourself: {', '.join(unchecked[:20])} ({len(unchecked):,} in all).")
    say(f"Wrote {counted(len(people), 'names')} to {out}. Review the list before you crawl it.", "bold")
