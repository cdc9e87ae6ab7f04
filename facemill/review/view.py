"""One snapshot as a steward sees it. Each part is worked out when it is first needed, and kept in memory only."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError, UsageError
from facemill.review.changes import Changes, compare
from facemill.review.index import PeopleIndex, ShardSummary
from facemill.review.labels import JoinedLabels
from facemill.review.lazy import Lazy
from facemill.review.listing import PeopleList
from facemill.review.sheets import Row, sheet, strip
from facemill.review.sources import SourceList
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import is_in, read_table
from facemill.storage.shards import read_images
from facemill.storage.steward.approvals import last_approved
from facemill.storage.steward.checks import Check
from facemill.storage.steward.decisions import Decision
from facemill.storage.steward.inventory import inventory, summarise, with_terms
from facemill.storage.steward.preview import faces_now

TAKES_FACES = ("reject_sample", "reject_tracklet", "reject_person", "reject_source", "split")


class SnapshotView:
    def __init__(self, snapshot: Snapshot, earlier: "SnapshotView | None" = None) -> None:
        self.snapshot, self.permission = snapshot, Permission(snapshot.dataset)
        known: dict[str, ShardSummary] = earlier.index().summaries if earlier and earlier.index.made else {}
        self.index: Lazy[PeopleIndex] = Lazy(lambda: PeopleIndex(snapshot, known, self.permission))
        self.sources = Lazy(lambda: SourceList(snapshot, self.permission))
        self.labels = Lazy(lambda: JoinedLabels(snapshot))
        self.approved_before = Lazy(lambda: last_approved(snapshot.dataset, before=snapshot.number))
        self.changes = Lazy(self._changes)
        self.people = PeopleList(self)
        self.matching = lru_cache(2)(lambda text: self.sources().matching(text))
        self.refused: list[Check] = []
        """The checks that failed when Approve last ran them all."""
        self._tables = {shard.tar.path: shard.table.path for shard in snapshot.manifest.shards}
        self._whole_table = lru_cache(4)(lambda path: self.permission.filter(read_table(snapshot.dataset.store, path)))
        self._decided_keys: dict[int, list[str]] = {}

    def number_of(self, label: str) -> int:
        """A label that was merged away leads to the one that took its place."""
        index = self.index()
        if (number := index.number_of(label)) is None:
            number = index.number_of(self.labels().successors.get(label, label))
        if number is None:
            raise UsageError(f"Snapshot {self.snapshot.number} has no person {label}.")
        return number

    def outlines(self, people: Sequence[int], keys: Sequence[pa.Array | None] = ()) -> list[Row]:
        """With `keys` for a person, only those of their samples are shown."""
        found = [self._outline(*each) for each in zip(people, keys or [None] * len(people), strict=True)]
        sources = self.sources().by_id({person["source_id"] for person in found})
        return [person | {"source": sources[person["source_id"]]} for person in found]

    def person(self, label: str, checked: frozenset[int] = frozenset()) -> Row:
        number = self.number_of(label)
        rows, is_checked = self.index().samples_of(number), int(self.index().digests[number]) in checked
        sections = sheet(rows, self.sources().by_id(pc.unique(rows["source_id"]).to_pylist()))
        return self.outlines([number])[0] | {"sections": sections, "checked": is_checked}

    def digests(self, label: str, leaving: set[str]) -> set[int]:
        """Of a person's faces now, and once the `leaving` have left: the steward sees those struck out."""
        number = self.number_of(label)
        rows, found = self.index().samples_of(number), {int(self.index().digests[number])}
        if gone := leaving.intersection(rows["key"].to_pylist()):
            whole = self.snapshot.samples_of(pc.unique(rows["source_id"]).to_pylist())
            staying = whole.filter(is_in(whole, "key", set(rows["key"].to_pylist()) - gone))
            found |= {pc.sum(summarise(staying)["digest"]).as_py()} - {None}
        return found

    def keys_of(self, decision: Decision) -> list[str]:
        if decision.number not in self._decided_keys:
            self._decided_keys[decision.number] = faces_now(self.snapshot, decision)["key"].to_pylist()
        return self._decided_keys[decision.number]

    def leaving(self, waiting: Iterable[Decision]) -> set[str]:
        """The samples that these decisions reject or split off."""
        return {key for decision in waiting if decision.action in TAKES_FACES for key in self.keys_of(decision)}

    def filtered_sources(self, text: str = "", only: str = "") -> pa.Table:
        rows = self.matching(text)
        if only == "unlicensed":
            return rows.filter(pc.and_(pc.equal(rows["terms"], "none"), pc.greater(rows["samples"], 0)))
        changes = self.changes() if only == "changed" else None
        return rows.filter(is_in(rows, "source_id", changes.sources.how)) if changes else rows

    def listed_sources(self, start: int, count: int, text: str = "", only: str = "") -> Row:
        rows, changes = self.filtered_sources(text, only), self.changes()
        how = changes.sources.how if changes else {}
        items = [row | {"change": how.get(row["source_id"], "")} for row in SourceList.named(rows.slice(start, count))]
        return {"total": rows.num_rows, "items": items}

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

    def _outline(self, person: int, keys: pa.Array | None) -> Row:
        index, changes = self.index(), self.changes()
        rows, label = index.samples_of(person), index.ids[person].as_py()
        shown = rows if keys is None else rows.filter(pc.is_in(rows["key"], keys))
        sources = pc.unique(rows["source_id"])
        return {
            "identity_id": label,
            "source_id": self.labels().home(label, sources) if len(sources) > 1 else sources[0].as_py(),
            "samples": rows.num_rows,
            "matching": None if keys is None else shown.num_rows,
            "tracklets": pc.count_distinct(rows["tracklet_id"]).as_py(),
            "sources": len(sources),
            "splits": pc.unique(rows["split"]).to_pylist(),
            "doubt": float(index.doubt[person]),
            "change": changes.people.how.get(label, "") if changes else "",
            "faces": strip(shown),
        }

    def _changes(self) -> Changes | None:
        """Since the last approved snapshot before this one, if there is one and its contents are known."""
        if approval := self.approved_before():
            with suppress(FileNotFoundError, DamagedError):
                before = inventory(self.snapshot.dataset.recorded(approval.snapshot))
                return compare(before, with_terms(self.index().all_links, self.snapshot))
        return None


def _is_here(source: Row) -> bool:
    path = Path(source["origin"])
    try:
        return path.is_absolute() and bool(source["width"]) and path.stat().st_size == source["size_bytes"]
    except OSError:
        return False
