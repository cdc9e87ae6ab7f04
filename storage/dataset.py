"""Reading a dataset: its snapshots, and the samples and sources of each."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from facemill.common.errors import DamagedError, FacemillError, NoDatasetError, UsageError
from facemill.storage.layout import DATA_FOLDERS, own_files
from facemill.storage.records import FORMAT_VERSION, File, Manifest, Shard, Source
from facemill.storage.schema import DECIDED, LEDGER, LOCATED, SUGGESTIONS, TRACKLETS, is_in, read_table, stack
from facemill.storage.store import open_store
from facemill.storage.tracklet_table import SAMPLE_COLUMNS, tracklets_of

T = TypeVar("T")

_MANIFEST = re.compile(r"snapshots/(\d{6,})\.json")


def manifest_path(number: int) -> str:
    return f"snapshots/{number:06d}.json"


class Dataset:
    """A dataset's location. Making one touches nothing; the first commit creates the dataset."""

    def __init__(self, location: str | Path) -> None:
        self.store = open_store(location)
        self.location = self.store.url()
        self._source_ids: dict[str, frozenset[str]] = {}

    def __reduce__(self) -> tuple[type["Dataset"], tuple[str]]:
        return Dataset, (self.location,)

    def numbers(self) -> list[int]:
        """The number of every snapshot, oldest first."""
        return sorted(int(match[1]) for match in map(_MANIFEST.fullmatch, self.store.sizes("snapshots")) if match)

    def head(self) -> "Snapshot":
        """The newest snapshot, or the empty snapshot 0 where there is no dataset yet."""
        numbers = self.numbers()
        return self.recorded(numbers[-1]) if numbers else Snapshot(self, Manifest(), "")

    def snapshot(self, number: int | None = None) -> "Snapshot":
        """A snapshot that must exist: the one numbered, or else the newest."""
        if number is None:
            if not (head := self.head()).number:
                raise NoDatasetError(self.location)
            return head
        snapshot = self.recorded(number)
        if snapshot.removed_files():
            raise FacemillError(
                f"Snapshot {number} of {self.location} can no longer be opened: an erasure or `facemill gc` has "
                "removed some of its files. Use a newer one; `facemill log` shows which are whole."
            )
        return snapshot

    def recorded(self, number: int) -> "Snapshot":
        """A snapshot for its manifest's sake, whether or not its files are still there."""
        try:
            text = self.store.read(manifest_path(number))
            manifest = Manifest.model_validate_json(text)
        except FileNotFoundError:
            if not self.numbers():
                raise NoDatasetError(self.location) from None
            raise UsageError(f"{self.location} has no snapshot {number}.") from None
        except ValidationError as error:
            raise DamagedError(
                f"{self.store.url(manifest_path(number))} is damaged, or is from a newer facemill: "
                + error.errors()[0]["msg"]
            ) from error
        if manifest.format_version > FORMAT_VERSION:
            raise FacemillError(f"{self.location} is in format {manifest.format_version}. Upgrade facemill to open it.")
        return Snapshot(self, manifest, hashlib.sha256(text).hexdigest())

    def on_head(self, read: Callable[["Snapshot"], T]) -> T:
        """Read the newest snapshot, and the next one if an erasure or a clean-up takes its files meanwhile."""
        while True:
            head = self.head()
            try:
                return read(head)
            except FileNotFoundError as error:
                if self.head().number == head.number:
                    raise DamagedError(f"A file of the dataset is missing: {error.filename or error}") from error

    def source_ids(self, table: File) -> frozenset[str]:
        """The sources that a shard's table or a page holds. Files never change, so this is remembered."""
        if table.path not in self._source_ids:
            column = read_table(self.store, table.path, ["source_id"])["source_id"]
            self._source_ids[table.path] = frozenset(pc.unique(column).to_pylist())
        return self._source_ids[table.path]


