"""What a selection kept, and what each of its parts removed."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from facemill.common.plurals import counted
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Record, Shard
from facemill.storage.schema import read_table
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.selection.variety import Mask


class Removed(Record):
    option: str
    samples: int
    people: int
    """Those of whom it left no sample."""


class SelectionReport(Record):
    asked: SelectionSettings
    removed: list[Removed]
    """By each part, in the order in which they applied."""
    samples: int
    people: int
    """With `samples`, what is left."""
    sha256: str
    """Of which of the snapshot's samples are left."""

    def lines(self, unit: str = "samples") -> list[str]:
        """Nothing, where no selection was asked for."""
        lines = [f"{part.option} removed {_both(part.samples, unit, part.people, 'and')}." for part in self.removed]
        return [*lines, f"The selection holds {_both(self.samples, unit, self.people, 'of')}."] if lines else []


@dataclass(frozen=True)
class Selected(Snapshot):
    """A snapshot whose `tables` and `samples` give only the selected samples. All else is the whole snapshot's."""

    kept: Mask = field(compare=False, repr=False)
    """An entry for each sample of the snapshot."""
    report: SelectionReport

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (self.read(shard, columns) for shard in self.shards)

    @property
    def shards(self) -> list[Shard]:
        """Those that hold a selected sample."""
        return [shard for shard in self.manifest.shards if self._masks[shard.table.path].any()]

    def read(self, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
        rows, mask = read_table(self.dataset.store, shard.table.path, columns), self._masks[shard.table.path]
        return rows if mask.all() else rows.filter(mask)

    @cached_property
    def _masks(self) -> dict[str, Mask]:
        shards = self.manifest.shards
        parts = np.split(self.kept, np.cumsum([shard.table.rows for shard in shards], dtype=int))
        return {shard.table.path: part for shard, part in zip(shards, parts, strict=False)}


def report_of(snapshot: Snapshot) -> SelectionReport | None:
    return snapshot.report if isinstance(snapshot, Selected) else None


def digest(kept: Mask) -> str:
    return hashlib.sha256(np.packbits(kept).tobytes()).hexdigest()


def _both(samples: int, unit: str, people: int, word: str) -> str:
    return f"{counted(samples, unit)} {word} {counted(people, 'people')}"
