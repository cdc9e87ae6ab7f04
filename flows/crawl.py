"""The flow `crawl-interviews`."""

from pathlib import Path

from facemill.common.errors import FacemillError
from facemill.common.markdown import markdown_table
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.progress import RunProgress
from facemill.flows.running import DEFAULTS, close_with, facemill_flow, running
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.report import Report
from facemill.settings import Settings
from facemill.storage.dataset import Dataset

_LISTED_VIDEOS = 1000


@facemill_flow("crawl-interviews")
def crawl_interviews(
    dataset: str,
    names: str | None = None,
    urls: list[str] | None = None,
    dry_run: bool = False,
    settings: Settings = DEFAULTS,
) -> Report:
    """Find openly licensed interviews by name, channel or playlist, and build them, with a task for each video.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        names: A text or CSV file of names. With neither this nor `urls`, those of the crawl settings are used.
        urls: Channels, playlists and videos.
        dry_run: Only list what would be taken.
        settings: Changes to the deployment's settings.
    """
    from facemill.pipelines.crawl import build
    from facemill.pipelines.video.in_worker import PRELOAD

    crawl = settings.crawl.aimed_at(Path(names) if names else None, urls)
    if dry_run:
        return _preview(Dataset(dataset), settings, crawl)
    with running(settings, PRELOAD) as (executor, progress):
        report = build.crawl(Dataset(dataset), settings, crawl, executor, progress)
    return close_with(report)


def _preview(dataset: Dataset, settings: Settings, crawl: CrawlSettings) -> Report:
    from facemill.pipelines.crawl.build import dry_run

    with RunProgress() as progress:
        taken, report = dry_run(dataset, settings, crawl, progress)
        for problem in report.problems:
            progress.note(f"{problem.outcome}: {problem.origin}: {problem.reason}")
        for note in (*report.notes, title := f"Videos that would be downloaded: {len(taken):,}"):
            progress.note(note)
    # No names or titles: an erasure does not reach Prefect's database.
    rows = [(source.origin, round(source.duration_s), source.licence) for source in taken[:_LISTED_VIDEOS]]
    publish("crawl-plan", title, markdown_table(("URL", "seconds", "licence"), rows))
    if report.failures:
        raise FacemillError(f"{report.failures[0].origin}: {report.failures[0].reason}")
    return report


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(crawl_interviews, limit=1)]  # two crawls at once would ask twice as much of each site
