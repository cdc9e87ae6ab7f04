"""What the ledger says of each URL, and the rows that a crawl adds to it without building anything."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import pyarrow.compute as pc
from yt_dlp.version import __version__ as yt_dlp_version

from facemill.pipelines.crawl.rules import CrawlRules
from facemill.pipelines.files import id_of
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import Source
from facemill.storage.steward.erased import has_scheme, load_erased, plain_name

MAX_ATTEMPTS = 10
"""After this many runs, a video that keeps failing makes way for another, and is tried less often."""
RETRY_AFTER_DAYS = 30


class UrlRow(NamedTuple):
    """The columns of a ledger row that planning needs."""

    source_id: str
    origin: str
    outcome: str
    reason: str
    retry: bool
    pinned: bool
    content_sha256: str
    searched_name: str
    details: str
    samples: int

    @classmethod
    def of(cls, source: Source) -> "UrlRow":
        return cls(*(getattr(source, name) for name in cls._fields))

    @property
    def detail_fields(self) -> dict[str, Any]:
        return dict(json.loads(self.details or "{}"))

    @property
    def is_built(self) -> bool:
        return self.outcome in ("built", "partial", "empty") or (self.outcome == "gone" and bool(self.content_sha256))

    @property
    def counts_towards_quota(self) -> bool:
        """Among its name's videos. A transient failure does, so that the next run fetches it and no other."""
        return self.is_built or (self.outcome == "failed" and self.retry and self.attempts < MAX_ATTEMPTS)

    @property
    def attempts(self) -> int:
        """The runs in which it failed for a transient reason."""
        return int(self.detail_fields.get("attempts", 0))

    @property
    def is_legacy(self) -> bool:
        """Written by facemill 0.1, which took vague and incomplete answers as final."""
        return "yt_dlp" not in self.detail_fields

    def is_due(self, rules: CrawlRules) -> bool:
        """Whether to ask again about a URL that gave no video."""
        details = self.detail_fields
        rules_changed = details.get("rules") != rules.id
        if details.get("repeats"):
            return False
        if self.is_legacy and (self.retry or not self.content_sha256):
            return True
        if self.outcome == "refused":
            # A licence that yt-dlp fails to read looks like none, until yt-dlp is updated.
            may_be_read = details.get("no_licence") and details["yt_dlp"] != yt_dlp_version
            return rules_changed or (not self.content_sha256 and (self.retry or bool(may_be_read)))
        if self.retry and self.content_sha256:  # unless its build was interrupted, it is past a limit
            return rules_changed or bool(details.get("interrupted"))
        if rules.settings.retry_failed:
            return True
        if self.retry and not rules.listed and self.attempts >= MAX_ATTEMPTS:
            return date.fromisoformat(details["crawled"]) + timedelta(RETRY_AFTER_DAYS) <= datetime.now(UTC).date()
        return self.retry


class UrlLedger:
    """A URL that gave a video has that video's row. Any other has a row under the URL's own hash."""

    def __init__(self, dataset: Dataset, resumed: Sequence[Source] = ()) -> None:
        self._dataset = dataset
        staged = list(map(UrlRow.of, resumed))
        self.snapshot = dataset.head()
        ledger = self.snapshot.ledger(UrlRow._fields)
        self.erased_ids = set(ledger.filter(pc.equal(ledger["outcome"], "erased"))["source_id"].to_pylist())
        ledger = ledger.filter(pc.match_substring(ledger["origin"], "://"))
        self._by_url: dict[str, UrlRow] = {}
        self._by_name: dict[str, set[str]] = defaultdict(set)
        self._by_list: dict[str, set[str]] = defaultdict(set)
        self._rows: dict[str, Source] = {}
        self._marks: dict[str, dict[str, str]] = {}
        self._outdated: set[str] = set()
        stored = map(UrlRow._make, zip(*(ledger[name].to_pylist() for name in UrlRow._fields), strict=True))
        for known in sorted([*stored, *staged], key=lambda known: known.is_built):
            if has_scheme(known.origin):
                self._remember(known)

    def get(self, url: str) -> UrlRow | None:
        return self._by_url.get(url)

    def rows(self) -> Iterable[UrlRow]:
        return self._by_url.values()

    def found_by(self, name: str = "", listing: str = "") -> list[UrlRow]:
        """The URLs that a searched name, or a channel or playlist, has led to."""
        urls = self._by_name.get(plain_name(name), ()) if name else self._by_list.get(listing, ())
        return [self._by_url[url] for url in sorted(urls) if url in self._by_url]

    def expect(self, source: Source) -> None:
        """A job is about to write this row."""
        self._remember(UrlRow.of(source))

    def put(self, source: Source) -> None:
        """Keep a row with no samples for `save`. It never displaces a video that was built."""
        if not ((known := self.get(source.origin)) and known.is_built):
            self._remember(UrlRow.of(source))
            self._rows[source.source_id] = source

    def mark(self, known: UrlRow, outcome: str, reason: str) -> None:
        """Change what is said of a built video, and leave its samples alone."""
        self._marks.setdefault(known.source_id, {}).update(outcome=outcome, reason=reason)

    def amend(self, known: UrlRow, author: str) -> None:
        """Correct the author of a built video's legacy row, which then counts as current."""
        details = json.dumps(known.detail_fields | {"yt_dlp": yt_dlp_version})
        self._marks.setdefault(known.source_id, {}).update(author=author, details=details)

    def forget(self, url: str) -> None:
        """Drop the row of a failure that is over."""
        if (known := self.get(url)) and not known.is_built:
            self._outdated.add(self._by_url.pop(url).source_id)
            self._rows.pop(known.source_id, None)

    def mark_erased(self, url: str) -> None:
        """Leave only the URL's hash, by which it is refused from now on."""
        reason = "it held a copy of an erased video"
        self._rows[id_of(url)] = Source(source_id=id_of(url), kind="video", origin="", outcome="erased", reason=reason)
        self._outdated.discard(id_of(url))

    @property
    def unsaved(self) -> int:
        return len(self._rows) + len(self._marks) + len(self._outdated)

    def save(self) -> None:
        def change(draft: Draft) -> None:
            stored = draft.snapshot.sources([*self._rows, *self._marks, *self._outdated])
            # Older snapshots may hold the faces of a source that has none now, and an erasure finds them by its row.
            held = {id_ for id_, row in stored.items() if row.samples or row.is_rejected or row.outcome == "reverted"}
            fixed = held | {id_ for id_, row in stored.items() if row.outcome == "erased"}
            rows = [row for id_, row in self._rows.items() if id_ not in fixed]
            marked = [
                stored[id_].model_copy(update=mark)
                for id_, mark in self._marks.items()
                if id_ in stored and stored[id_].outcome != "erased"
            ]
            erased = load_erased(self._dataset)  # an erasure may have begun since the run did
            draft.put_sources(map(erased.redact, [*rows, *marked]), remove=self._outdated - fixed)

        if self.unsaved:
            commit(self._dataset, "crawl", change)
            self._rows, self._marks, self._outdated = {}, {}, set()

    def _remember(self, known: UrlRow) -> None:
        if (old := self.get(known.origin)) and old.source_id != known.source_id:
            self.forget(known.origin)
        self._outdated.discard(known.source_id)
        self._by_url[known.origin] = known
        if known.searched_name:
            self._by_name[plain_name(known.searched_name)].add(known.origin)
        elif listing := known.detail_fields.get("list"):
            self._by_list[listing].add(known.origin)
