"""Accounting for every URL that gives no new video: in the ledger, and in the run's report."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from facemill.common.progress import Progress
from facemill.pipelines.crawl.candidates import Candidate
from facemill.pipelines.crawl.errors import FetchError
from facemill.pipelines.crawl.ledger import MAX_ATTEMPTS, RETRY_AFTER_DAYS, UrlLedger, UrlRow
from facemill.pipelines.crawl.rate_limiter import RateLimiter
from facemill.pipelines.crawl.rules import Refusal
from facemill.pipelines.crawl.urls import site_of, without_password
from facemill.pipelines.report import Report
from facemill.storage.funnel import Funnel, total
from facemill.storage.records import Source
from facemill.storage.status import Problem

_FAILURES_IN_A_ROW = 10


class CrawlReporter:
    """What a search turns away is counted. What the operator listed, and whatever failed, is also named."""

    def __init__(self, ledger: UrlLedger, limiter: RateLimiter, progress: Progress, location: str) -> None:
        self._ledger, self._limiter, self._progress = ledger, limiter, progress
        self.report = Report(dataset=location)
        self.counts: Counter[str] = Counter()
        """Becomes the report's notes."""
        self.on_row: Callable[[Source], None] = lambda row: None
        self.stopped: set[str] = set()
        """The sites that the operator has been told are stopped."""
        self._failures: Counter[tuple[str, str]] = Counter()
        self._warnings: dict[str, Sequence[str]] = {}

    def refuse(self, candidate: Candidate, refusal: Refusal) -> None:
        funnel = Funnel()
        funnel.drop("videos", refusal.reason, refusal.setting)
        self.report.funnel = total([self.report.funnel, funnel])
        self._write_row(candidate, outcome="refused", reason=str(refusal), retry=refusal.transient, funnel=funnel)

    def fail(self, candidate: Candidate, error: FetchError, items: str) -> None:
        known = self._ledger.get(candidate.origin)
        if known and known.is_built and error.kind == "gone":
            self.mark_gone(known, error)
            return
        attempts = (known.attempts if known else 0) + (error.kind == "transient")
        retry = error.kind in ("transient", "blocked")
        # That a search shows something private or removed is no failure of the run.
        outcome = "gone" if error.kind == "gone" and not candidate.rules.listed else "failed"
        if not retry:
            then = "only --set crawl.retry_failed=true tries it again"
        elif attempts >= MAX_ATTEMPTS and not candidate.rules.listed:
            then = f"it is tried again after {RETRY_AFTER_DAYS} days"
        else:
            then = "the next run tries again"
        reason = without_password(f"{error.reason.rstrip('.')}; {then}")
        self._write_row(candidate, attempts=attempts, outcome=outcome, reason=reason, retry=retry)
        self.record_response(candidate.url, error, items, is_new=attempts <= 1)

    def mark_gone(self, known: UrlRow, error: FetchError) -> None:
        reason = f"{error.reason.rstrip('.')}; its samples stay until a steward erases them"
        self._ledger.mark(known, "gone", reason)
        self.add_problem(known.origin, "gone", reason, known.source_id)

    def restore(self, known: UrlRow) -> None:
        """A video that was gone is published again."""
        self._ledger.mark(known, "built" if known.samples else "empty", "")
        self.report.problems = [problem for problem in self.report.problems if problem.origin != known.origin]

    def duplicate(self, candidate: Candidate, original: Source) -> None:
        reason = f"it is the same file as source {original.source_id}"
        self._ledger.put(candidate.row(repeats=True, outcome="refused", reason=reason, copy_of=[original.source_id]))

    def skip(self, candidate: Candidate, known: UrlRow) -> None:
        """Nothing is to be done about a URL, because of what an earlier run found."""
        repeats = bool(known.detail_fields.get("repeats"))
        self.report.unchanged += known.is_built or repeats
        if candidate.rules.listed and known.outcome not in ("built", "empty") and not repeats:
            self.add_problem(known.origin, known.outcome, known.reason, known.source_id)

    def add_problem(self, origin: str, outcome: str, reason: str, source_id: str = "") -> None:
        problem = Problem(source_id=source_id, origin=origin, outcome=outcome, reason=without_password(reason))
        self.report.problems.append(problem)

    def record_response(self, url: str, error: FetchError | None, items: str, is_new: bool = True) -> None:
        """Count failures in a row for each kind of `items`: a site may answer every search and fail every download.

        Only a video's first failure can stop its site, or ten that always fail would stop every run.
        """
        site, stopped = site_of(url), self._limiter.stopped
        is_transient = error is not None and error.kind == "transient"
        count = self._failures[site, items] = self._failures[site, items] + 1 if is_transient else 0
        if error is None or site in self.stopped:
            return
        if error.kind == "blocked":
            stopped.setdefault(site, error.reason)
            remedy = "facemill does not work round that; run it later"
        elif count >= _FAILURES_IN_A_ROW and is_new:
            stopped[site] = f"{count} {items} in a row failed, the last with: {error.reason.rstrip('.')}"
            remedy = error.remedy
        else:
            if is_transient and error.warnings:
                self._warnings[site] = error.warnings
            return
        self.stopped.add(site)
        self._warnings.pop(site, None)
        reason = f"stopped, because {without_password(stopped[site])}.{_warned(error.warnings)} {remedy}"
        self._progress.note(f"{site}: {reason}.")
        self.report.problems.insert(0, Problem(source_id="", origin=site, outcome="failed", reason=reason))

    def is_stopped(self, url: str) -> bool:
        try:
            self._limiter.check(site_of(url))
        except FetchError as error:
            self.record_response(url, error, "videos")
            return True
        return False

    def close(self) -> Report:
        self.report.notes += [f"{note}: {count:,}." for note, count in self.counts.items() if count]
        self.report.notes += [f"{site}:{_warned(said)}" for site, said in self._warnings.items()]
        if refused := sum(drop.count for drop in self.report.funnel.drops if drop.setting == "crawl.licences"):
            self.report.notes.append(
                f"Videos refused for their licence: {refused:,}. The setting crawl.licences widens what is taken."
            )
        return self.report

    def _write_row(self, candidate: Candidate, **fields: Any) -> None:
        source = candidate.row(**fields)
        self._ledger.put(source)
        self.on_row(source)
        self.report.outcomes[source.outcome] = self.report.outcomes.get(source.outcome, 0) + 1
        if candidate.rules.listed or source.outcome == "failed":
            self.add_problem(source.origin, source.outcome, source.reason, source.source_id)


def _warned(warnings: Sequence[str]) -> str:
    said = "; ".join(warning.rstrip(".") for warning in warnings)
    return without_password(f" yt-dlp warned: {said}.") if said else ""
