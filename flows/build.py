"""The flow `build-tracklets`, and its nightly run."""

from facemill.api import adding
from facemill.common.errors import UsageError
from facemill.flows.deployments import Deployment
from facemill.flows.running import close_with, facemill_flow, running
from facemill.pipelines.report import Report, combined
from facemill.settings import Settings


@facemill_flow("build-tracklets")
def build_tracklets(
    dataset: str,
    sources: list[str] | str = [],  # noqa: B006
    crawl: bool = False,
    settings: Settings | None = None,
    rebuild: bool = False,
) -> Report:
    """Turn videos into face tracklets, with a task for each video.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        sources: Video files, folders and URLs.
        crawl: Also crawl the names and channels of the crawl settings.
        settings: Changes to the deployment's settings.
        rebuild: Build stored sources again, though no setting differs.
    """
    if not sources and not crawl:
        raise UsageError("There is nothing to build. Give `sources`, or set `crawl`.")
    with running(settings) as run:
        reports = [adding.build(sources, dataset, rebuild=rebuild, **run)] if sources else []
        if crawl:
            reports.append(adding.crawl(dataset, rebuild=rebuild, **run))
    return close_with(combined(reports))


def deployments(settings: Settings) -> list[Deployment]:
    sources, crawl = settings.schedule.nightly_sources, settings.crawl.has_targets
    nightly = Deployment(
        build_tracklets,
        "nightly",
        description="Crawl the names and channels of the settings, and build what is new.",
        parameters={"sources": sources, "crawl": crawl or not sources},
        cron=settings.schedule.nightly_cron if sources or crawl else "",
        limit=1,  # two crawls at once would ask twice as much of each site
    )
    return [Deployment(build_tracklets), nightly]
