"""URLs: which site each belongs to, how it is recorded, and how a search is asked for."""

import re
from collections.abc import Iterable
from urllib.parse import quote_plus, urlsplit

from facemill.common.errors import UsageError
from facemill.pipelines.crawl.settings import CrawlSettings, is_url

# YouTube's own filters, as its results page encodes them: videos only, with or without Creative Commons only.
_OPEN_VIDEOS = "https://www.youtube.com/results?search_query={query}&sp=EgQQATAB"
_ALL_VIDEOS = "https://www.youtube.com/results?search_query={query}&sp=EgIQAQ%3D%3D"

YOUTUBE = "youtube.com"
_YOUTUBE_HOSTS = (YOUTUBE, "youtu.be", "youtube-nocookie.com", "ytsearch")


def host_of(url: str) -> str:
    """Empty for a malformed URL. A yt-dlp search is known by its prefix."""
    if not is_url(url):
        return url.partition(":")[0].rstrip("0123456789")
    try:
        return (urlsplit(url).hostname or "").removeprefix("www.").removeprefix("m.")
    except ValueError:
        return ""


def site_of(url: str) -> str:
    """The host, with all of YouTube's as one, since it counts their requests together."""
    return YOUTUBE if is_within(host := host_of(url), _YOUTUBE_HOSTS) else host


def is_within(host: str, sites: Iterable[str]) -> bool:
    return any(f".{host}".endswith(f".{site.removeprefix('www.')}") for site in sites)


def without_password(text: str) -> str:
    """For the ledger and for messages."""
    return re.sub(r"(?<=://)[^/?#\s]*@", "", text)


def checked(urls: Iterable[str]) -> list[str]:
    """The URLs that an operator typed, each once."""
    unique = list(dict.fromkeys(url.strip() for url in urls))
    for url in unique:
        if not (is_url(url) and host_of(url)):
            raise UsageError(f"{without_password(url)} is not a valid URL that starts with https:// or http://.")
    return unique


def search_url(query: str, settings: CrawlSettings) -> str:
    template = settings.search
    if template == "youtube":
        template = _ALL_VIDEOS if "any" in settings.licences else _OPEN_VIDEOS
    if is_url(template):
        return template.replace("{query}", quote_plus(query))
    return f"{template}{settings.results_per_query}:{query}"
