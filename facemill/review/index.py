"""The people of a snapshot, small enough to sort at once. Their samples stay in the shards until they are shown."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.review.plots import MEASURED, Counts, count_measures
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import LOCATED, is_in, read_table, stack
from facemill.storage.store import Store

SHOWN = ["key", "source_id", "identity_id", "tracklet_id", "parent_key", "time_s", "doubt", "split", "crop", "variant"]
SHOWN += ["spectrum", "pose", "lighting", "file", "offset", "size"]
_TABLES_KEPT = 128
_READERS = 4
_LINKS = pa.schema({"identity_id": pa.string(), "source_id": pa.string(), "samples": pa.int64(), "doubt": pa.float64()})

Integers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class ShardSummary:
    """What the index needs of one shard. Shards never change, so the next snapshot's index uses it again."""

    links: pa.Table
    """A row for each person and source."""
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
        links = stack([summary.links for summary in summaries], _LINKS).append_column("shard", pa.array(shard))
        self._links = permission.filter(links)
        self._shard = self._links["shard"].to_numpy()
        self.ids, self._person = coded(self._links["identity_id"])
        self.samples = np.bincount(self._person, self._links["samples"].to_numpy(), len(self.ids)).astype(np.int64)
        self.doubt = _largest(self._links["doubt"], self._person, len(self.ids))

    def order(self, sort: str, source_ids: Collection[str] | None = None, label: str = "") -> Integers:
        """People by number: all, or those in `source_ids` together with those whose label holds `label`."""
        people = np.arange(len(self.ids))
        if source_ids is not None:
            kept = is_in(self._links, "source_id", set(source_ids))
            kept = pc.or_(kept, pc.match_substring(self._links["identity_id"], label)) if label else kept
            people = np.unique(self._person[kept.to_numpy()])
        keys = {"doubt": -self.doubt, "most": -self.samples, "fewest": self.samples, "source": np.zeros(len(self.ids))}
        return people[np.argsort(keys[sort][people], kind="stable")]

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


def _largest(values: pa.ChunkedArray, groups: Integers, count: int) -> npt.NDArray[np.float64]:
    largest = np.zeros(count)
    np.fmax.at(largest, groups, values.to_numpy())
    return largest


def _summarise(store: Store, path: str) -> ShardSummary:
    rows = read_table(store, path, ["identity_id", "source_id", "doubt", "variant", *MEASURED])
    (_, person), (sources, source) = coded(rows["identity_id"]), coded(rows["source_id"])
    _, first, link, samples = np.unique(person * len(sources) + source, True, True, True)
    ids = rows.select(["identity_id", "source_id"]).take(first)
    links = pa.table([*ids.columns, samples, _largest(rows["doubt"], link, len(first))], schema=_LINKS)
    return ShardSummary(links, count_measures(rows.select(MEASURED).filter(pc.equal(rows["variant"], "original"))))
