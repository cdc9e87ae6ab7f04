"""What a crawl, or a build of URLs, is to visit. Each is checked before the first request."""

from collections.abc import Sequence

from facemill.common.errors import UsageError
from facemill.pipelines.crawl.crawler import CrawlTargets
from facemill.pipelines.crawl.names import read_names
from facemill.pipelines.crawl.rules import CrawlRules
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.settings import BuildSettings


def targets_of_urls(urls: Sequence[str], settings: BuildSettings, crawl: CrawlSettings) -> CrawlTargets:
    """A direct link to a file is like a local file: no licence is asked of it."""
    rules = CrawlRules(crawl, settings.limits, listed=True, own_licence=settings.video.licence)
    targets = CrawlTargets([], urls, rules)
    targets.check()
    return targets


def targets_of_crawl(settings: BuildSettings, crawl: CrawlSettings) -> CrawlTargets:
    """The names in the file `crawl.names`, and `crawl.urls`."""
    if not crawl.has_targets:
        raise UsageError("There is nothing to crawl. Give --names FILE or --url URL (crawl.names or crawl.urls).")
    names = read_names(crawl.names) if crawl.names else []
    targets = CrawlTargets(names, crawl.urls, CrawlRules(crawl, settings.limits, listed=True))
    targets.check()
    return targets
