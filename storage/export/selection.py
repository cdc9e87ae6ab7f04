"""Which samples an export holds, and the class number of each person."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Shard
from facemill.storage.selection.select import require_samples, select
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.shards import COUNTED, tally
from facemill.storage.splits import SPLITS

Integers = npt.NDArray[np.int64]


class ExportSelection:
    """One pass over the small columns. It keeps a few numbers for each sample, and no picture."""

    def __init__(
        self, snapshot: Snapshot, filters: dict[str, list[str]], asked: SelectionSettings, permission: Permission
    ) -> None:
        self.snapshot = snapshot
        self.filters = {column: _as_stored(snapshot, column, values) for column, values in filters.items() if values}
        self._selected = require_samples(select(snapshot, asked, permission, self.filters))
        self.report = self._selected.report
        self.counts: dict[str, Counter[str]] = {column: Counter() for column in (*COUNTED, "pose", "source_id")}
        self.shards = self._selected.shards
        """Those that hold a selected sample."""
        numbers: dict[str, int] = {}
        people, splits, sizes = [], [], []
        for rows in self._selected.tables([*self.counts, "identity_id", "size"]):
            for column, counter in self.counts.items():
                counter.update(tally(rows[column]))
            coded = rows["identity_id"].combine_chunks().dictionary_encode()
            known = np.array([numbers.setdefault(id_, len(numbers)) for id_ in coded.dictionary.to_pylist()])
            people.append(known[coded.indices.to_numpy()])
            splits.append(pc.index_in(rows["split"], pa.array(SPLITS)).to_numpy().astype(np.int8))
            sizes.append(rows["size"].to_numpy().astype(np.int32))
        if not self.shards:
            cause = "that pass all the filters" if self.filters else "that may be exported"
            raise UsageError(f"Snapshot {snapshot.number} has no samples {cause}. `facemill status` shows what it has.")
        person, self.split_numbers, self.sizes = map(np.concatenate, (people, splits, sizes))

        # The people of `train` come first, so that its labels run from 0 with no gap, and a person who is in
        # two splits, as in a closed-set protocol, has one label in both.
        first_split = np.full(len(numbers), len(SPLITS))
        np.minimum.at(first_split, person, self.split_numbers)
        order = np.lexsort((np.array(list(numbers)), first_split))
        self.labels: Integers = np.argsort(order)[person]
        """Of each selected sample, in the snapshot's order."""

    def read(self, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
        """A shard's selected rows."""
        return self._selected.read(shard, columns and list(dict.fromkeys(columns)))

    def splits(self) -> Iterator[tuple[str, Integers]]:
        """Each split that has samples, with their places in `labels`."""
        for number, split in enumerate(SPLITS):
            if len(members := np.flatnonzero(self.split_numbers == number)):
                yield split, members


def values_of(snapshot: Snapshot, column: str) -> list[str]:
    return sorted({value for shard in snapshot.manifest.shards for value in shard.counts[column]})


def _as_stored(snapshot: Snapshot, column: str, asked: list[str]) -> list[str]:
    stored = {_spelling(value): value for value in values_of(snapshot, column)}
    for value in asked:
        if _spelling(value) not in stored:
            there = ", ".join(stored.values()) or "none"
            raise UsageError(f"Snapshot {snapshot.number} has no samples of {column} '{value}'. It has: {there}.")
    return sorted({stored[_spelling(value)] for value in asked})


def _spelling(value: str) -> str:
    return value.strip().lower().replace("_", "-")
