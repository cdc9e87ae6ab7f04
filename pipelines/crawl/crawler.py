"""One run of the crawl. It downloads one video at a time, while the executor builds those before it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import cast

from facemill.common.errors import UsageError
from facemill.common.progress import Progress
from facemill.pipelines.crawl.addresses import checked, host_of, is_within, search_url
from facemill.pipelines.crawl.books import Books
from facemill.pipelines.crawl.client import Client, NoRoomError
from facemill.pipelines.crawl.downloads import DownloadedVideoJob, Shelf
from facemill.pipelines.crawl.history import History
from facemill.pipelines.crawl.leads import Lead
from facemill.pipelines.crawl.manners import Manners
from facemill.pipelines.crawl.recheck import recheck
from facemill.pipelines.crawl.rules import Rules
from facemill.pipelines.crawl.runtime import require_runtime
from facemill.pipelines.crawl.scout import Scout
from facemill.pipelines.crawl.scratch import scratch_folder
from facemill.pipelines.crawl.settings import is_url
from facemill.pipelines.crawl.trouble import FetchError
from facemill.pipelines.intake import Intake, id_of
from facemill.pipelines.jobs import Executor, Job, Task
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.recipe import Recipe
from facemill.storage.dataset import Dataset
from facemill.storage.records import Source
from facemill.storage.staging import Staged

_MAKE_ROOM = cast(Job, object())
"""In place of a job: finish those under way, and so free the disk, before asking for another."""
_SAVE_EVERY = 200
_CARRIED_OVER = {"source_id", "kind", "origin", "content_sha256", "size_bytes", "group", "details"}
_CARRIED_OVER |= {"title", "searched_name", "author", "licence", "published"}


@dataclass(frozen=True)
class Targets:
    names: Sequence[str]
    urls: Sequence[str]
    rules: Rules

    def check(self) -> None:
        """Whatever can be known to be wrong before the first request."""
        settings = self.rules.settings
        searches = [search_url("", settings)] if self.names else []
        if settings.sites and any(is_url(url) and not is_within(host_of(url), settings.sites) for url in searches):
            raise UsageError(f"crawl.search is on {host_of(searches[0])}, which is not in crawl.sites.")
        require_runtime([*searches, *checked(self.urls)])


def preview(targets: Targets, dataset: Dataset, progress: Progress) -> tuple[list[Source], Report]:
    """The videos that a crawl would download, and the account of the rest. Nothing is written."""
    taken = []
    with _scouting(targets, dataset, progress) as scout:
        for lead in scout.leads(targets.names, checked(targets.urls), progress):
            taken.append(lead.row())
            scout.history.expect(taken[-1])
        return taken, scout.books.close()


def harvest(
    targets: Targets, dataset: Dataset, settings: BuildSettings, executor: Executor, progress: Progress
) -> list[Report]:
    """Download and build. The reports are of what gave no video, and of the building."""
    intake = Intake(dataset, settings.dataset, progress)
    recipe = Recipe.choose(settings, intake.base.manifest)
    with _scouting(targets, dataset, progress) as scout, scratch_folder(dataset.store) as scratch:
        shelf = Shelf(dataset.store, scratch, targets.rules.settings.keep_videos)
        for source_id in scout.history.erased_ids & shelf.kept.keys():  # left by a run that was killed
            shelf.disown(source_id)
        scout.recipe, scout.kept = recipe.id, frozenset(shelf.kept)
        harvester = _Harvester(scout, shelf, intake, recipe, executor)
        try:
            jobs = harvester.jobs(scout.leads(targets.names, checked(targets.urls), progress))
            built = intake.run(jobs, harvester, recipe.provenance("crawl"), "Preparing")
            harvester.bar_erased_copies()
            recheck(scout, progress)
        finally:
            shelf.clear()
            scout.history.save()
        built.notes += recipe.models.notes if built.outcomes else []
        head = dataset.head()
        built.snapshot, built.total_samples = head.number, head.manifest.samples
        built.changed = head.number != intake.base.number
        return [scout.books.close(), built]


@contextmanager
def _scouting(targets: Targets, dataset: Dataset, progress: Progress) -> Iterator[Scout]:
    manners, history = Manners(targets.rules.settings, progress), History(dataset)
    with Client(targets.rules.settings, manners) as client:
        books = Books(history, manners, progress, dataset.location)
        yield Scout(client, history, books, dataset, targets.rules)


class _Harvester:
    """Makes the jobs, and stands between the intake and the executor to delete each video once it is built."""

    def __init__(self, scout: Scout, shelf: Shelf, intake: Intake, recipe: Recipe, executor: Executor) -> None:
        self._history, self._books, self._client = scout.history, scout.books, scout.client
        self._shelf, self._intake, self._recipe, self._executor = shelf, intake, recipe, executor
        self._downloaded: dict[str, str] = {}
        self._finished = False

    def map(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Staged]:
        tasks = iter(tasks)
        while not self._finished:
            for staged in self._executor.map(takewhile(lambda task: task.job is not _MAKE_ROOM, tasks), progress):
                for source in staged.sources:
                    self._shelf.release(source.source_id)
                yield staged
            self._shelf.clear()

    def jobs(self, leads: Iterable[Lead]) -> Iterator[Job]:
        for lead in leads:
            try:
                yield from self._download(lead) if lead.record else self._from_shelf(lead)
            except NoRoomError:
                self._books.refuse(lead, lead.rules.too_large())
            except FetchError as error:
                self._books.fail(lead, error)
            if self._history.unsaved >= _SAVE_EVERY:
                self._history.save()
        self._finished = True

    def bar_erased_copies(self) -> None:
        """A URL that turned out to hold an erased video is never downloaded again, and its video is not kept."""
        stored = self._intake.dataset.head().sources(set(self._downloaded.values()))
        for origin, source_id in self._downloaded.items():
            if source_id in stored and stored[source_id].outcome == "erased":
                self._shelf.disown(source_id)
                self._history.bury(origin)

    def _download(self, lead: Lead) -> Iterator[Job]:
        record, rules = lead.record or {}, lead.rules
        while True:
            room_bytes = min(rules.max_bytes, rules.settings.disk_budget_gb * 1e9 - self._shelf.used_bytes)
            try:
                with self._shelf.arriving("-".join(filter(None, [lead.group, id_of(lead.origin)]))) as file:
                    self._client.fetch(lead.url, record, file, room_bytes)
                    self._books.heard(lead.url, None)
                    source = lead.row_of(file, self._recipe.id)
                    path = self._shelf.put(file, source, record["ext"]) if self._is_new(lead, source) else None
                break
            except FileNotFoundError:
                raise FetchError("passing", "its download was removed as it arrived") from None
            except NoRoomError:
                if room_bytes == rules.max_bytes:
                    raise
            yield _MAKE_ROOM
        if path:
            yield DownloadedVideoJob(path, source, self._recipe)

    def _is_new(self, lead: Lead, source: Source) -> bool:
        self._downloaded[lead.origin] = source.source_id
        if self._intake.needs(source):
            self._history.expect(source)
            return True
        known = self._history.get(lead.origin)
        if not (known and known.source_id == source.source_id):
            self._books.repeat(lead, source)
        return False

    def _from_shelf(self, lead: Lead) -> Iterator[Job]:
        known = self._history.get(lead.origin)
        for id_, stored in self._history.snapshot.sources([known.source_id] if known else []).items():
            source = Source(**stored.model_dump(include=_CARRIED_OVER), recipe=self._recipe.id)
            if self._intake.needs(source):
                yield DownloadedVideoJob(self._shelf.kept[id_], source, self._recipe)
