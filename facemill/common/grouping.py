"""Groups of rows or labels: numbering them, finding them, and drawing from them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Indices = npt.NDArray[np.int64]
Label = TypeVar("Label", bound=Hashable)


def codes(table: pa.Table, column: str) -> Indices:
    """A column's values as numbers from 0, in the values' sorted order."""
    return np.asarray(pc.rank(table[column], tiebreaker="dense"), np.int64) - 1


class Groups:
    """Rows by label, for drawing a partner of each row's own group."""

    def __init__(self, rows: Indices, labels: Indices) -> None:
        """`labels` holds the label of every row of the table; `rows` are those that may be drawn."""
        self._labels = labels
        self._sorted = rows[np.argsort(labels[rows], kind="stable")]
        self._sizes = np.bincount(labels[rows], minlength=labels.max(initial=0) + 1)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def size(self, rows: Indices) -> Indices:
        return self._sizes[self._labels[rows]]

    def member(self, rows: Indices, rng: np.random.Generator) -> Indices:
        """For each row, any member of its group."""
        return self._sorted[self._starts[self._labels[rows]] + rng.integers(self.size(rows))]

    def other(self, rows: Indices, rng: np.random.Generator) -> Indices:
        """For each row, which must be a member, any member of its group but itself."""
        starts, last = self._starts[self._labels[rows]], self.size(rows) - 1
        drawn = self._sorted[starts + rng.integers(last)]
        return np.where(drawn == rows, self._sorted[starts + last], drawn)


def components(labels: Iterable[Label], ties: Iterable[list[Label]]) -> Iterator[set[Label]]:
    """The connected components of the labels, where each tie joins all of its own."""
    neighbours: dict[Label, set[Label]] = defaultdict(set)
    for first, *others in ties:
        for other in others:
            neighbours[first].add(other)
            neighbours[other].add(first)
    seen: set[Label] = set()
    for label in labels:
        if label not in seen:
            unit, frontier = {label}, {label}
            while frontier := {other for member in frontier for other in neighbours[member]} - unit:
                unit |= frontier
            seen |= unit
            yield unit
