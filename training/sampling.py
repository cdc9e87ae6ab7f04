"""Plans of an epoch: which rows meet in which step. Each is a pure function of its random generator."""

import numpy as np

from facemill.training.loader import Indices


def batches(items: Indices, size: int, rng: np.random.Generator) -> list[Indices]:
    """All of `items`, shuffled, in batches as equal as can be and of about `size`, so that none is a lone sample."""
    return np.array_split(rng.permutation(items), max(1, min(round(len(items) / size), len(items) // 2)))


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


def illumination_triplets(dark: Indices, normal: Indices, rng: np.random.Generator) -> Indices:
    """DeFFace's Algorithm 1: each dark picture is an anchor once and another's positive once; negatives are normal."""
    anchors = rng.permutation(dark)
    return np.stack([anchors, np.roll(anchors, 1), rng.choice(normal, len(anchors))], axis=1)
