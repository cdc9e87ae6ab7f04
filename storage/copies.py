"""Recognising a re-upload from the perceptual hashes of two videos, though it was encoded again, resized, trimmed,
mirrored, cropped or given borders.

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
_MAX_BITS_APART_CROPPED = 22
"""Of the whole picture, where a head in it is the same. A crop of a tenth changes up to this many."""
_MIRROR = np.uint64(0xAAAA_AAAA_AAAA_AAAA)
"""A mirror image has the opposite sign at every odd horizontal frequency."""
MIN_SHARED = 0.6
"""The share of the shorter video's pictures that the longer must show."""
_BANDS = 4  # somewhere in a video, hashes this close nearly always agree on one of their 16-bit quarters


def pairs_of(fingerprint: bytes) -> Pairs:
    return np.frombuffer(fingerprint, "<u8").reshape(-1, 2)


def find_copies(fingerprint: bytes, catalogues: Iterable[Catalogue]) -> list[str]:
    """The ids of the videos that `fingerprint` is a copy or a part of, or that are a part of it."""
    own = pairs_of(fingerprint)
    seen = np.zeros((_BANDS, 1 << 16), bool)
    for band, values in enumerate(_bands(_with_mirrored(own))):
        seen[band, values] = True
    copies = []
    for ids, pairs, bounds in catalogues:
        alike = np.flatnonzero(np.logical_or.reduce([seen[band][v] for band, v in enumerate(_bands(pairs))]))
        close = alike[_near(pairs[alike], _with_mirrored(own))]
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


def matching(these: Pairs, those: Pairs) -> npt.NDArray[np.bool_]:
    """Which of `these` are among `those`. A frame with borders has two pairs in a row, and either stands for both."""
    near = _near(these, _with_mirrored(those))
    frames = np.cumsum(np.diff(these[:, 1], prepend=these[:1, 1]).astype(bool) | (these[:, 1] == 0))
    matched: npt.NDArray[np.bool_] = np.bincount(frames, near)[frames] > 0
    return matched


def _with_mirrored(pairs: Pairs) -> Pairs:
    return np.concatenate([pairs, np.where(pairs == 0, pairs, pairs ^ _MIRROR)])


def _bands(pairs: Pairs) -> npt.NDArray[np.uint16]:
    """Of the head's hash, which a crop leaves alone, or where there is no head, of the picture's."""
    return np.where(pairs[:, 1] == 0, pairs[:, 0], pairs[:, 1]).view(np.uint16).reshape(-1, _BANDS).T


def _near(these: Pairs, those: Pairs) -> npt.NDArray[np.bool_]:
    near = np.zeros(len(these), bool)
    step = max(1, 2**17 // max(1, len(those)))
    for start in range(0, len(these), step):
        this, that = np.nonzero(np.bitwise_count(these[start : start + step, 1:] ^ those[:, 1]) <= MAX_BITS_APART)
        allowed = np.where(those[that, 1] == 0, MAX_BITS_APART, _MAX_BITS_APART_CROPPED)
        near[start + this[np.bitwise_count(these[start + this, 0] ^ those[that, 0]) <= allowed]] = True
    return near
