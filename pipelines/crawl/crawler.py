"""One run of the crawl. It downloads one video at a time, while the executor builds those before it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import cast

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.pipelines.crawl.candidates import Candidate
from facemill.pipelines.crawl.client import NoRoomError, YtDlpClient
from facemill.pipelines.crawl.discovery import Discovery
from facemill.pipelines.crawl.downloads import DownloadCache, DownloadedVideoJob
from facemill.pipelines.crawl.dry_run import dry_run
from facemill.pipelines.crawl.errors import FetchError
from facemill.pipelines.crawl.ledger import UrlLedger
from facemill.pipelines.crawl.rate_limiter import RateLimiter
from facemill.pipelines.crawl.recheck import recheck
from facemill.pipelines.crawl.reporter import CrawlReporter
from facemill.pipelines.crawl.rules import CrawlRules
from facemill.pipelines.crawl.runtime import require_runtime
from facemill.pipelines.crawl.scratch import scratch_folder
from facemill.pipelines.crawl.settings import is_url
from facemill.pipelines.crawl.urls import checked, host_of, is_within, search_url, without_password
from facemill.pipelines.files import id_of
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor, Job, Task
from facemill.pipelines.recipes import Recipes
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.recipe import Recipe, video_recipes
from facemill.storage.dataset import Dataset
from facemill.storage.records import Source
from facemill.storage.staging import Staged
from facemill.storage.steward.erased import plain_name

_DRAIN = DownloadedVideoJob("", Source(source_id="", kind="video", origin=""), cast(Recipe, None))
"""In place of a job: finish those under way, and so free the disk, before asking for another."""
_SAVE_EVERY = 200
_CARRIED_OVER = {"source_id", "kind", "origin", "content_sha256", "size_bytes", "group", "details"}
_CARRIED_OVER |= {"title", "searched_name", "author", "licence", "published"}


@dataclass(frozen=True)
class CrawlTargets:
    names: Sequence[str]
    urls: Sequence[str]
    rules: CrawlRules

    def lead_to(self, source: Source) -> bool:
        """Whether this crawl would come to a video that an earlier one found."""
        found_at = {source.origin, json.loads(source.details or "{}").get("list")}
        named = plain_name(source.searched_name) in map(plain_name, self.names)
        return named or not found_at.isdisjoint(map(without_password, checked(self.urls)))

    def check(self) -> None:
        """Whatever can be known to be wrong before the first request."""
        settings = self.rules.settings
        searches = [search_url("", settings)] if self.names else []
        if settings.sites and any(is_url(url) and not is_within(host_of(url), settings.sites) for url in searches):
            raise UsageError(f"crawl.search is on {host_of(searches[0])}, which is not in crawl.sites.")
        require_runtime([*searches, *checked(self.urls)])


def preview(targets: CrawlTargets, dataset: Dataset, progress: Progress) -> tuple[list[Source], Report]:
    """The videos that a crawl would download, and the account of the rest. The dataset is not changed."""
    with _discovering(targets, dataset, progress) as discovery:
        return dry_run(discovery, targets.names, checked(targets.urls), progress), discovery.reporter.close()


def download_and_build(
    targets: CrawlTargets,
    dataset: Dataset,
    settings: BuildSettings,
    executor: Executor,
    progress: Progress,
    rebuild: bool = False,
) -> list[Report]:
    """Download and build. The reports are of what gave no video, and of the building."""
    intake = Intake(dataset, settings.dataset, progress)
    recipes = video_recipes(settings, intake.base.manifest, rebuild)
    provenance = recipes.provenance("crawl")
    resumed = intake.resume(
        lambda result: result.provenance == provenance and all(map(targets.lead_to, result.sources))
    )
    with _discovering(targets, dataset, progress, resumed) as discovery, scratch_folder(dataset.store) as scratch:
        cache = DownloadCache(dataset.store, scratch, targets.rules.settings.keeps_videos)
        for source_id in discovery.ledger.erased_ids & cache.kept.keys():  # left by a run that was killed
            cache.remove_kept(source_id)
        discovery.kept = frozenset(cache.kept)
        if targets.rules.settings.keep_sound:
            discovery.lacking_sound = discovery.kept.difference(cache.sounds)
        discovery.is_outdated = lambda id_: (
            id_ in intake.stored and not intake.stored[id_].is_frozen and recipes.outdate(intake.settings_of(id_))
        )
        downloader = _Downloader(discovery, cache, intake, recipes, executor)
        try:
            jobs = downloader.jobs(discovery.candidates(targets.names, checked(targets.urls), progress))
            built = intake.run(jobs, downloader, provenance, "Preparing")
            downloader.deny_erased_copies()
            recheck(discovery, progress)
        finally:
            cache.clear()
            discovery.ledger.save()
        built.notes += recipes.of("").maker.models.notes if built.outcomes else []
        head = dataset.head()
        built.snapshot, built.total_samples = head.number, head.manifest.samples
        built.changed = head.number != intake.base.number
        return [discovery.reporter.close(), built]


@contextmanager
def _discovering(
    targets: CrawlTargets, dataset: Dataset, progress: Progress, resumed: Sequence[Source] = ()
) -> Iterator[Discovery]:
    limiter, ledger = RateLimiter(targets.rules.settings, progress), UrlLedger(dataset, resumed)
    with YtDlpClient(targets.rules.settings, limiter) as client:
        reporter = CrawlReporter(ledger, limiter, progress, dataset.location)
        yield Discovery(client, ledger, reporter, dataset, targets.rules)


class _Downloader:
    """Makes the jobs, and stands between the intake and the executor to delete each video once it is built."""

    def __init__(
        self, discovery: Discovery, cache: DownloadCache, intake: Intake, recipes: Recipes[Recipe], executor: Executor
    ) -> None:
        self._ledger, self._reporter, self._client = discovery.ledger, discovery.reporter, discovery.client
        self._cache, self._intake, self._recipes, self._executor = cache, intake, recipes, executor
        self._downloaded: dict[str, str] = {}
        self._finished = False

    def map(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Staged]:
        tasks = iter(tasks)
        while not self._finished:
            for staged in self._executor.map(takewhile(lambda task: task.job is not _DRAIN, tasks), progress):
                for source in staged.sources:
                    self._cache.release(source.source_id)
                yield staged
            self._cache.clear()

    def jobs(self, candidates: Iterable[Candidate]) -> Iterator[Job]:
        for candidate in candidates:
            try:
                yield from self._download(candidate) if candidate.record else self._from_cache(candidate)
            except NoRoomError:
                self._reporter.refuse(candidate, candidate.rules.too_large())
            except FetchError as error:
                self._reporter.fail(candidate, error, "downloads")
            if self._ledger.unsaved >= _SAVE_EVERY:
                self._ledger.save()
        self._finished = True

    def deny_erased_copies(self) -> None:
        """A URL that turned out to hold an erased video is never downloaded again, and its video is not kept."""
        stored = self._intake.dataset.head().sources(set(self._downloaded.values()))
        for origin, source_id in self._downloaded.items():
            if source_id in stored and stored[source_id].outcome == "erased":
                self._cache.remove_kept(source_id)
                self._ledger.mark_erased(origin)

    def _download(self, candidate: Candidate) -> Iterator[Job]:
        record, rules = candidate.record or {}, candidate.rules
        stem = "-".join(filter(None, [candidate.group, id_of(candidate.origin)]))
        while True:
            room_bytes = min(rules.max_bytes, rules.settings.disk_budget_gb * 1e9 - self._cache.used_bytes)
            try:
                with self._cache.download_path(stem) as file:
                    self._client.fetch(candidate.url, record, file, room_bytes)
                    self._reporter.record_response(candidate.url, None, "downloads")
                    source = candidate.row_of(file)
                    if rules.settings.keep_sound and (sound := self._client.sound_of(record)):
                        self._client.fetch(candidate.url, sound, file.with_name("sound"), room_bytes)
                    path = self._cache.put(file, source, record["ext"]) if self._is_new(candidate, source) else None
                    if path and file.with_name("sound").exists():
                        self._cache.put_sound(file.with_name("sound"), source)
                break
            except FileNotFoundError:
                raise FetchError("transient", "its download was removed as it arrived") from None
            except NoRoomError:
                if room_bytes == rules.max_bytes:
                    raise
            yield _DRAIN
        if path:
            yield self._job(path, source)

    def _is_new(self, candidate: Candidate, source: Source) -> bool:
        self._downloaded[candidate.origin] = source.source_id
        if self._needs(source):
            self._ledger.expect(source)
            return True
        known = self._ledger.get(candidate.origin)
        if not (known and known.source_id == source.source_id):
            self._reporter.duplicate(candidate, source)
        return False

    def _from_cache(self, candidate: Candidate) -> Iterator[Job]:
        known = self._ledger.get(candidate.origin)
        for id_, stored in self._ledger.snapshot.sources([known.source_id] if known else []).items():
            source = Source(**stored.model_dump(include=_CARRIED_OVER))
            if self._needs(source):
                yield self._job(self._cache.kept[id_], source)

    def _needs(self, source: Source) -> bool:
        return self._intake.needs(source, self._recipes.outdate(self._intake.settings_of(source.source_id)))

    def _job(self, path: str, source: Source) -> Job:
        recipe = self._recipes.of(self._intake.settings_of(source.source_id))
        return DownloadedVideoJob(path, recipe.mark(source), recipe.maker)
