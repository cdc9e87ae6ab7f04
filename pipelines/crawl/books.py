"""Accounting for every URL that gives no new video: in the ledger, and in the run's report."""

from collections import Counter
from typing import Any

from facemill.common.progress import Progress
from facemill.pipelines.crawl.addresses import host_of, without_password
from facemill.pipelines.crawl.history import History, Known
from facemill.pipelines.crawl.leads import Lead
from facemill.pipelines.crawl.manners import Manners
from facemill.pipelines.crawl.rules import Refusal
from facemill.pipelines.crawl.trouble import FetchError
from facemill.pipelines.report import Report
from facemill.storage.funnel import Funnel, total
from facemill.storage.records import Source
from facemill.storage.status import Problem

_MAX_ATTEMPTS = 10


class Books:
    """What a search turns away is counted. What the operator listed, and whatever failed, is also named."""

    def __init__(self, history: History, manners: Manners, progress: Progress, location: str) -> None:
        self._history, self._manners, self._progress = history, manners, progress
        self.report = Report(dataset=location)
        self.tally: Counter[str] = Counter()
        """Becomes the report's notes."""
        self._announced: set[str] = set()

    def refuse(self, lead: Lead, refusal: Refusal) -> None:
        funnel = Funnel()
        funnel.drop("videos", refusal.reason, refusal.setting)
        self.report.funnel = total([self.report.funnel, funnel])
        self._enter(lead, outcome="refused", reason=str(refusal), retry=refusal.passing, funnel=funnel)

    def fail(self, lead: Lead, error: FetchError) -> None:
        known = self._history.get(lead.origin)
        if known and known.is_built and error.kind == "gone":
            self.withdraw(known, error)
            return
        attempts = (known.facts.get("attempts", 0) if known else 0) + (error.kind == "passing")
        retry = error.kind == "blocked" or (error.kind == "passing" and (lead.rules.listed or attempts < _MAX_ATTEMPTS))
        # That a search shows something private or removed is no failure of the run.
        outcome = "gone" if error.kind == "gone" and not lead.rules.listed else "failed"
        then = "the next run tries again" if retry else "only --set crawl.retry_failed=true tries it again"
        reason = without_password(f"{error.reason.rstrip('.')}; {then}")
        self._enter(lead, attempts=attempts, outcome=outcome, reason=reason, retry=retry)
        if error.kind != "passing" or attempts == 1:  # or a few that always fail would stop every run
            self.heard(lead.url, error)

    def withdraw(self, known: Known, error: FetchError) -> None:
        reason = f"{error.reason.rstrip('.')}; its samples stay until a steward erases them"
        self._history.mark(known, "gone", reason)
        self.name(known.origin, "gone", reason, known.source_id)

    def restore(self, known: Known) -> None:
        """A video that was gone is published again."""
        self._history.mark(known, "built" if known.samples else "empty", "")
        self.report.problems = [problem for problem in self.report.problems if problem.origin != known.origin]

    def repeat(self, lead: Lead, original: Source) -> None:
        reason = f"it is the same file as source {original.source_id}"
        self._history.note(lead.row(repeats=True, outcome="refused", reason=reason, copy_of=[original.source_id]))

    def stand(self, lead: Lead, known: Known) -> None:
        """Nothing is to be done about a URL, because of what an earlier run found."""
        repeats = bool(known.facts.get("repeats"))
        self.report.unchanged += known.is_built or repeats
        if lead.rules.listed and known.outcome not in ("built", "empty") and not repeats:
            self.name(known.origin, known.outcome, known.reason, known.source_id)

    def name(self, origin: str, outcome: str, reason: str, source_id: str = "") -> None:
        problem = Problem(source_id=source_id, origin=origin, outcome=outcome, reason=without_password(reason))
        self.report.problems.append(problem)

    def heard(self, url: str, error: FetchError | None, items: str = "videos") -> None:
        """Take note of how a site answered, and tell the operator at once if that ends its part in the run."""
        host = host_of(url)
        self._manners.record(host, error, items)
        if host in self._manners.stopped and host not in self._announced:
            self._announced.add(host)
            reason = f"stopped, because {self._manners.stopped[host]}. facemill does not work round that; run it later"
            self._progress.note(f"{host}: {reason}.")
            self.report.problems.insert(0, Problem(source_id="", origin=host, outcome="failed", reason=reason))

    def is_stopped(self, url: str) -> bool:
        try:
            self._manners.check(host_of(url))
        except FetchError as error:
            self.heard(url, error)
            return True
        return False

    def close(self) -> Report:
        self.report.notes += [f"{note}: {count:,}." for note, count in self.tally.items() if count]
        if refused := sum(drop.count for drop in self.report.funnel.drops if drop.setting == "crawl.licences"):
            self.report.notes.append(
                f"Videos refused for their licence: {refused:,}. The setting crawl.licences widens what is taken."
            )
        return self.report

    def _enter(self, lead: Lead, **fields: Any) -> None:
        source = lead.row(**fields)
        self._history.note(source)
        self.report.outcomes[source.outcome] = self.report.outcomes.get(source.outcome, 0) + 1
        if lead.rules.listed or source.outcome == "failed":
            self.name(source.origin, source.outcome, source.reason, source.source_id)
