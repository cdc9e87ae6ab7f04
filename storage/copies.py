"""Recognising a re-upload from the picture hashes of two videos, however it was encoded, resized or trimmed.

A fingerprint is pairs of little-endian 64-bit hashes: of a whole picture, and of a head's area in it (0 for none).
"""

from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt

Pairs = npt.NDArray[np.uint64]
Catalogue = tuple[Sequence[str], Pairs, npt.NDArray[np.int64]]
"""Ids, all their pairs end to end, and where each one's pairs start and end."""

PAIR_BYTES = 16
MAX_BITS_APART = 10
MIN_SHARED = 0.6
"""The share of the shorter video's pictures that the longer must show."""
_BANDS = 4  # somewhere in a video, hashes this close nearly always agree on one of their 16-bit quarters


def pairs_of(fingerprint: bytes) -> Pairs:
    return np.frombuffer(fingerprint, "<u8").reshape(-1, 2)


def find_copies(fingerprint: bytes, catalogues: Iterable[Catalogue]) -> list[str]:
    """The ids of the videos that `fingerprint` is a copy or a part of, or that are a part of it."""
    own = pairs_of(fingerprint)
    seen = np.zeros((_BANDS, 1 << 16), bool)
    for band, values in enumerate(_bands(own)):
        seen[band, values] = True
    copies = []
    for ids, pairs, bounds in catalogues:
        alike = np.flatnonzero(np.logical_or.reduce([seen[band][v] for band, v in enumerate(_bands(pairs))]))
        close = alike[matching(pairs[alike], own)]
        for index in np.unique(np.searchsorted(bounds, close, side="right") - 1):
            other = pairs[bounds[index] : bounds[index + 1]]
            if max(_shown(own, other), _shown(other, own)) >= MIN_SHARED:
                copies.append(ids[index])
    return copies


def _shown(these: Pairs, those: Pairs) -> float:
    """The share of `these` that are among `those`. Where there are heads, shared title cards count for nothing."""
    with_head = these[:, 1] != 0
    if with_head.any() != those[:, 1].any():
        return 0
    return float(matching(these[with_head] if with_head.any() else these, those).mean())


def _bands(pairs: Pairs) -> npt.NDArray[np.uint16]:
    return pairs.view(np.uint16)[:, :_BANDS].T


def matching(these: Pairs, those: Pairs) -> npt.NDArray[np.bool_]:
    """Which of `these` have a close pair among `those`."""
    near = np.zeros(len(these), bool)
    step = max(1, 2**17 // max(1, len(those)))
    for start in range(0, len(these), step):
        this, that = np.nonzero(np.bitwise_count(these[start : start + step, :1] ^ those[:, 0]) <= MAX_BITS_APART)
        near[start + this[np.bitwise_count(these[start + this, 1] ^ those[that, 1]) <= MAX_BITS_APART]] = True
    return near
