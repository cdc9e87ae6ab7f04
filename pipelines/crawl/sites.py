"""Corrections to what yt-dlp reports of particular sites."""

import json
from typing import Any
from urllib.parse import quote, unquote

from yt_dlp import YoutubeDL
from yt_dlp.networking import Request
from yt_dlp.utils import clean_html
from yt_dlp.utils.traversal import traverse_obj

from facemill.pipelines.crawl.errors import FetchError

Info = dict[str, Any]
"""yt-dlp's record of a video or a list."""

UPLOADER_IS_NOT_AUTHOR = ("archive.org", "commons.wikimedia.org")
_ARCHIVE_PAGE = "https://archive.org/details/"
_COMMONS_API = "https://commons.wikimedia.org/w/api.php"


def corrected(record: Info, client: YoutubeDL) -> Info:
    """The record with the author to credit in `uploader`, and each video's own licence and address."""
    match record.get("extractor_key"):
        case "Youtube" if "formats" in record and not record.get("channel"):
            # Both come from one request, whose failure is only a warning to yt-dlp.
            raise FetchError("transient", "YouTube sent the video without its channel and licence")
        case "ArchiveOrg":
            return _from_archive(record)
        case "Wikimedia":
            return record | {"uploader": _commons_author(record, client)}
    return record


def look_up_url(url: str) -> str:
    """The ledger knows a video within a page as `page#id`. On archive.org, that id is also the file's own page."""
    page, _, video_id = url.partition("#")
    return _ARCHIVE_PAGE + quote(video_id) if video_id.startswith(f"{page.removeprefix(_ARCHIVE_PAGE)}/") else url


def author_of(record: Info) -> str:
    return str(record.get("uploader") or record.get("channel") or record.get("creator") or "")


def _from_archive(item: Info) -> Info:
    """An item has one licence and one address for all its files, and its `uploader` is an e-mail address."""

    def credited(record: Info) -> Info:
        return record | {"uploader": ", ".join(record.get("creators") or ())}

    if "entries" in item:
        shared = {key: item.get(key) for key in ("license", "creators", "release_date", "timestamp")}
        return credited(item) | {"entries": [credited(shared | entry) for entry in item["entries"]]}
    return credited(item) | {"webpage_url": _ARCHIVE_PAGE + quote(item["id"])}


def _commons_author(record: Info, client: YoutubeDL) -> str:
    """The credit that the file's page asks for, or else its author. yt-dlp gives only the account that uploaded it."""
    title = f"File:{unquote(record['display_id'])}"
    query = {"action": "query", "format": "json", "titles": title, "prop": "videoinfo", "viprop": "extmetadata"}
    headers = traverse_obj(record, ("formats", 0, "http_headers"))  # Wikimedia refuses a browser's User-Agent
    with client.urlopen(Request(_COMMONS_API, headers=headers, query=query)) as response:
        metadata = traverse_obj(json.load(response), ("query", "pages", ..., "videoinfo", 0, "extmetadata", any))
    if not metadata:
        raise FetchError("transient", "Wikimedia Commons did not say who made it")
    credit = traverse_obj(metadata, (("Attribution", "Artist"), "value", {clean_html}, filter, any))
    return " ".join((credit or "").split())
