"""From names and listed URLs to the videos that should be downloaded. Nothing is downloaded here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from urllib.parse import quote_plus

from facemill.common.progress import Progress
from facemill.pipelines.crawl.candidates import Candidate
from facemill.pipelines.crawl.client import YtDlpClient, is_list, is_reference
from facemill.pipelines.crawl.errors import FetchError
from facemill.pipelines.crawl.ledger import UrlLedger, UrlRow
from facemill.pipelines.crawl.reporter import CrawlReporter
from facemill.pipelines.crawl.rules import CrawlRules, Refusal
from facemill.pipelines.crawl.settings import is_url
from facemill.pipelines.crawl.sites import Info
from facemill.pipelines.crawl.urls import host_of, is_within, search_url, without_password
from facemill.pipelines.files import id_of
from facemill.storage.dataset import Dataset
from facemill.storage.records import is_frozen
from facemill.storage.steward.erased import load_erased

_UNAPPROVED = Refusal("on a site that is not approved", "crawl.sites", transient=True)
_LEFT = "Names and URLs left for the next run, because their site was stopped"


@dataclass
class Discovery:
    """Lazy: whoever takes a candidate tells `ledger` what became of it before asking for the next."""

    client: YtDlpClient
    ledger: UrlLedger
    reporter: CrawlReporter
    dataset: Dataset
    rules: CrawlRules
    """For the URLs that the operator listed."""
    is_outdated: Callable[[str], bool] = lambda source_id: False
    """Whether this run's settings ask for other samples of a stored video."""
    kept: frozenset[str] = frozenset()
    lacking_sound: frozenset[str] = frozenset()
    """Kept videos that are downloaded again, if they are listed and to be built again."""
    """The sources whose videos are at hand. Their candidates come without a record."""
    built: list[UrlRow] = field(default_factory=list)
    """The videos that earlier runs found and built."""
    built_listed: list[tuple[UrlRow, str]] = field(default_factory=list)
    """The same for those that the operator listed, each with its URL as given."""
    seen: set[str] = field(default_factory=set)
    """The URLs that this run has dealt with."""

    def __post_init__(self) -> None:
        self._settings, self._erased = self.rules.settings, load_erased(self.dataset)
        self._found = replace(self.rules, listed=False, own_licence=None)

    def candidates(self, names: Sequence[str], urls: Sequence[str], progress: Progress) -> Iterator[Candidate]:
        progress.start("Crawling", len(names) + len(urls))
        for url in urls:
            yield from self._visit(Candidate(url, self.rules))
            progress.advance(1)
        for number, name in enumerate(names, 1):
            if self._erased.denies_name("searched", name):
                self.reporter.add_problem(
                    f"name {number} of the list", "erased", "it stays refused; take it off the list"
                )
            else:
                yield from self._search(name, number)
            progress.advance(1)

    def _search(self, name: str, number: int) -> Iterator[Candidate]:
        def is_full() -> bool:
            count = sum(known.counts_towards_quota for known in self.ledger.found_by(name))
            return count >= self._settings.videos_per_name

        for known in self._pending(self.ledger.found_by(name)):
            if known.counts_towards_quota or not is_full():
                yield from self._revisit(search_url(name, self._settings), known, Candidate("", self._found, name))
        for query in self._settings.queries:
            if is_full():
                return
            url = search_url(query.replace("{name}", name), self._settings)
            if self.reporter.is_stopped(url):
                self.reporter.counts[_LEFT] += 1
                return
            try:
                results = self.client.entries(url, self.client.look_up(url))
                for entry in islice(results, self._settings.results_per_query):
                    yield from self._visit_entry(url, entry, Candidate("", self._found, name))
                    if is_full() or self.reporter.is_stopped(url):
                        break
                self.reporter.record_response(url, None, "searches")
            except FetchError as error:
                error.hide(name, quote_plus(name))  # a report may end in a flow's logs, which no erasure reaches
                self.reporter.record_response(url, error, "searches")
                if error.kind != "blocked":
                    self.reporter.add_problem(f"the search for name {number} of the list", "failed", error.reason)

    def _list(self, candidate: Candidate, listing: Info) -> Iterator[Candidate]:
        self.ledger.forget(candidate.origin)
        within, page = Candidate("", self._found, listing=candidate.origin), listing.get("webpage_url") or candidate.url
        for entry in islice(self.client.entries(candidate.url, listing), self._settings.videos_per_list):
            yield from self._visit_entry(page, entry, within)
        # Those that the list no longer shows.
        for known in self._pending(self.ledger.found_by(listing=candidate.origin)):
            yield from self._revisit(page, known, within)

    def _revisit(self, page: str, known: UrlRow, within: Candidate) -> Iterator[Candidate]:
        """Visit a URL that `page` showed in an earlier run. One that was refused unseen is still held to its site."""
        is_off_site = known.outcome == "refused" and known.retry and self._is_off_site(known.origin, page)
        yield from self._visit(replace(within, url=known.origin), None, is_off_site)

    def _is_off_site(self, url: str, page: str) -> bool:
        """With no sites set, a list is trusted only for its own site. A search prefix has no site to compare."""
        return is_url(page) and not self._settings.sites and not is_within(host_of(url), [host_of(page)])

    def _pending(self, found: Sequence[UrlRow]) -> Iterator[UrlRow]:
        """A short cut past the videos that need nothing, which in a large dataset are nearly all."""
        for known in found:
            if known.is_built and not self.is_outdated(known.source_id) and known.origin not in self.seen:
                self.seen.add(known.origin)
                self.built.append(known)
                self.reporter.report.unchanged += 1
            else:
                yield known

    def _visit_entry(self, page: str, entry: Info, within: Candidate) -> Iterator[Candidate]:
        """Follow one entry of the list or the search results at `page`."""
        if is_reference(entry):
            candidate = replace(within, url=entry["url"])
        else:  # a video that the page itself holds
            own = entry.get("webpage_url")
            candidate = replace(within, url=own if own and own != page else f"{page}#{entry.get('id')}", record=entry)
        yield from self._visit(candidate, entry, self._is_off_site(candidate.url, page))

    def _visit(self, candidate: Candidate, entry: Info | None = None, is_off_site: bool = False) -> Iterator[Candidate]:
        candidate, known = self._with_known_name(candidate), self.ledger.get(candidate.origin)
        if not self._needs_work(candidate):
            return
        sites = self._settings.sites
        if is_off_site or not is_url(candidate.url) or (sites and not is_within(host_of(candidate.url), sites)):
            self.reporter.refuse(candidate, _UNAPPROVED)
        elif (
            known
            and known.source_id in self.kept
            and not (candidate.rules.listed and known.source_id in self.lacking_sound)
        ):
            yield replace(candidate, record=None)
        elif refusal := candidate.rules.check_entry(entry or {}):
            self.reporter.refuse(candidate, refusal)
        elif self.reporter.is_stopped(candidate.url):
            self.reporter.counts[_LEFT] += 1
        else:
            try:
                yield from self._check(candidate, candidate.record or self.client.look_up(candidate.url))
            except FetchError as error:
                self.reporter.fail(candidate, error, "videos")

    def _check(self, candidate: Candidate, record: Info) -> Iterator[Candidate]:
        if is_list(record):
            if candidate.rules.listed:
                yield from self._list(candidate, record)
            else:
                self.reporter.refuse(candidate, Refusal("a list within a list", remedy="give its own URL to take it"))
            return
        # One video has many addresses, and the ledger knows it by the site's own.
        address = record.get("webpage_url") or ""
        if (
            is_url(address)
            and without_password(address) != candidate.origin
            and not (record.get("direct") or candidate.record)
        ):
            self.ledger.forget(candidate.origin)
            if not self._needs_work(candidate := self._with_known_name(replace(candidate, url=address))):
                return
        if refusal := candidate.rules.check_record(record):
            self.reporter.record_response(candidate.url, None, "videos")
            self.reporter.refuse(replace(candidate, record=record), refusal)
            return
        self._erased = load_erased(self.dataset)  # a crawl takes hours, and a steward does not wait for it
        if not self._erased.denies(candidate.row()):
            record = self.client.with_format(candidate.url, record)
            self.reporter.record_response(candidate.url, None, "videos")
            yield replace(candidate, record=record)

    def _with_known_name(self, candidate: Candidate) -> Candidate:
        """A video that a search once found keeps that name, by which it is split and erased, however it comes again."""
        known = self.ledger.get(candidate.origin)
        return replace(candidate, name=known.searched_name) if known and not candidate.name else candidate

    def _needs_work(self, candidate: Candidate) -> bool:
        """Whether there is anything to do for a URL. If not, the report says why."""
        if candidate.origin in self.seen:
            return False
        self.seen.add(candidate.origin)
        if self._erased.denies_url(candidate.origin) or id_of(candidate.origin) in self.ledger.erased_ids:
            if candidate.rules.listed:
                self.reporter.add_problem(candidate.origin, "erased", "it was erased, and stays refused")
            return False
        known = self.ledger.get(candidate.origin)
        if known is None or self._should_retry(candidate, known):
            return True
        self.reporter.skip(candidate, known)
        if known.is_built and candidate.rules.listed:
            self.built_listed.append((known, candidate.url))
        elif known.is_built:
            self.built.append(known)
        return False

    def _should_retry(self, candidate: Candidate, known: UrlRow) -> bool:
        if not known.is_built and is_frozen(known.pinned, known.outcome, known.reason):
            return False
        if known.outcome == "reverted":
            return True
        if known.is_built:
            if known.outcome == "gone" or not self.is_outdated(known.source_id):
                return False
            if candidate.rules.listed or known.source_id in self.kept:
                return True
            self.reporter.counts["Videos left as earlier settings built them, because they were not kept"] += 1
            return False
        is_channel = bool(self.ledger.found_by(listing=candidate.origin))  # one bad answer must not end its crawling
        return is_channel or known.is_due(candidate.rules)
