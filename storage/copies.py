"""Recognising a re-upload from the picture hashes of two videos, however it was encoded, resized or trimmed."""

from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt

Hashes = npt.NDArray[np.uint64]

MAX_BITS_APART = 8
MIN_SHARED = 0.6
"""The share of the shorter video's pictures that the longer must show."""
_BANDS = 4  # hashes this close nearly always agree on one of their four 16-bit quarters, somewhere in a video


def find_copies(fingerprint: bytes, others: Iterable[tuple[Sequence[str], Hashes, npt.NDArray[np.int64]]]) -> list[str]:
    """The ids of the videos that `fingerprint` is a copy or a part of, or that are a part of it.

    Each item of `others` holds ids, all their hashes end to end, and where each one's hashes start and end.
    """
    own = np.frombuffer(fingerprint, np.uint64)
    seen = np.zeros((_BANDS, 1 << 16), bool)
    for band, values in enumerate(_bands(own)):
        seen[band, values] = True
    copies = []
    for ids, hashes, bounds in others:
        alike = np.flatnonzero(np.logical_or.reduce([seen[band][v] for band, v in enumerate(_bands(hashes))]))
        close = alike[_near(hashes[alike], own)]
        for index in np.unique(np.searchsorted(bounds, close, side="right") - 1):
            other = hashes[bounds[index] : bounds[index + 1]]
            if max(_near(own, other).mean(), _near(other, own).mean()) >= MIN_SHARED:
                copies.append(ids[index])
    return copies


def _bands(hashes: Hashes) -> npt.NDArray[np.uint16]:
    return hashes.view(np.uint16).reshape(-1, _BANDS).T


def _near(these: Hashes, those: Hashes) -> npt.NDArray[np.bool_]:
    """Which of `these` have a close hash among `those`."""
    near = np.zeros(len(these), bool)
    step = max(1, 2**17 // max(1, len(those)))
    for start in range(0, len(these), step):
        apart = np.bitwise_count(these[start : start + step, None] ^ those)
        near[start : start + step] = (apart <= MAX_BITS_APART).any(axis=1)
    return near
