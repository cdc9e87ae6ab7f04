"""Changing a dataset: new files first, then one manifest by create-if-absent.

Every data file is named after the snapshot that it was written for. Once that snapshot exists, a file with its
number that it does not list can never become part of the dataset, so it is safe to delete with no lock or wait.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count, groupby
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError
from facemill.storage.dataset import Dataset, Snapshot, manifest_path
from facemill.storage.funnel import total
from facemill.storage.layout import DATA_FILE, DATA_FOLDERS, own_files
from facemill.storage.migration import presumed_settings, recorded_settings
from facemill.storage.records import FORMAT_VERSION, Corrections, File, Manifest, ModelUse, Shard, Source
from facemill.storage.schema import LEDGER, is_in, read_file, read_table, stack, with_column, write_file, write_table
from facemill.storage.shards import edit_shard, packed_size, write_shard
from facemill.storage.tracklet_table import tracklets_of

T = TypeVar("T")

SOURCES_PER_PAGE = 5000
TRACKLETS_PER_PAGE = DECIDED_PER_PAGE = 20_000
_SET_ASIDE_BYTES = 64_000_000
_SHARDS_AT_ONCE = 3  # reading, hashing and writing release the interpreter; each shard is in memory twice


class Draft:
    """The next snapshot while it is being made. `snapshot` shows it with the changes made so far."""

    def __init__(self, base: Snapshot, token: str) -> None:
        self.base = self.snapshot = base
        self.store = base.dataset.store
        self._token = token
        self.sources: dict[str, Source] = {}
        """The ledger rows that have been put. `set_fields` does not change them here."""
        self.aside: list[Shard] = []
        self._serial = count()
        if base.manifest.format_version == 1:
            self._migrate()
            self.base = Snapshot(base.dataset, self.snapshot.manifest, base.sha256)

    @property
    def changed(self) -> bool:
        return self.snapshot.manifest != self.base.manifest

    def put_sources(self, sources: Iterable[Source], remove: Collection[str] = ()) -> None:
        """Add ledger rows, or replace those with the same ids. Rows to `remove` must have no samples."""
        given = {source.source_id: source for source in sources}
        self.sources |= given
        old = self.snapshot.sources({*given, *remove})
        changed = {id_: source for id_, source in given.items() if source != old.get(id_)}
        touched = changed.keys() | (old.keys() & set(remove))
        if not touched:
            return
        added = pa.Table.from_pylist([source.model_dump() for source in changed.values()], LEDGER)
        pages = self._repage("ledger", self.snapshot.manifest.ledger, SOURCES_PER_PAGE, touched, added)
        funnel = total(
            [self.snapshot.manifest.funnel, *(source.funnel for source in changed.values())],
            less=[old[id_].funnel for id_ in touched if id_ in old],
        )
        self._update(ledger=pages, funnel=funnel)

    def set_fields(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Change plain fields, such as terms, of any number of ledger rows by id. Erased rows stay as they are."""
        pages = []
        for page in self.snapshot.manifest.ledger:
            if changes and not changes.keys().isdisjoint(self.base.dataset.source_ids(page)):
                rows = before = read_table(self.store, page.path)
                states = zip(rows["source_id"].to_pylist(), rows["outcome"].to_pylist(), strict=True)
                own = [{} if outcome == "erased" else changes.get(id_, {}) for id_, outcome in states]
                for name in {name for fields in own for name in fields}:
                    values = zip(own, rows[name].to_pylist(), strict=True)
                    rows = with_column(rows, name, [fields.get(name, value) for fields, value in values])
                if not rows.equals(before):
                    page = write_table(self.store, f"{self._stem('ledger')}.parquet", rows)
            pages.append(page)
        self._update(ledger=pages)

    def put_tracklets(self, source_ids: Collection[str], tracklets: pa.Table) -> None:
        """Replace all the tracklets of some sources."""
        if source_ids and not tracklets.equals(self.snapshot.tracklets(source_ids=source_ids)):
            pages = self.snapshot.manifest.tracklets
            self._update(tracklets=self._repage("tracklets", pages, TRACKLETS_PER_PAGE, source_ids, tracklets))

    def put_decided(self, source_ids: Collection[str], rows: pa.Table, observed: pa.Table | None = None) -> None:
        """Replace all the decided faces of some sources. `observed` has the tracklets that are new among them."""
        manifest, before = self.snapshot.manifest, self.snapshot.decided(source_ids=source_ids)
        if rows.equals(before):
            return
        known = [*filter(None, [observed]), self.snapshot.decided_tracklets(source_ids)]
        tracklets = tracklets_of(rows, pa.concat_tables(known))
        self._update(
            decided=self._repage("decided", manifest.decided, DECIDED_PER_PAGE, source_ids, rows),
            decided_tracklets=self._repage(
                "tracklets", manifest.decided_tracklets, TRACKLETS_PER_PAGE, source_ids, tracklets
            ),
        )

    def set_aside(self, rows: pa.Table) -> pa.Table:
        """Copy located samples to tars that are not among the snapshot's shards. Returns where they are now."""
        shards = [write_shard(self.store, self._stem("shards"), part) for part in _batches(rows, _SET_ASIDE_BYTES, 0)]
        self.aside += shards
        return pa.concat_tables([read_table(self.store, shard.table.path) for shard in shards])

    def reset(self, earlier: Manifest) -> None:
        """Start again from an earlier snapshot. Its own files are copied, as `gc` may be about to free them."""
        current = {file.path for file in self.base.manifest.files}

        def page(file: File) -> File:
            if file.path in current:
                return file
            path = f"{self._stem(file.path.partition('/')[0])}.parquet"
            return write_file(self.store, path, read_file(self.store, file), file.rows)

        def shard(old: Shard, stem: str) -> Shard:
            if old.tar.path in current:
                return old
            rows = read_table(self.store, old.table.path)
            return edit_shard(self.store, stem, old, rows, rows)

        self.snapshot = Snapshot(self.base.dataset, earlier.model_copy(update={"number": self.base.number}), "")
        paged = ("ledger", "tracklets", "decided", "decided_tracklets")
        self._update(
            shards=self._map_shards(shard, earlier.shards),
            suggestions=earlier.suggestions and page(earlier.suggestions),
            **{name: list(map(page, getattr(earlier, name))) for name in paged},
        )
        if earlier.format_version == 1:
            self._migrate()

    def put_suggestions(self, suggestions: pa.Table) -> None:
        if not suggestions.equals(self.snapshot.suggestions()):
            path = f"{self._stem('suggestions')}.parquet"
            self._update(suggestions=write_table(self.store, path, suggestions) if suggestions.num_rows else None)

    def append(
        self, rows: pa.Table, shard_bytes: int, sources: Iterable[Source] = (), observed: pa.Table | None = None
    ) -> None:
        """Add located samples, filling the last shard first, with their ledger rows and their `observed` tracklets."""
        shards = list(self.snapshot.manifest.shards)
        onto = shards.pop() if rows.num_rows and shards and shards[-1].tar.size_bytes < _full(shard_bytes) else None
        for batch in _batches(rows, shard_bytes, onto.tar.size_bytes if onto else 0):
            shards.append(write_shard(self.store, self._stem("shards"), batch, onto))
            onto = None
        self._update(shards=shards)
        tracklets = tracklets_of(rows, observed)
        self.put_tracklets(set(tracklets["source_id"].to_pylist()), tracklets)
        contents = _contents(rows)
        ledger = {source.source_id: source for source in sources}
        ledger |= self.snapshot.sources(contents.keys() - ledger.keys())
        for id_, (samples, identities) in contents.items():
            known = ledger[id_]
            update = {"samples": known.samples + samples, "identities": sorted({*known.identities, *identities})}
            ledger[id_] = known.model_copy(update=update)
        self.put_sources(ledger.values())

    def rewrite(self, source_ids: Collection[str], edit: Callable[[pa.Table], pa.Table]) -> None:
        """Drop or relabel samples of some sources. Only shards whose samples change are written again.

        `edit` gets all their located samples and returns those to keep, with `file` and `offset` unchanged.
        """
        if source_ids:
            self.replace(source_ids, edit(self.snapshot.samples_of(source_ids)))

    def replace(self, source_ids: Collection[str], edited: pa.Table) -> None:
        """As `rewrite`, for a caller that already holds the samples to keep."""
        holders, by_file = self.snapshot.shards_of(source_ids), _by_file(edited)
        ids = pa.array(list(source_ids), pa.string())

        def shard(old: Shard, stem: str) -> Shard | None:
            before = read_table(self.store, old.table.path)
            others = before.filter(pc.invert(pc.is_in(before["source_id"], ids)))
            after = pa.concat_tables([others, *by_file.get(old.tar.path, ())]).sort_by("offset")
            if after.equals(before):
                return old
            return edit_shard(self.store, stem, old, before, after) if after.num_rows else None

        new = dict(zip((old.tar.path for old in holders), self._map_shards(shard, holders), strict=True))
        self._update(shards=[kept for old in self.snapshot.manifest.shards if (kept := new.get(old.tar.path, old))])
        self.put_tracklets(source_ids, tracklets_of(edited, self.snapshot.tracklets(source_ids=source_ids)))
        contents = _contents(edited)
        self.put_sources(
            source.model_copy(update=dict(zip(("samples", "identities"), contents.get(id_, (0, [])), strict=True)))
            for id_, source in self.snapshot.sources(source_ids).items()
        )

    def record(self, settings: dict[str, Any], models: dict[str, ModelUse]) -> None:
        """Note the settings, by section, and the models, by role, that this change used."""
        manifest = self.snapshot.manifest
        current = manifest.models | models
        in_use = {model.sha256 for model in current.values()}
        known = {model.sha256: model for model in (*manifest.earlier_models, *manifest.models.values())}
        earlier = [model for sha256, model in known.items() if sha256 not in in_use]
        merged = {name: manifest.settings.get(name, {}) | section for name, section in settings.items()}
        self._update(settings=manifest.settings | merged, models=current, earlier_models=earlier)

    def correct(self, corrections: Corrections) -> None:
        self._update(corrections=corrections)

    def _migrate(self) -> None:
        old = self.snapshot
        presumed = {"settings": presumed_settings(old.manifest)}
        self.set_fields(dict.fromkeys(old.ledger(["source_id"])["source_id"].to_pylist(), presumed))
        pages = self._repage("tracklets", [], TRACKLETS_PER_PAGE, (), old.tracklets())
        self._update(format_version=FORMAT_VERSION, settings=recorded_settings(old.manifest), tracklets=pages)

    def _repage(
        self, folder: str, pages: list[File], size: int, dropped: Collection[str], added: pa.Table
    ) -> list[File]:
        """The pages without the rows of the `dropped` sources, and with `added` ones. A short last page is filled."""
        stale = [page for page in pages if not self.base.dataset.source_ids(page).isdisjoint(dropped)]
        stale += [page for page in pages[-1:] if page.rows < size and added.num_rows and page not in stale]
        rows = stack([read_table(self.store, page.path) for page in stale], added.schema)
        rows = pa.concat_tables([rows.filter(pc.invert(is_in(rows, "source_id", set(dropped)))), added])
        return [page for page in pages if page not in stale] + [
            write_table(self.store, f"{self._stem(folder)}.parquet", rows.slice(start, size))
            for start in range(0, rows.num_rows, size)
        ]

    def _map_shards(self, write: Callable[[Shard, str], T], shards: list[Shard]) -> list[T]:
        """`write` gets each shard with a stem for its successor. An error is raised once no write is under way."""
        with ThreadPoolExecutor(_SHARDS_AT_ONCE) as threads:
            return list(threads.map(write, shards, [self._stem("shards") for _ in shards]))

    def _stem(self, folder: str) -> str:
        return f"{folder}/{self.base.number + 1:06d}-{next(self._serial):04d}-{self._token}"

    def _update(self, **fields: object) -> None:
        self.snapshot = Snapshot(self.base.dataset, self.snapshot.manifest.model_copy(update=fields), "")


