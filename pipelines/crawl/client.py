"""yt-dlp as a library. Every request that it makes keeps to `RateLimiter`, and every failure is a `FetchError`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from yt_dlp import YoutubeDL
from yt_dlp.networking import HEADRequest, Request
from yt_dlp.networking.exceptions import HTTPError, SSLError, TransportError
from yt_dlp.utils import is_html

from facemill.pipelines.crawl.errors import FetchError, classify, tidied
from facemill.pipelines.crawl.rate_limiter import RateLimiter
from facemill.pipelines.crawl.runtime import RUNTIMES
from facemill.pipelines.crawl.settings import CrawlSettings, is_url
from facemill.pipelines.crawl.sites import Info, corrected, look_up_url
from facemill.pipelines.crawl.urls import YOUTUBE, host_of, is_within, site_of
from facemill.pipelines.registry import cache_folder

_USABLE = "[format_id!~='-sr(-|$)'][format_note!*=?upscaled][protocol~='^(https?|m3u8|http_dash)']"
_BLOCK_BYTES = 1 << 16
_MAX_HOPS = 8
_MAX_WARNINGS = 6

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())
_log.propagate = False  # yt-dlp's lines hold searched names, which must not reach a flow's logs


class NoRoomError(FetchError):
    def __init__(self) -> None:
        super().__init__("refused", "too large")


def is_list(record: Info) -> bool:
    return record.get("_type") in ("playlist", "multi_video", "compat_list")


def is_reference(record: Info) -> bool:
    return record.get("_type") in ("url", "url_transparent")


class YtDlpClient(YoutubeDL):  # type: ignore[misc]
    """For one thread, in a `with` block."""

    def __init__(self, settings: CrawlSettings, limiter: RateLimiter) -> None:
        self._settings, self._limiter = settings, limiter
        self._room_bytes: float | None = None  # set while a video is being downloaded
        self._warnings: list[str] = []
        sleeps = dict.fromkeys(("http", "fragment", "extractor"), lambda n: limiter.backoff_s(n))
        super().__init__(
            {
                "format": f"bv{_USABLE}/bv*{_USABLE}",
                "format_sort": [f"res:{settings.resolution_px}", "vcodec:h264"],
                "check_formats": False,
                "noplaylist": True,  # a link to a video within a playlist means that video
                "geo_bypass": False,  # by default yt-dlp forges a header to get round regional blocks
                "js_runtimes": {name: {} for name in RUNTIMES},
                "retries": settings.retries,
                "fragment_retries": settings.retries,
                "extractor_retries": settings.retries,  # for faults that arrive as HTTP 200
                "extractor_args": {"youtube": {"raise_incomplete_data": ["true"]}},  # or a list just ends there
                "retry_sleep_functions": sleeps,
                "skip_unavailable_fragments": False,
                "hls_prefer_native": True,
                "socket_timeout": 30,
                "buffersize": _BLOCK_BYTES,
                "noresizebuffer": True,
                "progress_hooks": [self._watch_size],
                "cachedir": str(cache_folder() / "yt-dlp"),
                "logger": _log,
                "noprogress": True,
                "color": "never",
            }
        )

    def look_up(self, url: str) -> Info:
        """The full record of a video, or the start of a list, with nothing downloaded."""
        self._warnings.clear()
        outer: Info = {}
        record: Info = {"_type": "url", "url": look_up_url(url)}
        with self._classifying_errors(url):
            if site_of(url) == YOUTUBE:
                self._limiter.wait(YOUTUBE, "look-up", self._settings.youtube_pause_s)
            for _ in range(_MAX_HOPS):
                sites = self._settings.sites
                if sites and is_url(record["url"]) and not is_within(host := host_of(record["url"]), sites):
                    raise FetchError("final", f"it leads to {host}, which is not in crawl.sites")
                if record["_type"] == "url_transparent":
                    outer = {k: record[k] for k in ("title", "uploader", "license") if record.get(k)} | outer
                record = self.extract_info(record["url"], download=False, ie_key=record.get("ie_key"), process=False)
                if not record:
                    raise FetchError("transient", "the site gave no record of it")
                if not is_reference(record):
                    return corrected(outer | dict(record), self)
            raise FetchError("transient", "it redirects without end")

    def entries(self, url: str, listing: Info) -> Iterator[Info]:
        """A list's entries, a channel's tabs flattened. Further pages are fetched only as they are needed."""
        with self._classifying_errors(url):
            for entry in filter(None, listing.get("entries") or ()):
                yield from self.entries(url, entry) if is_list(entry) else [entry]

    def with_format(self, url: str, record: Info) -> Info:
        """The record with the chosen format's fields, and a date worked out from whatever the site gave."""
        with self._classifying_errors(url):
            defaults = {"extractor": "generic", "extractor_key": "Generic", "webpage_url": url}
            return dict(self.process_ie_result(defaults | record | {"additional_urls": None}, download=False))

    def sound_of(self, record: Info) -> Info | None:
        """From `with_format`'s record, that of the best sound. None if the video holds its own, or there is none."""
        if record.get("acodec") != "none":
            return None
        sound = self._select_formats(
            record.get("formats") or [], self.build_format_selector(f"ba{_USABLE}/wa*{_USABLE}")
        )
        own = {key for each in record.get("formats") or () for key in each}
        return {key: value for key, value in record.items() if key not in own} | sound[0] if sound else None

    def fetch(self, url: str, record: Info, file: Path, room_bytes: float) -> None:
        """Download the chosen format, resuming after a cut. `NoRoomError` comes before `room_bytes` are passed."""
        if (record.get("filesize") or 0) > room_bytes:
            raise NoRoomError
        with self._classifying_errors(url, trust_404=bool(record.get("direct"))):  # a site's media addresses expire
            if not record.get("direct"):
                self._limiter.wait(site_of(url), "download", self._settings.download_pause_s)
            self._room_bytes = room_bytes
            try:
                finished, _ = self.dl(str(file), record)
            finally:
                self._room_bytes = None
            if not (finished and file.is_file() and file.stat().st_size):
                raise FetchError("transient", "the download ended without a file")
            with file.open("rb") as reader:
                if is_html(reader.read(512)):
                    raise FetchError("transient", "the site sent a web page in place of the video")

    def confirm(self, url: str, direct: bool) -> Info:
        """Raise unless the video is still published. Returns its record, of which a direct link has none."""
        if not direct:
            return self.look_up(url)
        with self._classifying_errors(url):
            try:
                self.urlopen(HEADRequest(url)).close()
            except HTTPError:  # servers answer HEAD in odd ways, so only a GET is believed
                self.urlopen(Request(url, headers={"Range": "bytes=0-0"})).close()
        return {}

    def report_warning(self, message: object, only_once: bool = False) -> None:
        self._warnings.append(tidied(str(message)))

    def urlopen(self, req: Any) -> Any:
        """yt-dlp itself never tries again after a 429, and does not read `Retry-After`."""
        host, downloading = site_of(req if isinstance(req, str) else req.url), self._room_bytes is not None
        for attempt in count():
            self._limiter.wait(host, "request", 0 if downloading else self._settings.request_pause_s)
            try:
                return super().urlopen(req)
            except (HTTPError, TransportError) as error:
                status = getattr(error, "status", None)
                if isinstance(error, SSLError) or status not in (None, 429, 500, 502, 503, 504):
                    raise
                self._limiter.back_off(host, attempt, error.response.headers.get("Retry-After") if status else None)
                if attempt == self._settings.retries:
                    if downloading or status == 429 or host == YOUTUBE:  # or yt-dlp would go on, with tries of its own
                        raise classify(error) from error
                    raise
                if status:
                    error.close()
        raise AssertionError

    @contextmanager
    def _classifying_errors(self, url: str, trust_404: bool = True) -> Iterator[None]:
        self._limiter.check(site_of(url))
        try:
            yield
        except Exception as error:  # noqa: BLE001 - an extractor may raise anything at a page that it did not expect
            # YouTube says in words that a video is gone, and its API sometimes answers 404 by mistake.
            failure = classify(error, trust_404=trust_404 and site_of(url) != YOUTUBE)
            failure.warnings = list(dict.fromkeys(self._warnings))[-_MAX_WARNINGS:]
            raise failure from None

    def _watch_size(self, state: Info) -> None:
        if self._room_bytes is not None and state["status"] == "downloading":
            size_bytes = state.get("total_bytes") or state["downloaded_bytes"] + _BLOCK_BYTES
            if size_bytes > self._room_bytes:
                raise NoRoomError
