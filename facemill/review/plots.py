"""The figures behind the summary's plots. Counts are made a shard at a time, and add up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

_MEASURED = ["yaw_deg", "pitch_deg", "face_px", "exposure"]
# The first and last bin of each plot also take all that lies beyond them.
YAW_EDGES, PITCH_EDGES = np.arange(-75, 76, 6), np.arange(-39, 40, 6)
SIZE_EDGES = 2 ** np.arange(4, 11.01, 0.25)
BRIGHTNESS_EDGES = np.linspace(0, 100, 26)

Counts = dict[str, npt.NDArray[np.int64]]


@dataclass(frozen=True)
class Histogram:
    bars: list[tuple[str, int]]
    ticks: list[tuple[float, str]]
    """Labels on the axis, by their share of its length."""


def count_measures(rows: pa.Table) -> Counts:
    def bins(values: npt.ArrayLike, edges: npt.NDArray[np.generic]) -> npt.NDArray[np.intp]:
        return np.searchsorted(edges[1:-1], np.asarray(values), side="right")

    original = pc.equal(rows["variant"], "original").to_numpy()
    yaw, pitch, size, exposure = (rows[name].to_numpy()[original] for name in _MEASURED)
    shape = len(PITCH_EDGES) - 1, len(YAW_EDGES) - 1
    cells = np.ravel_multi_index((bins(-pitch, PITCH_EDGES), bins(yaw, YAW_EDGES)), shape)
    return {
        "pose": np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape),
        "size": np.bincount(bins(size, SIZE_EDGES), minlength=len(SIZE_EDGES) - 1),
        "brightness": np.bincount(bins(100 * exposure, BRIGHTNESS_EDGES), minlength=len(BRIGHTNESS_EDGES) - 1),
    }


def plots(shards: Sequence[Counts], samples_each: npt.NDArray[np.int64]) -> dict[str, object]:
    if not len(samples_each):
        return {}
    total = {name: np.sum([counts[name] for counts in shards], axis=0) for name in shards[0]}
    doublings = np.bincount(np.log2(samples_each).astype(int), minlength=8).tolist()
    step = len(doublings) // 9 + 1
    return {
        "pose": total["pose"].tolist(),
        "size": _histogram(total["size"].tolist(), SIZE_EDGES.tolist(), 4, " px"),
        "brightness": _histogram(total["brightness"].tolist(), BRIGHTNESS_EDGES.tolist(), 5, "%"),
        "people": Histogram(
            [(f"{2**n:,} to {2 ** (n + 1) - 1:,} samples" if n else "1 sample", c) for n, c in enumerate(doublings)],
            [(n / len(doublings), f"{2**n:,}") for n in range(0, len(doublings) + 1, step)],
        ),
        "median": f"{np.median(samples_each):,.1f}".removesuffix(".0"),
    }


def _histogram(counts: Iterable[int], edges: Sequence[float], tick_every: int, unit: str) -> Histogram:
    labels = (f"{low:.0f} to {high:.0f}{unit}" for low, high in pairwise(edges))
    ticks = [(n / (len(edges) - 1), f"{edges[n]:.0f}") for n in range(0, len(edges), tick_every)]
    return Histogram(list(zip(labels, counts, strict=True)), ticks)
