"""When a host may be asked: pacing, `Retry-After`, back-off, and leaving it alone once it objects."""

import email.utils
import time
from contextlib import suppress
from datetime import UTC, datetime

from facemill.common.progress import Progress
from facemill.pipelines.crawl.errors import FetchError
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.files import id_of
from facemill.pipelines.registry import cache_folder
from facemill.storage.store import LocalStore

_ANNOUNCED_WAIT_S = 15


def parse_retry_after(retry_after: str | None) -> float:
    """A `Retry-After` header holds either seconds or a date."""
    if retry_after and retry_after.strip().isdecimal():
        return min(float(retry_after), 365 * 86400)
    try:
        return max(0.0, email.utils.parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    except ValueError:
        return 0.0


class RateLimiter:
    def __init__(self, settings: CrawlSettings, progress: Progress) -> None:
        self._settings, self._progress = settings, progress
        self.stopped: dict[str, str] = {}
        """The hosts that this run asks no more, and why."""
        self._last: dict[tuple[str, str], float] = {}
        self._not_before: dict[str, float] = {}
        self._long_waits = LocalStore(cache_folder() / "waits")  # a site addresses them to the machine, not a dataset

    def check(self, host: str) -> None:
        """Raise if the host is to be left alone."""
        if host not in self._not_before:
            self._not_before[host] = 0
            with suppress(FileNotFoundError):
                if (until := float(self._long_waits.read(id_of(host)))) > time.time():
                    self._stop_until(host, until)
        if host in self.stopped:
            raise FetchError("blocked", self.stopped[host])

    def wait(self, host: str, purpose: str, pause_s: float) -> None:
        """Sleep until `pause_s` after the last turn with this purpose, and until any back-off is over."""
        self.check(host)
        due = max(self._last.get((host, purpose), -pause_s) + pause_s, self._not_before[host])
        time.sleep(max(0.0, due - time.monotonic()))
        self._last[host, purpose] = time.monotonic()

    def backoff_s(self, attempt: int) -> float:
        return min(self._settings.backoff_s * 2.0**attempt, self._settings.max_wait_s)

    def back_off(self, host: str, attempt: int, retry_after: str | None) -> None:
        """Put off the next request to a host that is struggling or has asked for a rest."""
        asked_s = parse_retry_after(retry_after)
        if asked_s > self._settings.max_wait_s:
            self._long_waits.write(id_of(host), str(time.time() + asked_s).encode())
            self._stop_until(host, time.time() + asked_s)
            self.check(host)
        if asked_s >= _ANNOUNCED_WAIT_S:
            self._progress.note(f"{host} asks for a wait of {asked_s:.0f} s.")
        self._not_before[host] = time.monotonic() + max(asked_s, self.backoff_s(attempt))

    def _stop_until(self, host: str, until: float) -> None:
        self.stopped[host] = f"the site asked for a rest until {datetime.fromtimestamp(until, UTC):%Y-%m-%d %H:%M} UTC"
