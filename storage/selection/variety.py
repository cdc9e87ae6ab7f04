"""Comparing each person's faces with one another: near-copies, and farthest-point sampling.

Both are greedy, so they take a step for each face kept. To make few steps of NumPy's size, people with about as many
faces are put side by side, as the columns of a block, and take their steps together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from facemill.common.grouping import Indices

Mask = npt.NDArray[np.bool_]
Hashes = npt.NDArray[np.uint64]

NEAR_COPY_BITS = 8
"""Hashes that differ in no more bits show one pose in one setting, as do 0.2% of LFW's pairs of one person."""
_BLOCK_CELLS = 2**16  # a block's hashes stay in the processor's cache


@dataclass(frozen=True)
class Looks:
    """What tells faces apart. A distance is in bits of the hash, and the other terms are scaled to match."""

    hashes: Hashes
    angles: Sequence[npt.NDArray[np.float32]]
    """Each adds its difference."""
    labels: Sequence[tuple[npt.NDArray[np.int32], int]]
    """Each adds its weight where it differs."""
    weights: npt.NDArray[np.float32]
    """A face's distance is multiplied by its weight, so that a poor face is not taken for its oddness alone."""


def without_near_copies(groups: Indices, hashes: Hashes) -> Mask:
    """Faces come best first. One is kept unless a kept face of its group is a near-copy of it."""
    kept = np.ones(len(groups), bool)
    for places, filled in _blocks(groups, 1):
        block, alive = hashes[places], filled.copy()
        for row in range(len(block) - 1):
            if alive[row].any():
                # A face that is gone asks for a distance of 0 or more, which removes none.
                least = alive[row] * np.uint8(NEAR_COPY_BITS + 1)
                alive[row + 1 :] &= np.bitwise_count(block[row + 1 :] ^ block[row]) >= least
        kept[places[filled]] = alive[filled]
    return kept


def most_varied(groups: Indices, looks: Looks, count: int) -> Mask:
    """Faces come best first. Of each group: the best, then again and again the one farthest from all that are kept."""
    kept = np.ones(len(groups), bool)
    for places, filled in _blocks(groups, count):
        kept[places[filled]] = False
        hashes, weights, columns = looks.hashes[places], looks.weights[places], np.arange(places.shape[1])
        angles = [values[places] for values in looks.angles]
        labels = [(values[places], np.uint8(weight)) for values, weight in looks.labels]
        nearest, taken = np.where(filled, np.float32(np.inf), np.float32(-1)), np.zeros_like(columns)
        for _ in range(count):
            at = taken, columns
            kept[places[at]], nearest[at] = True, -1
            bits = np.bitwise_count(hashes ^ hashes[at])
            for values, weight in labels:
                bits += (values != values[at]) * weight
            distance = sum((np.abs(values - values[at]) for values in angles), bits.astype(np.float32))
            taken = np.minimum(nearest, distance * weights, out=nearest).argmax(axis=0)
    return kept


def _blocks(groups: Indices, more_than: int) -> Iterator[tuple[npt.NDArray[Any], Mask]]:
    """The places of the members of each larger group, a column each and in their order, and which cells are filled."""
    members = np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups))) & 0xFFFFFFFF
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    left = np.flatnonzero(sizes > more_than)
    left = left[np.argsort(-sizes[left], kind="stable")]
    while len(left):
        height = sizes[left[0]]
        some = left[: max(1, _BLOCK_CELLS // height)]
        some = some[2 * sizes[some] > height]
        left, rows = left[len(some) :], np.arange(height)[:, None]
        filled = rows < sizes[some]
        yield members[starts[some] + rows * filled], filled