@dataclass(frozen=True)
class Snapshot:
    dataset: Dataset
    manifest: Manifest
    sha256: str
    """The hash of the manifest's file, and so of everything in the snapshot."""

    @property
    def number(self) -> int:
        return self.manifest.number

    def removed_files(self) -> set[str]:
        """Files that are gone and that the newest snapshot does without. Any other missing file is damage."""
        store = self.dataset.store
        gone = {file.path for file in self.manifest.files}.difference(own_files(store, *DATA_FOLDERS))
        return gone - {file.path for file in self.dataset.head().manifest.files} if gone else gone

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The located samples, a shard at a time."""
        return (read_table(self.dataset.store, shard.table.path, columns) for shard in self.manifest.shards)

    def samples(self, columns: Sequence[str] | None = None) -> pa.Table:
        """All located samples. `facemill.storage.shards.read_images` gives their pictures."""
        return stack(list(self.tables(columns)), LOCATED, columns)

    def shards_of(self, source_ids: Collection[str]) -> list[Shard]:
        wanted = frozenset(source_ids)
        return [s for s in self.manifest.shards if wanted and not wanted.isdisjoint(self.dataset.source_ids(s.table))]

    def samples_of(self, source_ids: Collection[str]) -> pa.Table:
        tables = (read_table(self.dataset.store, shard.table.path) for shard in self.shards_of(source_ids))
        wanted = pa.array(list(source_ids), pa.string())
        return stack([table.filter(pc.is_in(table["source_id"], wanted)) for table in tables], LOCATED)

    def tracklets(self, columns: Sequence[str] | None = None, source_ids: Collection[str] | None = None) -> pa.Table:
        """A row for each tracklet that has samples, of all sources or of some. It holds their vectors."""
        if self.manifest.format_version > 1:
            return self._paged(self.manifest.tracklets, TRACKLETS, columns, source_ids)
        samples = self.samples(SAMPLE_COLUMNS) if source_ids is None else self.samples_of(source_ids)
        return tracklets_of(samples).select(columns or TRACKLETS.names)

    def decided(self, columns: Sequence[str] | None = None, source_ids: Collection[str] | None = None) -> pa.Table:
        """The rejected samples, and the other faces that applied decisions are about."""
        return self._paged(self.manifest.decided, DECIDED, columns, source_ids)

    def decided_tracklets(self, source_ids: Collection[str]) -> pa.Table:
        return self._paged(self.manifest.decided_tracklets, TRACKLETS, None, source_ids)

    def _paged(
        self, pages: list[File], schema: pa.Schema, columns: Sequence[str] | None, source_ids: Collection[str] | None
    ) -> pa.Table:
        store = self.dataset.store
        if source_ids is None:
            return stack([read_table(store, page.path, columns) for page in pages], schema, columns)
        wanted, read = frozenset(source_ids), columns and list({"source_id", *columns})
        tables = [read_table(store, p.path, read) for p in pages if wanted and wanted & self.dataset.source_ids(p)]
        tables = [table.filter(is_in(table, "source_id", wanted)).select(columns or schema.names) for table in tables]
        return stack(tables, schema, columns)

    def suggestions(self) -> pa.Table:
        """Pairs of labels that are probably one person, the surest first."""
        if not (file := self.manifest.suggestions):
            return SUGGESTIONS.empty_table()
        return read_table(self.dataset.store, file.path)

    def ledger(self, columns: Sequence[str] | None = None) -> pa.Table:
        pages = [read_table(self.dataset.store, page.path, columns) for page in self.manifest.ledger]
        return stack(pages, LEDGER, columns)

    def sources(self, source_ids: Collection[str] | None = None) -> dict[str, Source]:
        """Ledger rows by id: all of them, or those among `source_ids`."""
        wanted = None if source_ids is None else frozenset(source_ids)
        found: dict[str, Source] = {}
        for page in self.manifest.ledger:
            if wanted is None or not wanted.isdisjoint(self.dataset.source_ids(page)):
                table = read_table(self.dataset.store, page.path)
                table = table if wanted is None else table.filter(is_in(table, "source_id", wanted))
                found |= {row["source_id"]: Source(**row) for row in table.to_pylist(maps_as_pydicts="strict")}
        return found
