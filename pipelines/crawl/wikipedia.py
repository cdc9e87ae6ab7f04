"""The people of a Wikipedia category, less any who may be under 18 by Wikidata's dates."""

import calendar
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.crawl.checkpoint import Checkpoint
from facemill.pipelines.crawl.errors import FetchError
from facemill.pipelines.crawl.rate_limiter import RateLimiter
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.crawl.urls import host_of
from facemill.pipelines.files import id_of
from facemill.storage.store import LocalStore
from facemill.storage.tables import spreadsheet_cell

_ADULT_YEARS = 18
_ENTITIES_PER_CALL = 50
_CATEGORY_NAMESPACE = 14
_INSTANCE_OF, _BORN, _DIED, _HUMAN = "P31", "P569", "P570", "Q5"
_PROPERTIES = (_INSTANCE_OF, _BORN, _DIED)
_PAGE_ADDRESS = re.compile(r"https?://([a-z-]+)\.(?:m\.)?wikipedia\.org/wiki/[^:/]+(?::|%3A)([^?#]+).*", re.I)

Json = dict[str, Any]
Day = tuple[int, int, int]
"""Year, month and day. Unlike a `date`, it may be BC."""


@dataclass(frozen=True)
class WikipediaPerson:
    name: str
    born: str
    """The year, or empty where Wikidata has none, so that the age is unchecked."""
    article: str


def people_in(
    category: str, language: str, depth: int, settings: CrawlSettings, progress: Progress
) -> tuple[list[WikipediaPerson], Counter[str]]:
    """The people to list, and the number of articles left out for each reason. `category` may be the page's URL."""
    if not re.fullmatch(r"[!-~]+@[!-~]+\.[!-~]+|https?://[!-~]+", settings.contact.strip()):
        raise UsageError("Wikimedia asks who is using its API. Give your e-mail address or web page with --contact.")
    if address := _PAGE_ADDRESS.fullmatch(category.strip()):
        language, category = address[1].lower(), unquote(address[2])
    if not re.fullmatch(r"[a-z-]{2,12}", language):
        raise UsageError(f"'{language}' is not the code of a Wikipedia, such as en or de.")
    title = "Category:" + re.sub(r"(?i)^category:", "", category.replace("_", " ").strip())
    people, left_out = [], Counter[str]()
    url = settings.wikipedia_api.replace("{language}", language)
    checkpoint = Checkpoint("names", id_of(url + title))
    with _http_client(settings.contact.strip()) as http:
        api = _Api(http, settings, RateLimiter(settings, progress), checkpoint, dict(checkpoint.load()))
        progress.start("Reading the category", None)
        articles = list(api.articles(url, title, depth).items())
        if not articles:
            checkpoint.clear()
            raise UsageError(
                f"{title} has no articles on the {language} Wikipedia. Check its spelling, or add --depth."
            )
        progress.start("Checking ages", len(articles))
        for start in range(0, len(articles), _ENTITIES_PER_CALL):
            batch = articles[start : start + _ENTITIES_PER_CALL]
            claims = api.claims([item for _, item in batch if item])
            for article, item in batch:
                if reason := _why_not(claims.get(item), date.today()):
                    left_out[reason] += 1
                else:
                    born = str(max(days)[0]) if (days := _days(claims[item], _BORN, latest=True)) else ""
                    people.append(WikipediaPerson(re.sub(r"\s*\([^()]*\)$", "", article), born, article))
            progress.advance(len(batch))
    checkpoint.clear()
    return sorted(people, key=lambda person: person.article), left_out


def write_names(people: Sequence[WikipediaPerson], out: Path) -> None:
    """A sheet if `out` ends in .csv, and else one name a line."""
    text = io.StringIO()
    if out.suffix.lower() == ".csv":
        rows = [("name", "born", "article"), *((p.name, p.born, p.article) for p in people)]
        csv.writer(text).writerows(map(spreadsheet_cell, row) for row in rows)
    else:
        csv.writer(text, lineterminator="\n").writerows([person.name] for person in people)
    # Excel takes a CSV file for UTF-8 only if it starts with the mark.
    encoding = "utf-8-sig" if out.suffix.lower() == ".csv" else "utf-8"
    LocalStore(out.parent).write(out.name, text.getvalue().encode(encoding))


def _http_client(contact: str) -> httpx.Client:
    try:
        return httpx.Client(headers={"User-Agent": f"facemill/0.1 ({contact})"}, timeout=60)
    except ValueError as error:
        raise FacemillError(f"The proxy that the environment names cannot be used: {error}") from error


