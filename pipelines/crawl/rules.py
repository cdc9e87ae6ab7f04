"""Which videos may be taken, judged from their records alone."""

from dataclasses import dataclass
from functools import cached_property

from facemill.pipelines.crawl.licences import recognise
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.crawl.sites import Info
from facemill.pipelines.files import id_of
from facemill.pipelines.video.settings import LimitSettings


@dataclass(frozen=True)
class Refusal:
    reason: str
    """Counted in the funnel, which is permanent, so it quotes nothing from the site."""
    setting: str = ""
    remedy: str = ""
    transient: bool = False

    def __str__(self) -> str:
        remedy = self.remedy or (f"see {self.setting}" if self.setting else "")
        return f"{self.reason}; {remedy}" if remedy else self.reason


@dataclass(frozen=True)
class CrawlRules:
    settings: CrawlSettings
    limits: LimitSettings
    listed: bool
    """For a video that the operator named, which is held only to the limits of a local file's length."""
    own_licence: str | None = None
    """Unless None, a direct link counts as the operator's own file, with these terms: it has no record to state any."""

    @cached_property
    def id(self) -> str:
        """A refusal stands while this does."""
        s = self.settings
        terms = (sorted(s.licences), s.min_length_s, s.max_length_s, s.resolution_px, s.disk_budget_gb)
        return id_of(repr((terms, self.limits.model_dump(), self.listed, self.own_licence)))

    @property
    def max_bytes(self) -> float:
        return min(self.settings.disk_budget_gb, self.limits.max_file_gb) * 1e9

    def is_own(self, record: Info) -> bool:
        return self.own_licence is not None and bool(record.get("direct"))

    def too_large(self) -> Refusal:
        by_budget = self.settings.disk_budget_gb < self.limits.max_file_gb
        return Refusal("too large", "crawl.disk_budget_gb" if by_budget else "limits.max_file_gb")

    def check_entry(self, entry: Info) -> Refusal | None:
        """By what a list's entry may already tell, which saves asking for the full record."""
        if entry.get("is_live") or entry.get("live_status") in ("is_live", "is_upcoming", "post_live"):
            return Refusal("live", remedy="it is looked at again once it has ended", transient=True)
        if (length_s := entry.get("duration")) is None:
            return None
        if length_s > self.limits.max_hours * 3600:
            return Refusal("too long", "limits.max_hours")
        if not self.listed and length_s > self.settings.max_length_s:
            return Refusal("too long", "crawl.max_length_s")
        if not self.listed and length_s < self.settings.min_length_s:
            return Refusal("too short", "crawl.min_length_s")
        return None

    def check_record(self, record: Info) -> Refusal | None:
        return self.check_entry(record) or self._by_licence(record)

    def _by_licence(self, record: Info) -> Refusal | None:
        allowed, stated = self.settings.licences, str(record.get("license") or "").strip()
        if "any" in allowed or self.is_own(record):
            return None
        if (licence := recognise(stated)) in allowed:
            return None
        reason = f"licensed {licence}" if licence else "of unknown licence" if stated else "with no stated licence"
        wider = ",".join([*allowed, licence]) if licence else "any"
        return Refusal(reason, "crawl.licences", f"if you may use it, add --set crawl.licences={wider}")
