"""The flow `crawl-interviews`."""

from facemill.api import adding
from facemill.api.reports import CrawlPreview
from facemill.common.errors import FacemillError
from facemill.common.markdown import markdown_table
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.running import close_with, facemill_flow, log_report, running
from facemill.pipelines.report import Report
from facemill.settings import Settings

_LISTED_VIDEOS = 1000


@facemill_flow("crawl-interviews")
def crawl_interviews(
    dataset: str,
    names: str | None = None,
    urls: list[str] | None = None,
    dry_run: bool = False,
    settings: Settings | None = None,
    rebuild: bool = False,
) -> Report:
    """Find openly licensed interviews by name, channel or playlist, and build them, with a task for each video.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        names: A text or CSV file of names. With neither this nor `urls`, those of the crawl settings are used.
        urls: Channels, playlists and videos.
        dry_run: Only list what would be taken.
        settings: Changes to the deployment's settings.
        rebuild: Build stored sources again, though no setting differs.
    """
    with running(settings) as run:
        report = adding.crawl(dataset, names=names, urls=urls, dry_run=dry_run, rebuild=rebuild, **run)
    return _close_preview(report) if isinstance(report, CrawlPreview) else close_with(report)


def _close_preview(report: CrawlPreview) -> Report:
    taken, title = report.videos, f"Videos that would be downloaded: {len(report.videos):,}"
    log_report(report, title)
    # No names or titles: an erasure does not reach Prefect's database.
    rows = [(source.origin, round(source.duration_s), source.licence) for source in taken[:_LISTED_VIDEOS]]
    publish("crawl-plan", title, markdown_table(("URL", "seconds", "licence"), rows))
    if report.failures:
        raise FacemillError(f"{report.failures[0].origin}: {report.failures[0].reason}")
    return report


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(crawl_interviews, limit=1)]  # two crawls at once would ask twice as much of each site
