"""Settings of the crawl."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from facemill.common.settings import Section, as_names

Licence = Literal[
    "cc0", "public-domain", "cc-by", "cc-by-sa", "cc-by-nc", "cc-by-nc-sa", "cc-by-nd", "cc-by-nc-nd", "any"
]
OPEN_LICENCES: tuple[Licence, ...] = ("cc0", "public-domain", "cc-by", "cc-by-sa")


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


class CrawlSettings(Section):
    """Which videos are looked for, which are taken, and how gently."""

    names: Path | None = None
    """A text or CSV file of the names to search for."""
    urls: tuple[str, ...] = ()
    """Channels, playlists and single videos to take."""
    queries: tuple[str, ...] = Field(("{name} interview", "{name} public interview"), min_length=1)
    """What is searched for each name."""
    search: str = "youtube"
    """Where: `youtube`, a yt-dlp search prefix such as `bilisearch`, or a results page's URL with `{query}` in it."""
    sites: Annotated[tuple[str, ...], BeforeValidator(as_names)] = ()
    """The only hosts, with their subdomains, whose pages may be asked for. Empty: those listed or searched."""
    licences: Annotated[tuple[Licence, ...], BeforeValidator(as_names)] = Field(OPEN_LICENCES, min_length=1)
    """Licences that a video may have. `any` also takes videos with an unknown licence or none."""

    videos_per_name: int = Field(5, ge=1)
    """A name with this many videos in the dataset is no longer searched."""
    results_per_query: int = Field(20, ge=1)
    """Search results looked at."""
    videos_per_list: int = Field(100, ge=1)
    """Entries looked at, from the top of a channel or playlist."""
    min_length_s: float = Field(0, ge=0)
    """Shortest video taken from a search, channel or playlist."""
    max_length_s: float = Field(3600, gt=0)
    """Longest video taken from a search, channel or playlist."""
    resolution_px: int = Field(1080, ge=144)
    """The largest format whose shorter side is at most this is taken."""

    disk_budget_gb: float = Field(10, gt=0)
    """Most space that videos waiting to be built may take, and so the largest video."""
    keep_videos: bool = False
    """Keep built videos in the dataset's `downloads/kept/`, outside the budget, to build again with new settings."""
    keep_sound: bool = False
    """Keep videos, and fetch their sound too, for face clips."""

    request_pause_s: float = Field(0.75, ge=0)
    """Least time between two requests for a site's pages."""
    youtube_pause_s: float = Field(12, ge=0)
    """Least time between two searches or look-ups on YouTube, which allows about 300 videos an hour."""
    download_pause_s: float = Field(10, ge=0)
    """Least time between the starts of two downloads from a site. Direct links to files do not wait."""
    retries: int = Field(3, ge=0, le=20)
    """Further tries within a run, after a cut connection, a server error, a 429 or an incomplete answer."""
    backoff_s: float = Field(1, ge=0)
    """Wait before the first further try. It doubles each time; a longer `Retry-After` is obeyed."""
    max_wait_s: float = Field(300, ge=0)
    """A site that asks for a longer wait is left alone until then, by later runs too."""
    retry_failed: bool = False
    """Also try again the URLs whose failure was final, or that have failed in ten runs."""
    rechecks_per_run: int = Field(100, ge=0)
    """Videos already built that a run checks are still published, taking turns day by day."""

    contact: str = ""
    """Your e-mail address or web page, which Wikimedia requires of anyone who uses its APIs."""
    wikipedia_api: str = "https://{language}.wikipedia.org/w/api.php"
    """Where categories are read."""
    wikidata_api: str = "https://www.wikidata.org/w/api.php"
    """Where dates of birth are read."""

    @property
    def has_targets(self) -> bool:
        return bool(self.names or self.urls)

    def aimed_at(self, names: Path | None, urls: list[str] | None) -> Self:
        """Whoever asks for one channel does not mean the standing list of names as well."""
        return self.model_copy(update={"names": names, "urls": tuple(urls or ())}) if names or urls else self

    @field_validator("urls", "queries", mode="before")
    @classmethod
    def _one_is_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("names", mode="before")
    @classmethod
    def _empty_is_none(cls, given: Any) -> Any:
        return given or None

    @field_validator("sites")
    @classmethod
    def _are_hosts(cls, sites: tuple[str, ...]) -> tuple[str, ...]:
        if wrong := [site for site in sites if not re.fullmatch(r"[\w.-]+", site)]:
            raise ValueError(f"'{wrong[0]}' is not a host such as youtube.com")
        return sites

    @field_validator("queries")
    @classmethod
    def _hold_the_name(cls, queries: tuple[str, ...]) -> tuple[str, ...]:
        if wrong := [query for query in queries if "{name}" not in query]:
            raise ValueError(f"'{wrong[0]}' lacks {{name}}; a crawl covers only the people listed")
        return queries

    @field_validator("search")
    @classmethod
    def _is_a_search(cls, search: str) -> str:
        if not (re.fullmatch(r"[a-z]+", search) or (is_url(search) and "{query}" in search)):
            raise ValueError("give youtube, a yt-dlp search prefix, or a URL with {query} in it")
        return search

    @property
    def keeps_videos(self) -> bool:
        return self.keep_videos or self.keep_sound
