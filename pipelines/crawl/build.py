"""The ways in that commands and flows call. yt-dlp is imported only once there is something for it to do."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.pipelines.crawl.settings import CrawlSettings, is_url
from facemill.pipelines.jobs import Executor
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.build import build
from facemill.storage.dataset import Dataset
from facemill.storage.funnel import total
from facemill.storage.records import Source

if TYPE_CHECKING:
    from facemill.pipelines.crawl.crawler import CrawlTargets


def build_sources(
    sources: Sequence[str],
    dataset: Dataset,
    settings: BuildSettings,
    crawl: CrawlSettings,
    executor: Executor,
    progress: Progress,
) -> Report:
    """Build files, folders and URLs. A direct link to a file is like a local file: no licence is asked of it."""
    urls, paths = [s for s in sources if is_url(s)], [Path(s) for s in sources if not is_url(s)]
    if other := next((source for source in sources if "://" in source and not is_url(source)), None):
        raise UsageError(f"{other} is neither a path nor a URL that starts with https:// or http://.")
    if not urls:
        return build(paths, dataset, settings, executor, progress)

    from facemill.pipelines.crawl.crawler import CrawlTargets, download_and_build
    from facemill.pipelines.crawl.rules import CrawlRules

    targets = CrawlTargets(
        [], urls, CrawlRules(crawl, settings.limits, listed=True, own_licence=settings.video.licence)
    )
    targets.check()
    local = [build(paths, dataset, settings, executor, progress)] if paths else []
    return combined([*local, *download_and_build(targets, dataset, settings, executor, progress)])


def crawl(
    dataset: Dataset, settings: BuildSettings, crawl: CrawlSettings, executor: Executor, progress: Progress
) -> Report:
    """Search for `crawl.names`, go through `crawl.urls`, and build what may be taken."""
    from facemill.pipelines.crawl.crawler import download_and_build

    return combined(download_and_build(_targets(settings, crawl), dataset, settings, executor, progress))


def dry_run(
    dataset: Dataset, settings: BuildSettings, crawl: CrawlSettings, progress: Progress
) -> tuple[list[Source], Report]:
    """What `crawl` would download, and its account of the rest."""
    from facemill.pipelines.crawl.crawler import preview

    return preview(_targets(settings, crawl), dataset, progress)


def _targets(settings: BuildSettings, crawl: CrawlSettings) -> "CrawlTargets":
    from facemill.pipelines.crawl.crawler import CrawlTargets
    from facemill.pipelines.crawl.names import read_names
    from facemill.pipelines.crawl.rules import CrawlRules

    if not crawl.has_targets:
        raise UsageError("There is nothing to crawl. Give --names FILE or --url URL (crawl.names or crawl.urls).")
    names = read_names(crawl.names) if crawl.names else []
    targets = CrawlTargets(names, crawl.urls, CrawlRules(crawl, settings.limits, listed=True))
    targets.check()
    return targets


def combined(reports: Sequence[Report]) -> Report:
    """One report of several steps, the last of which knows the dataset as it now is."""
    outcomes = {outcome for report in reports for outcome in report.outcomes}
    return reports[-1].model_copy(
        update={
            "changed": any(report.changed for report in reports),
            "outcomes": {name: sum(report.outcomes.get(name, 0) for report in reports) for name in sorted(outcomes)},
            "unchanged": sum(report.unchanged for report in reports),
            "samples": sum(report.samples for report in reports),
            "funnel": total(report.funnel for report in reports),
            "problems": [problem for report in reports for problem in report.problems],
            "notes": list(dict.fromkeys(note for report in reports for note in report.notes)),
        }
    )