def commit(dataset: Dataset, operation: str, change: Callable[[Draft], None], *, always: bool = False) -> Snapshot:
    """Apply `change` to the newest snapshot, again on a newer one whenever another writer lands first.

    A change that alters nothing makes no snapshot, unless `always` is set. Returns the resulting snapshot.
    """
    missed = 0
    while True:
        base, token = dataset.head(), uuid.uuid4().hex[:8]
        number = base.number + 1
        try:
            change(draft := Draft(base, token))
        except BaseException as error:
            dataset.store.delete([path for path in _written_for(dataset, number) if token in path])
            if not isinstance(error, FileNotFoundError):
                raise
            missed = missed + 1 if dataset.head().number == base.number else 0
            if missed > 2:
                raise DamagedError(f"A file of the dataset is missing: {error.filename or error}") from error
            continue  # an erasure, or the writer that landed first, has tidied away a file in use here
        if not (draft.changed or always):
            dataset.store.delete([path for path in _written_for(dataset, number) if token in path])
            return base
        manifest = draft.snapshot.manifest.model_copy(
            update={
                "number": number,
                "parent": base.number or None,
                "parent_sha256": base.sha256 or None,
                "created": datetime.now(UTC),
                "operation": operation,
                "set_aside": draft.aside,
            }
        )
        landed = dataset.store.create(manifest_path(number), manifest.model_dump_json(indent=1).encode())
        winner = dataset.recorded(number)
        # The base's number too: a writer that lost that race may have been killed before it could tidy up.
        listed = {file.path for file in (*base.manifest.files, *winner.manifest.files)}
        dataset.store.delete(_written_for(dataset, base.number, number) - listed)
        # A bucket may report a conflict on repeating a request whose first try landed.
        if landed or winner.manifest == manifest:
            return winner


