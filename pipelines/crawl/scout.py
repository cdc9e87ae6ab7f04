"""From names and listed URLs to the videos that should be downloaded. Nothing is downloaded here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from facemill.common.progress import Progress
from facemill.pipelines.crawl.addresses import host_of, is_within, search_url, without_password
from facemill.pipelines.crawl.books import Books
from facemill.pipelines.crawl.client import Client, Info, is_list, is_reference
from facemill.pipelines.crawl.history import History, Known
from facemill.pipelines.crawl.leads import Lead
from facemill.pipelines.crawl.rules import Refusal, Rules
from facemill.pipelines.crawl.settings import is_url
from facemill.pipelines.crawl.trouble import FetchError
from facemill.pipelines.intake import id_of
from facemill.storage.dataset import Dataset
from facemill.storage.steward.erased import load_erased

_UNAPPROVED = Refusal("on a site that is not approved", "crawl.sites", passing=True)
_LEFT = "Names and URLs left for the next run, because their site was stopped"


@dataclass
class Scout:
    """Lazy: whoever takes a lead tells `history` what became of it before asking for the next."""

    client: Client
    history: History
    books: Books
    dataset: Dataset
    rules: Rules
    """For the URLs that the operator listed."""
    recipe: str = ""
    """Empty if no video is to be built again for its settings' sake."""
    kept: frozenset[str] = frozenset()
    """The sources whose videos are at hand. Their leads come without a record."""
    standing: list[Known] = field(default_factory=list)
    """The videos that earlier runs found and built."""
    standing_listed: list[tuple[Known, str]] = field(default_factory=list)
    """The same for those that the operator listed, each with its URL as given."""
    _seen: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._settings, self._erased = self.rules.settings, load_erased(self.dataset)
        self._found = replace(self.rules, listed=False, own_licence=None)

    def leads(self, names: Sequence[str], urls: Sequence[str], progress: Progress) -> Iterator[Lead]:
        progress.start("Crawling", len(names) + len(urls))
        for url in urls:
            yield from self._follow(Lead(url, self.rules))
            progress.advance(1)
        for number, name in enumerate(names, 1):
            if self._erased.bars_name("searched", name):
                self.books.name(f"name {number} of the list", "erased", "it stays refused; take it off the list")
            else:
                yield from self._search(name, number)
            progress.advance(1)

    def _search(self, name: str, number: int) -> Iterator[Lead]:
        def is_full() -> bool:
            return sum(known.holds_a_place for known in self.history.found_by(name)) >= self._settings.videos_per_name

        for known in self._unsettled(self.history.found_by(name)):
            if known.holds_a_place or not is_full():
                yield from self._follow(Lead(known.origin, self._found, name))
        for query in self._settings.queries:
            if is_full():
                return
            url = search_url(query.replace("{name}", name), self._settings)
            if self.books.is_stopped(url):
                self.books.tally[_LEFT] += 1
                return
            try:
                results = self.client.entries(url, self.client.look_up(url))
                for entry in islice(results, self._settings.results_per_query):
                    yield from self._enter(url, entry, Lead("", self._found, name))
                    if is_full():
                        break
                self.books.heard(url, None, "searches")
            except FetchError as error:
                self.books.heard(url, error, "searches")
                if error.kind != "blocked":
                    self.books.name(f"the search for name {number} of the list", "failed", error.reason)

    def _list(self, lead: Lead, listing: Info) -> Iterator[Lead]:
        self.history.forget(lead.origin)
        within = Lead("", self._found, listing=lead.origin)
        for entry in islice(self.client.entries(lead.url, listing), self._settings.videos_per_list):
            yield from self._enter(listing.get("webpage_url") or lead.url, entry, within)
        for known in self._unsettled(self.history.found_by(listing=lead.origin)):  # those that the list no longer shows
            yield from self._follow(replace(within, url=known.origin))

    def _unsettled(self, found: Sequence[Known]) -> Iterator[Known]:
        """A short cut past the videos that need nothing, which in a large dataset are nearly all."""
        for known in found:
            if known.is_built and self.recipe in ("", known.recipe) and known.origin not in self._seen:
                self._seen.add(known.origin)
                self.standing.append(known)
                self.books.report.unchanged += 1
            else:
                yield known

    def _enter(self, page: str, entry: Info, within: Lead) -> Iterator[Lead]:
        """Follow one entry of the list or the search results at `page`."""
        if is_reference(entry):
            lead = replace(within, url=entry["url"])
        else:  # a video that the page itself holds
            own = entry.get("webpage_url")
            lead = replace(within, url=own if own and own != page else f"{page}#{entry.get('id')}", record=entry)
        # With no sites set, a list is trusted only for its own. A search prefix has no site, and yields only its own.
        strays = is_url(page) and not self._settings.sites and not is_within(host_of(lead.url), [host_of(page)])
        yield from self._follow(lead, entry, strays)

    def _follow(self, lead: Lead, entry: Info | None = None, strays: bool = False) -> Iterator[Lead]:
        lead, known = self._with_known_name(lead), self.history.get(lead.origin)
        if entry is None and known and known.reason == str(_UNAPPROVED) and not lead.rules.listed:
            return  # only the list that showed it can say whether it strays
        if not self._is_open(lead):
            return
        sites = self._settings.sites
        if strays or not is_url(lead.url) or (sites and not is_within(host_of(lead.url), sites)):
            self.books.refuse(lead, _UNAPPROVED)
        elif known and known.source_id in self.kept:
            yield replace(lead, record=None)
        elif refusal := lead.rules.at_a_glance(entry or {}):
            self.books.refuse(lead, refusal)
        elif self.books.is_stopped(lead.url):
            self.books.tally[_LEFT] += 1
        else:
            try:
                yield from self._examine(lead, lead.record or self.client.look_up(lead.url))
            except FetchError as error:
                self.books.fail(lead, error)

    def _examine(self, lead: Lead, record: Info) -> Iterator[Lead]:
        if is_list(record):
            if lead.rules.listed:
                yield from self._list(lead, record)
            else:
                self.books.refuse(lead, Refusal("a list within a list", remedy="give its own URL to take it"))
            return
        # One video has many addresses, and the ledger knows it by the site's own.
        address = record.get("webpage_url") or ""
        if is_url(address) and without_password(address) != lead.origin and not (record.get("direct") or lead.record):
            self.history.forget(lead.origin)
            if not self._is_open(lead := self._with_known_name(replace(lead, url=address))):
                return
        if refusal := lead.rules.in_full(record):
            self.books.refuse(replace(lead, record=record), refusal)
            return
        self._erased = load_erased(self.dataset)  # a crawl takes hours, and a steward does not wait for it
        if not self._erased.bars(lead.row()):
            yield replace(lead, record=self.client.with_format(lead.url, record))

    def _with_known_name(self, lead: Lead) -> Lead:
        """A video that a search once found keeps that name, by which it is split and erased, however it comes again."""
        known = self.history.get(lead.origin)
        return replace(lead, name=known.searched_name) if known and not lead.name else lead

    def _is_open(self, lead: Lead) -> bool:
        """Whether there is anything to do for a URL. If not, the books say why."""
        if lead.origin in self._seen:
            return False
        self._seen.add(lead.origin)
        if self._erased.bars_url(lead.origin) or id_of(lead.origin) in self.history.erased_ids:
            if lead.rules.listed:
                self.books.name(lead.origin, "erased", "it was erased, and stays refused")
            return False
        known = self.history.get(lead.origin)
        if known is None or self._wants_another_try(lead, known):
            return True
        self.books.stand(lead, known)
        if known.is_built and lead.rules.listed:
            self.standing_listed.append((known, lead.url))
        elif known.is_built:
            self.standing.append(known)
        return False

    def _wants_another_try(self, lead: Lead, known: Known) -> bool:
        if known.pinned:
            return False
        if known.is_built:
            if known.outcome == "gone" or self.recipe in ("", known.recipe):
                return False
            if lead.rules.listed or known.source_id in self.kept:
                return True
            self.books.tally["Videos left as earlier settings built them, because they were not kept"] += 1
            return False
        if known.outcome == "refused":
            if known.facts.get("repeats"):
                return False
            return known.facts.get("rules") != lead.rules.id or (known.retry and not known.content_sha256)
        if known.content_sha256 and "limits." in known.reason:  # found to be past a limit only once downloaded
            return known.facts.get("rules") != lead.rules.id
        is_channel = bool(self.history.found_by(listing=lead.origin))  # one bad answer must not end its crawling
        return known.retry or self._settings.retry_failed or is_channel
