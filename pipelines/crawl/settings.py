"""Settings of the crawl."""

from storage.settings import Section


class CrawlSettings(Section):
    """Settings of the crawl."""
