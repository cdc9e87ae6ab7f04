"""Nearest neighbours by cosine: exact where that is quick, and by a faiss index beyond."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

Vectors = npt.NDArray[np.float32]
Indices = npt.NDArray[np.integer]
Matches = tuple[Indices, Indices, npt.NDArray[np.float32]]
"""The two rows of each pair, and its cosine."""

NEAREST = 8
_MAX_EXACT_PAIRS = 2e9
_BLOCK = 1 << 22
_SHORTLIST, _PROBED_SHARE = 32, 1 / 12


def unit(vectors: Vectors) -> Vectors:
    """Scaled in place."""
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)[:, None]
    return vectors


def similar_pairs(vectors: Vectors, queries: Indices, groups: Indices, least: float) -> Matches:
    """For each of the rows `queries`, its nearest unit vectors of other groups, down to the cosine `least`."""
    search = _exact if len(queries) * len(vectors) <= _MAX_EXACT_PAIRS else _approximate
    found: list[Matches] = [(queries[:0], queries[:0], np.zeros(0, np.float32))]
    for first, second, cosines in search(vectors, queries, least):
        others = np.flatnonzero(groups[first] != groups[second])
        order = others[np.lexsort((-cosines[others], first[others]))]
        nearest = order[np.arange(len(order)) - np.searchsorted(first[order], first[order]) < NEAREST]
        found.append((first[nearest], second[nearest], cosines[nearest]))
    first, second, cosines = map(np.concatenate, zip(*found, strict=True))
    return first, second, cosines


def _exact(vectors: Vectors, queries: Indices, least: float) -> Iterator[Matches]:
    step = max(_BLOCK // max(len(vectors), 1), 1)
    for start in range(0, len(queries), step):
        cosines = vectors[some := queries[start : start + step]] @ vectors.T
        rows, columns = np.divmod(np.flatnonzero(cosines >= least), len(vectors))
        yield some[rows], columns, cosines[rows, columns]


def _approximate(vectors: Vectors, queries: Indices, least: float) -> Iterator[Matches]:
    """An inverted file of 4-bit product codes gives a shortlist, whose cosines are then worked out exactly."""
    import faiss

    count, width = vectors.shape
    lists = int(np.sqrt(count))
    codes = width // 2 if width % 2 == 0 else width
    index = faiss.index_factory(width, f"IVF{lists},PQ{codes}x4fs", faiss.METRIC_INNER_PRODUCT)
    index.train(np.ascontiguousarray(vectors[:: max(count // (64 * lists), 1)]))
    index.add(vectors)
    faiss.extract_index_ivf(index).nprobe = max(round(lists * _PROBED_SHARE), 1)
    step = _BLOCK // width
    for start in range(0, len(queries), step):
        rough, shortlist = index.search(vectors[some := queries[start : start + step]], _SHORTLIST)
        rows, columns = np.nonzero((shortlist >= 0) & (rough >= least - 0.2))
        first, second = some[rows], shortlist[rows, columns]
        cosines = np.concatenate(
            [
                np.einsum("ij,ij->i", vectors[first[i : i + step]], vectors[second[i : i + step]])
                for i in range(0, len(first) + 1, step)
            ]
        )
        yield first[cosines >= least], second[cosines >= least], cosines[cosines >= least]