@dataclass(frozen=True)
class _Api:
    http: httpx.Client
    settings: CrawlSettings
    limiter: RateLimiter
    checkpoint: Checkpoint
    earlier: dict[str, Json]
    """The answers that a run which did not finish had got, by request."""

    def articles(self, url: str, category: str, depth: int) -> dict[str, str]:
        """The Wikidata item of each article, by title. Categories can contain each other, so each is read once."""
        articles: dict[str, str] = {}
        seen, level = {category}, [category]
        for _ in range(depth + 1):
            pages = [page for title in level for page in self._members(url, title)]
            for page in pages:
                if page["ns"] == 0:
                    item = page.get("pageprops", {}).get("wikibase_item")
                    articles[page["title"]] = item or articles.get(page["title"], "")
            level = sorted({page["title"] for page in pages if page["ns"] == _CATEGORY_NAMESPACE} - seen)
            seen.update(level)
        return articles

    def claims(self, items: Sequence[str]) -> dict[str, Json]:
        if not items:
            return {}
        answer = self._ask(self.settings.wikidata_api, action="wbgetentities", ids="|".join(items), props="claims")
        return dict(answer["claims"])

    def _members(self, url: str, category: str) -> Iterator[Json]:
        query = {"generator": "categorymembers", "gcmtitle": category, "gcmtype": "page|subcat", "gcmlimit": "500"}
        resume: Json | None = {"continue": ""}
        while resume:  # a page of results may be empty while more follow
            answer = self._ask(url, action="query", prop="pageprops", ppprop="wikibase_item", **query, **resume)
            yield from answer.get("query", {}).get("pages", [])
            resume = answer.get("continue")

    def _ask(self, url: str, **parameters: str) -> Json:
        if (key := id_of(repr((url, parameters)))) in self.earlier:
            return self.earlier[key]
        answer = self._request(url, parameters)
        if "entities" in answer:  # a full answer runs to megabytes
            claims = {item: entity["claims"] for item, entity in answer["entities"].items() if entity.get("claims")}
            answer = {"claims": {item: {p: held.get(p, []) for p in _PROPERTIES} for item, held in claims.items()}}
        self.checkpoint.add([key, answer])
        return answer

    def _request(self, url: str, parameters: dict[str, str]) -> Json:
        """With no `maxlag`, which is for edits: Wikidata's lag includes its query service, and may last for hours."""
        host, parameters = host_of(url), parameters | {"format": "json", "formatversion": "2"}
        try:
            for attempt in range(self.settings.retries + 1):
                self.limiter.wait(host, "request", self.settings.request_pause_s)
                retry_after = None
                try:
                    response = self.http.get(url, params=parameters)
                    retry_after, cause = response.headers.get("Retry-After"), f"HTTP {response.status_code}"
                    if response.is_success:
                        if not (error := (answer := dict(response.json())).get("error")):
                            return answer
                        cause = str(error.get("info"))
                    elif response.status_code != 429 and not response.is_server_error:
                        break
                except (httpx.HTTPError, ValueError) as failure:
                    cause = str(failure) or type(failure).__name__
                self.limiter.back_off(host, attempt, retry_after)
        except FetchError as blocked:
            cause = blocked.reason
        raise FacemillError(
            f"{host} did not answer: {cause.rstrip('.')}. No file was written. The same command goes on from here."
        )


def _why_not(claims: Json | None, today: date) -> str | None:
    if claims is None:
        return "no Wikidata item"
    if not any(value.get("id") == _HUMAN for value in _values(claims, _INSTANCE_OF)):
        return "not about one person"
    if born := _days(claims, _BORN, latest=True):
        year, month, day = max(born)
        if (year + _ADULT_YEARS, month, day) > min([(today.year, today.month, today.day), *_days(claims, _DIED)]):
            return "may be under 18, or have died under 18"
    return None


def _values(claims: Json, property_: str) -> list[Json]:
    statements = [statement for statement in claims.get(property_, []) if statement.get("rank") != "deprecated"]
    return [s["mainsnak"]["datavalue"]["value"] for s in statements if "datavalue" in s["mainsnak"]]


def _days(claims: Json, property_: str, latest: bool = False) -> list[Day]:
    """The first or the last day that each stated time may mean. Precision is 11 for a day, 9 a year, 8 a decade."""
    days = []
    for value in _values(claims, property_):
        year, month, day = map(int, value["time"].partition("T")[0].rsplit("-", 2))
        precision = value["precision"]
        if precision == 8:
            year = year // 10 * 10 + 9 * latest
        elif precision < 8:  # the 20th century is 1901 to 2000
            span = 100 if precision == 7 else 1000
            year = (year - 1) // span * span + (span if latest else 1)
        if precision < 10 or not month:
            month = 12 if latest else 1
        if precision < 11 or not day:
            day = calendar.monthrange(2000, month)[1] if latest else 1
        days.append((year, month, day))
    return days