def _written_for(dataset: Dataset, *numbers: int) -> set[str]:
    matches = filter(None, map(DATA_FILE.fullmatch, own_files(dataset.store, *DATA_FOLDERS)))
    return {match[0] for match in matches if int(match[1]) in numbers}


def _full(shard_bytes: int) -> float:
    """Sizes are estimated before packing, so a shard that came out a little short still counts as full."""
    return 0.8 * shard_bytes


def _batches(rows: pa.Table, shard_bytes: int, filled: int) -> Iterator[pa.Table]:
    """Cut rows into shards: between sources once one is full, and within a source at twice the size."""
    start = position = 0
    for _, run in groupby(zip(rows["source_id"].to_pylist(), rows["size"].to_pylist(), strict=True), lambda r: r[0]):
        limit = shard_bytes
        for _, size in run:
            if filled >= limit and position > start:
                yield rows.slice(start, position - start)
                start, filled = position, 0
            position, filled, limit = position + 1, filled + packed_size(1, size), 2 * shard_bytes
    if position > start:
        yield rows.slice(start)


def _by_file(rows: pa.Table) -> dict[str, list[pa.Table]]:
    found = defaultdict(list)
    for batch in rows.to_batches():
        for path in (paths := pc.unique(batch["file"]).to_pylist()):
            own = batch if len(paths) == 1 else batch.filter(pc.equal(batch["file"], path))
            found[path].append(pa.Table.from_batches([own]))
    return found


def _contents(rows: pa.Table) -> dict[str, tuple[int, list[str]]]:
    """For each source among the rows, its number of samples and its identities."""
    found = rows.group_by("source_id", use_threads=False).aggregate([([], "count_all"), ("identity_id", "distinct")])
    columns = found.sort_by("source_id").to_pydict().values()
    return {id_: (samples, sorted(identities)) for id_, samples, identities in zip(*columns, strict=True)}
