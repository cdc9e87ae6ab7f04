"""The people of a snapshot, small enough to sort at once. Their samples stay in the shards until they are shown."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.review.plots import Counts, count_measures
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import LOCATED, read_table, stack
from facemill.storage.steward import inventory
from facemill.storage.store import Store

SHOWN = ["key", "source_id", "identity_id", "tracklet_id", "parent_key", "time_s", "doubt", "split", "crop", "variant"]
SHOWN += ["spectrum", "pose", "lighting", "file", "offset", "size"]
_TABLES_KEPT = 128
_READERS = 4

Integers = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class ShardSummary:
    """What the index needs of one shard. Shards never change, so the next snapshot's index uses it again."""

    links: pa.Table
    """A row for each person, source and split."""
    counts: Counts


class PeopleIndex:
    def __init__(self, snapshot: Snapshot, known: dict[str, ShardSummary], permission: Permission) -> None:
        """People and samples that `permission` rules out are not in it."""
        store, self._paths = snapshot.dataset.store, [shard.table.path for shard in snapshot.manifest.shards]
        with ThreadPoolExecutor(_READERS) as pool:
            summaries = list(pool.map(lambda path: known.get(path) or _summarise(store, path), self._paths))
        self.summaries = dict(zip(self._paths, summaries, strict=True))
        self.table = lru_cache(_TABLES_KEPT)(lambda path: permission.filter(read_table(store, path, SHOWN)))

        shard = np.repeat(np.arange(len(summaries)), [summary.links.num_rows for summary in summaries])
        self.all_links = stack([summary.links for summary in summaries], inventory.LINKS)
        self._links = permission.filter(self.all_links.append_column("shard", pa.array(shard)))
        self._shard = self._links["shard"].to_numpy()
        self.ids, self._person = coded(self._links["identity_id"])
        self.samples = np.bincount(self._person, self._links["samples"].to_numpy(), len(self.ids)).astype(np.int64)
        self.doubt, self.digests = np.zeros(len(self.ids)), np.zeros(len(self.ids), np.uint64)
        np.fmax.at(self.doubt, self._person, self._links["doubt"].to_numpy())
        np.add.at(self.digests, self._person, self._links["digest"].to_numpy())

    def is_in(self, labels: Collection[str]) -> Mask:
        return np.asarray(pc.is_in(self.ids, pa.array(list(labels), pa.string())), bool)

    def in_sources(self, source_ids: pa.ChunkedArray) -> Mask:
        held = pc.is_in(self._links["source_id"], source_ids.combine_chunks()).to_numpy()
        return np.bincount(self._person, held, len(self.ids)) > 0

    def number_of(self, identity_id: str) -> int | None:
        number: int = pc.index(self.ids, identity_id).as_py()
        return None if number < 0 else number

    def samples_of(self, person: int) -> pa.Table:
        tables = [self.table(self._paths[shard]) for shard in np.unique(self._shard[self._person == person])]
        return stack([rows.filter(pc.equal(rows["identity_id"], self.ids[person])) for rows in tables], LOCATED)


def coded(column: pa.ChunkedArray) -> tuple[pa.Array, Integers]:
    """A column's distinct values, and each row's place among them."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)


def _summarise(store: Store, path: str) -> ShardSummary:
    rows = read_table(store, path, inventory.COLUMNS)
    return ShardSummary(inventory.summarise(rows), count_measures(rows))
