"""Why a video was not had, in terms of what to do next. yt-dlp tells most causes apart only by their wording.

Only a specific, known statement is final. A site that blocks a crawler, or has changed, gives vague answers for videos
that are fine: another try costs little, and a wrong `gone` invites a steward to erase good samples.
"""

import errno
import re
from collections.abc import Sequence
from typing import Literal

from yt_dlp.networking.exceptions import HTTPError
from yt_dlp.utils import DownloadCancelled, GeoRestrictedError, UnsupportedError

ErrorKind = Literal["transient", "final", "gone", "blocked", "refused"]

_UPDATE = "update yt-dlp (pip install -U 'yt-dlp[default]')"
_WAIT = f"The site may be blocking this address: wait some hours, and if it lasts, {_UPDATE}"

_BOT_CHECK = re.compile(r"not a (?:ro)?bot|no bot|captcha|anti-bot|bot check|unusual traffic", re.I)
_THROTTLED = re.compile(r"rate.?limit", re.I)
_LATER = re.compile(r"try again|temporar", re.I)
_REMOVED = re.compile(
    r"private video|video is private|(?:been|was) (?:removed|deleted|terminated)"
    r"|no longer available (?:because|due to)|(?:video|playlist|channel) does not exist",
    re.I,
)
_REGIONAL = re.compile(r"your (?:country|location|region)", re.I)
_RESTRICTED = re.compile(r"confirm your age|age.restricted|members.only|channel's members", re.I)
_NO_FORMATS = re.compile(r"format is not available|no video formats", re.I)
_PREFIX = re.compile(r"^(?:ERROR:\s*)?(?:\[download\]\s*|\[[^]]+\] (?:\S+: )?)?")
# yt-dlp's advice is for its own command line, or about getting round a block, which facemill never does.
_ADVICE = re.compile(
    r"\s*(?:Use --|You might want|; please report|It is recommended|\(caused by|[.;] see |\. Retrying).*", re.S | re.I
)


class FetchError(DownloadCancelled):  # type: ignore[misc]
    """Derived from the one exception that yt-dlp lets through unchanged."""

    def __init__(self, kind: ErrorKind, reason: str, remedy: str = _WAIT) -> None:
        super().__init__(reason)
        self.kind, self.reason = kind, reason
        self.remedy = remedy
        """What to do if video after video fails in this way."""
        self.warnings: Sequence[str] = ()
        """What yt-dlp warned of on the way, which often holds the real cause."""

    def hide(self, *texts: str) -> None:
        """Take texts, such as a searched name, out of all that will be shown."""
        pattern = re.compile("|".join(map(re.escape, texts)), re.I)
        self.reason, *self.warnings = (pattern.sub("...", text) for text in (self.reason, *self.warnings))


def classify(error: Exception, *, trust_404: bool = True) -> FetchError:
    """Without `trust_404`, a 404 says nothing about the video."""
    causes: list[BaseException] = [error]
    while (cause := _cause(causes[-1])) and cause not in causes:
        causes.append(cause)
    if ours := next((cause for cause in causes if isinstance(cause, FetchError)), None):
        return ours
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise cause  # no fault of the video's, and the next one would fare no better
    said = tidied(str(error)) or type(error).__name__
    if _BOT_CHECK.search(said):
        return FetchError("blocked", "the site asks for proof that this is no bot")
    if _THROTTLED.search(said):
        return FetchError("blocked", "the site has rate-limited this address")
    if answer := next((cause for cause in causes if isinstance(cause, HTTPError)), None):
        is_gone = trust_404 and answer.status in (404, 410)
        return FetchError("gone" if is_gone else "transient", f"HTTP {answer.status} {answer.reason}".strip())
    if any(isinstance(cause, UnsupportedError) for cause in causes):
        return FetchError("transient", "yt-dlp found no video at this address")
    if any(isinstance(cause, GeoRestrictedError) for cause in causes) or _REGIONAL.search(said):
        return FetchError("final", "it is not available in this country")
    if _NO_FORMATS.search(said):
        return FetchError(
            "transient",
            f"yt-dlp found no format to download, as when a site changes: {_UPDATE}",
            "Run it again after the update",
        )
    if states_removal(said):
        return FetchError("gone", said)
    return FetchError("final" if _RESTRICTED.search(said) and not _LATER.search(said) else "transient", said)


def states_removal(said: str) -> bool:
    """Whether a site's words say that a video is private or removed. "Video unavailable" alone does not."""
    return bool(_REMOVED.search(said)) and not _LATER.search(said)


def tidied(message: str) -> str:
    """One of yt-dlp's errors or warnings, as a line for the operator."""
    return " ".join(_PREFIX.sub("", _ADVICE.sub("", message)).split())[:300]


def _cause(error: BaseException) -> BaseException | None:
    attached = (getattr(error, "exc_info", None) or (None, None))[1]
    cause = getattr(error, "cause", None) or attached or error.__cause__
    return cause if isinstance(cause, BaseException) else None
