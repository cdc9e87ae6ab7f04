"""Why a video was not had, in terms of what to do next. yt-dlp tells most causes apart only by their wording."""

import errno
import re
from typing import Literal

from yt_dlp.networking.exceptions import HTTPError
from yt_dlp.utils import DownloadCancelled, GeoRestrictedError, UnsupportedError

Kind = Literal["transient", "final", "gone", "blocked", "refused"]

_BOT_CHECK = re.compile(r"not a (?:ro)?bot|no bot|captcha|anti-bot|bot check|unusual traffic", re.I)
_THROTTLED = re.compile(r"rate.?limit", re.I)
_LATER = re.compile(r"try again|temporar|will begin|premieres? in|still being processed|timed out", re.I)
_GONE = re.compile(
    r"private video|video is private|(?:been|was) (?:removed|deleted|terminated)|no longer available|does not exist"
    r"|video (?:is )?unavailable|video is not available",
    re.I,
)
_REGIONAL = re.compile(r"your (?:country|location|region)", re.I)
_CLOSED = re.compile(r"sign in|log ?in|members.only|drm|format is not available|no video formats", re.I)
# yt-dlp's advice on cookies, proxies and impersonation is about getting round a block, which facemill never does.
_ADVICE = re.compile(
    r"\s*(?:Use --cookies|You might want|; please report|It is recommended|\(caused by|; see ).*", re.S
)


class FetchError(DownloadCancelled):  # type: ignore[misc]
    """Derived from the one exception that yt-dlp lets through unchanged."""

    def __init__(self, kind: Kind, reason: str, setting: str = "") -> None:
        super().__init__(reason)
        self.kind, self.reason, self.setting = kind, reason, setting


def classify(error: Exception) -> FetchError:
    """What is not known to be final is transient: another try costs little, and a wrong `gone` costs data."""
    causes: list[BaseException] = [error]
    while (cause := _cause(causes[-1])) and cause not in causes:
        causes.append(cause)
    if ours := next((cause for cause in causes if isinstance(cause, FetchError)), None):
        return ours
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise cause  # no fault of the video's, and the next one would fare no better
    said = re.sub(r"^(?:ERROR:\s*)?(?:\[download\]\s*|\[[^]]+\] (?:\S+: )?)?", "", _ADVICE.sub("", str(error)))
    said = " ".join(said.split())[:500] or type(error).__name__
    if _BOT_CHECK.search(said):
        return FetchError("blocked", "the site asks for proof that this is no bot")
    if _THROTTLED.search(said):
        return FetchError("blocked", "the site has rate-limited this address")
    if answer := next((cause for cause in causes if isinstance(cause, HTTPError)), None):
        return of_status(answer.status, answer.reason)
    if any(isinstance(cause, UnsupportedError) for cause in causes):
        return FetchError("final", "there is no video at this address")
    if any(isinstance(cause, GeoRestrictedError) for cause in causes) or _REGIONAL.search(said):
        return FetchError("final", "it is not available in this country")
    if _LATER.search(said):
        return FetchError("transient", said)
    if _GONE.search(said):
        return FetchError("gone", said)
    return FetchError("final" if _CLOSED.search(said) else "transient", said)


def of_status(status: int, phrase: str) -> FetchError:
    reason = f"HTTP {status} {phrase}".strip()
    if status in (404, 410):
        return FetchError("gone", reason)
    # Sites answer 403 when a signed media address has expired.
    return FetchError("transient" if status >= 500 or status in (403, 408, 429) else "final", reason)


def _cause(error: BaseException) -> BaseException | None:
    attached = (getattr(error, "exc_info", None) or (None, None))[1]
    cause = getattr(error, "cause", None) or attached or error.__cause__
    return cause if isinstance(cause, BaseException) else None
