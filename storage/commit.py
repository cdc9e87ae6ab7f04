"""Changing a dataset: new files first, then one manifest by create-if-absent.

Every data file is named after the snapshot that it was written for. Once that snapshot exists, a file with its
number that it does not list can never become part of the dataset, so it is safe to delete with no lock or wait.
"""

import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import count, groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError
from facemill.storage.dataset import Dataset, Snapshot, manifest_path
from facemill.storage.funnel import total
from facemill.storage.records import Corrections, ModelUse, Shard, Source
from facemill.storage.schema import LEDGER, is_in, read_file, read_table, stack, with_column, write_table
from facemill.storage.shards import packed_size, thin_shard, write_shard

SOURCES_PER_PAGE = 5000
DATA_FILE = re.compile(r"(?:shards|ledger)/(\d{6,})-\d{4,}-[0-9a-f]{8}\.(?:tar|parquet)(?:\.[0-9a-f]{8}\.tmp)?")


class Draft:
    """The next snapshot while it is being made. `snapshot` shows it with the changes made so far."""

    def __init__(self, base: Snapshot) -> None:
        self.base = self.snapshot = base
        self.store = base.dataset.store
        self.token = uuid.uuid4().hex[:8]
        self.sources: dict[str, Source] = {}
        """The ledger rows that have been put. `set_fields` does not change them here."""
        self._serial = count()

    def put_sources(self, sources: Iterable[Source], remove: Collection[str] = ()) -> None:
        """Add ledger rows, or replace those with the same ids. Rows to `remove` must have no samples."""
        given = {source.source_id: source for source in sources}
        self.sources |= given
        old = self.snapshot.sources({*given, *remove})
        changed = {id_: source for id_, source in given.items() if source != old.get(id_)}
        touched = changed.keys() | (old.keys() & set(remove))
        if not touched:
            return
        pages = self.snapshot.manifest.ledger
        stale = [page for page in pages if not self.base.dataset.source_ids(page).isdisjoint(touched)]
        stale += [page for page in pages[-1:] if page.rows < SOURCES_PER_PAGE and page not in stale]
        rows = stack([read_table(self.store, page.path) for page in stale], LEDGER)
        added = pa.Table.from_pylist([source.model_dump() for source in changed.values()], LEDGER)
        rows = pa.concat_tables([rows.filter(pc.invert(is_in(rows, "source_id", touched))), added])
        written = [
            write_table(self.store, f"{self._stem('ledger')}.parquet", rows.slice(start, SOURCES_PER_PAGE))
            for start in range(0, rows.num_rows, SOURCES_PER_PAGE)
        ]
        funnel = total(
            [self.snapshot.manifest.funnel, *(source.funnel for source in changed.values())],
            less=[old[id_].funnel for id_ in touched if id_ in old],
        )
        self._update(ledger=[page for page in pages if page not in stale] + written, funnel=funnel)

    def set_fields(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Change plain fields, such as terms, of any number of ledger rows by id. Erased rows stay as they are."""
        pages = []
        for page in self.snapshot.manifest.ledger:
            if not changes.keys().isdisjoint(self.base.dataset.source_ids(page)):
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

    def append(self, rows: pa.Table, shard_bytes: int, sources: Iterable[Source] = ()) -> None:
        """Add located samples, filling the last shard first, and with them the ledger rows in `sources`."""
        shards = list(self.snapshot.manifest.shards)
        onto = shards.pop() if rows.num_rows and shards and shards[-1].tar.size_bytes < _full(shard_bytes) else None
        for batch in _batches(rows, shard_bytes, onto.tar.size_bytes if onto else 0):
            shards.append(write_shard(self.store, self._stem("shards"), batch, onto))
            onto = None
        self._update(shards=shards)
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
        edited = edit(self.snapshot.samples_of(source_ids))
        holders = {shard.tar.path for shard in self.snapshot.shards_of(source_ids)}
        shards: list[Shard] = []
        for shard in self.snapshot.manifest.shards:
            if shard.tar.path not in holders:
                shards.append(shard)
                continue
            before = read_table(self.store, shard.table.path)
            others = before.filter(pc.invert(is_in(before, "source_id", set(source_ids))))
            after = pa.concat_tables([others, edited.filter(pc.equal(edited["file"], shard.tar.path))])
            after = after.take(pc.sort_indices(after["offset"]))
            kept = pc.is_in(before["offset"], after["offset"].combine_chunks())
            if after.equals(before):
                shards.append(shard)
            elif after.num_rows and after.equals(before.filter(kept)):
                shards.append(thin_shard(self.store, self._stem("shards"), shard, before, kept))
            elif after.num_rows:
                read_file(self.store, shard.tar)
                shards.append(write_shard(self.store, self._stem("shards"), after))
        self._update(shards=shards)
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
        self._update(settings=manifest.settings | settings, models=current, earlier_models=earlier)

    def correct(self, corrections: Corrections) -> None:
        self._update(corrections=corrections)

    def _stem(self, folder: str) -> str:
        return f"{folder}/{self.base.number + 1:06d}-{next(self._serial):04d}-{self.token}"

    def _update(self, **fields: object) -> None:
        self.snapshot = Snapshot(self.base.dataset, self.snapshot.manifest.model_copy(update=fields), "")


def commit(dataset: Dataset, operation: str, change: Callable[[Draft], None], *, always: bool = False) -> Snapshot:
    """Apply `change` to the newest snapshot, again on a newer one whenever another writer lands first.

    A change that alters nothing makes no snapshot, unless `always` is set. Returns the resulting snapshot.
    """
    missed = 0
    while True:
        draft = Draft(dataset.head())
        base, number = draft.base, draft.base.number + 1
        try:
            change(draft)
        except BaseException as error:
            dataset.store.delete([path for path in _written_for(dataset, number) if draft.token in path])
            if not isinstance(error, FileNotFoundError):
                raise
            missed = missed + 1 if dataset.head().number == base.number else 0
            if missed > 2:
                raise DamagedError(f"A file of the dataset is missing: {error.filename or error}") from error
            continue  # an erasure, or the writer that landed first, has tidied away a file in use here
        if draft.snapshot.manifest == base.manifest and not always:
            return base
        manifest = draft.snapshot.manifest.model_copy(
            update={
                "number": number,
                "parent": base.number or None,
                "parent_sha256": base.sha256 or None,
                "created": datetime.now(UTC),
                "operation": operation,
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
    paths = [*dataset.store.sizes("shards"), *dataset.store.sizes("ledger")]
    matches = filter(None, map(DATA_FILE.fullmatch, paths))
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


def _contents(rows: pa.Table) -> dict[str, tuple[int, list[str]]]:
    """For each source among the rows, its number of samples and its identities."""
    pairs = sorted(zip(rows["source_id"].to_pylist(), rows["identity_id"].to_pylist(), strict=True))
    labels = {id_: [identity for _, identity in run] for id_, run in groupby(pairs, lambda pair: pair[0])}
    return {id_: (len(identities), sorted(set(identities))) for id_, identities in labels.items()}
