"""One snapshot as a steward sees it. Each part is worked out when it is first needed, and kept in memory only."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.review.index import Integers, PeopleIndex, ShardSummary
from facemill.review.sheets import STRIP, Row, sheet, strip
from facemill.review.sources import SourceList
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.schema import read_table
from facemill.storage.shards import read_images
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.diff import Diff, diff

T = TypeVar("T")


class Lazy(Generic[T]):
    """A value that the first thread to ask works out, while the others wait for that one value only."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._lock = make, threading.Lock()
        self.made: list[T] = []

    def __call__(self) -> T:
        with self._lock:
            if not self.made:
                self.made.append(self._make())
        return self.made[0]


class SnapshotView:
    def __init__(self, snapshot: Snapshot, earlier: "SnapshotView | None" = None) -> None:
        self.snapshot, self.permission = snapshot, Permission(snapshot.dataset)
        known: dict[str, ShardSummary] = earlier.index().summaries if earlier and earlier.index.made else {}
        self.index: Lazy[PeopleIndex] = Lazy(lambda: PeopleIndex(snapshot, known, self.permission))
        self.sources = Lazy(lambda: SourceList(snapshot, self.permission))
        self.changes = Lazy(self._changes)
        self._tables = {shard.tar.path: shard.table.path for shard in snapshot.manifest.shards}
        self._whole_table = lru_cache(4)(lambda path: self.permission.filter(read_table(snapshot.dataset.store, path)))
        self._order = lru_cache(4)(self._find_people)
        self._matching = lru_cache(2)(lambda text: self.sources().matching(text))

    def people(self, start: int, count: int, sort: str = "doubt", text: str = "", new: bool = False) -> Row:
        order = self._order(sort, text, new)
        people = [self._outline(person) for person in order[start : start + count].tolist()]
        sources = self.sources().by_id({person["source_id"] for person in people})
        return {"total": len(order), "items": [person | {"source": sources[person["source_id"]]} for person in people]}

    def person(self, identity_id: str) -> Row:
        if (number := self.index().number_of(identity_id)) is None:
            raise UsageError(f"Snapshot {self.snapshot.number} has no person {identity_id}.")
        rows = self.index().samples_of(number)
        sources = self.sources().by_id(pc.unique(rows["source_id"]).to_pylist())
        outline = self._outline(number, faces=1)
        sections = sheet(rows, {id_: KINDS[source["kind"]] for id_, source in sources.items()})
        return outline | {"source": sources[outline["source_id"]], "sections": sections}

    def listed_sources(self, start: int, count: int, text: str = "") -> Row:
        rows = self._matching(text)
        return {"total": rows.num_rows, "items": rows.slice(start, count).to_pylist()}

    def sample(self, file: str, offset: int) -> Row:
        rows = self._whole_table(self._table_of(file))
        if not (found := rows.filter(pc.equal(rows["offset"], offset)).to_pylist()):
            raise FileNotFoundError(file)
        sample: Row = found[0]
        source = self.sources().by_id([sample["source_id"]])[sample["source_id"]]
        return sample | {"source": source, "has_frame": _is_here(source)}

    def pictures(self, places: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """The JPEG at each file, offset and size, if consent allows it. Each is read from its shard every time."""
        for file, offset, size in places:
            allowed = self.index().table(self._table_of(file))
            if not ((allowed["offset"].to_numpy() == offset) & (allowed["size"].to_numpy() == size)).any():
                raise FileNotFoundError(file)
        rows = pa.table({name: [place[n] for place in places] for n, name in enumerate(("file", "offset", "size"))})
        return list(read_images(self.snapshot.dataset.store, rows))

    def _table_of(self, file: str) -> str:
        if file not in self._tables:
            raise FileNotFoundError(file)
        return self._tables[file]

    def _outline(self, person: int, faces: int = STRIP) -> dict[str, Any]:
        index = self.index()
        rows = index.samples_of(person)
        shown = strip(rows, faces)
        return {
            "identity_id": index.ids[person].as_py(),
            "source_id": shown[0]["source_id"],
            "samples": rows.num_rows,
            "tracklets": pc.count_distinct(rows["tracklet_id"]).as_py(),
            "sources": pc.count_distinct(rows["source_id"]).as_py(),
            "splits": pc.unique(rows["split"]).to_pylist(),
            "doubt": float(index.doubt[person]),
            "faces": shown,
        }

    def _find_people(self, sort: str, text: str, new: bool) -> Integers:
        found = set(self._matching(text)["source_id"].to_pylist()) if text else None
        if new and (changes := self.changes()) and changes.detailed:
            fresh = {*changes.sources_added, *changes.sources_changed}
            return self.index().order(sort, fresh if found is None else fresh & found)
        return self.index().order(sort, found, text)

    def _changes(self) -> Diff | None:
        """Since the last approved snapshot before this one."""
        dataset = self.snapshot.dataset
        earlier = [approval.snapshot for approval in approvals(dataset) if approval.snapshot < self.snapshot.number]
        return diff(dataset.recorded(max(earlier)), self.snapshot) if earlier else None


def _is_here(source: Row) -> bool:
    path = Path(source["origin"])
    try:
        return path.is_absolute() and bool(source["width"]) and path.stat().st_size == source["size_bytes"]
    except OSError:
        return False
