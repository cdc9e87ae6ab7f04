"""The perceptual hashes by which `facemill.storage.copies` recognises a re-upload."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from facemill.pipelines.faces.face import Face, Image
from facemill.pipelines.faces.picture import ArrayPicture, shrink
from facemill.storage.phash import HASHED_PX, phash_bits

HASH_EVERY_S = 0.35
_AT_LEAST_EVERY_S = 4
_NEW_BITS = 5
_PLAIN_LEVELS = 24


class FrameHash(NamedTuple):
    time_s: float
    whole: int
    head: int  # of the area around one face, which tells apart two guests in one studio; 0 for a frame with no face


def new_hashes(time_s: float, overview: ArrayPicture, faces: list[Face], earlier: list[FrameHash]) -> list[FrameHash]:
    """Those of a frame that is not blank, from a small copy of it, that differ from the last in `earlier`."""
    inner, found = _without_borders(overview.image_bgr), []
    # A plain backdrop passes for a border too, and format 1 hashed whole frames, so both are kept.
    wholes = [_phash(inner)] if inner is overview.image_bgr else [_phash(inner), _phash(overview.image_bgr)]
    recent = [kept for kept in earlier[-4:] if kept.time_s == earlier[-1].time_s > time_s - _AT_LEAST_EVERY_S]
    for head in [_head_hash(overview, face) for face in sorted(faces, key=lambda face: -face.size_px)[:2]] or [0]:
        if all(max((wholes[0] ^ k.whole).bit_count(), (head ^ k.head).bit_count()) > _NEW_BITS for k in recent):
            found += [FrameHash(time_s, whole, head) for whole in wholes]
    return found


def fingerprint_fields(hashes: Iterable[FrameHash]) -> dict[str, bytes]:
    """For a video's ledger row, from the hashes of all its chunks in any order."""
    ordered = sorted(set(hashes), key=lambda each: (each.time_s, each.head, each.whole))
    return {
        "fingerprint": np.array([each[1:] for each in ordered], "<u8").tobytes(),
        "fingerprint_times": np.array([each.time_s for each in ordered], "<f4").tobytes(),
    }


def _without_borders(image_bgr: Image) -> Image:
    """The picture inside plain bars, as in a letterbox. The same array if it has none."""
    grey = cv2.cvtColor(image_bgr, cv2.COLOR_BGR2GRAY)
    rows, columns = (np.flatnonzero(np.ptp(grey, axis=axis) > _PLAIN_LEVELS) for axis in (1, 0))
    if min(len(rows), len(columns)) < HASHED_PX:
        return image_bgr
    inner = image_bgr[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return inner if inner.size < 0.95 * image_bgr.size else image_bgr


def _head_hash(overview: ArrayPicture, face: Face) -> int:
    half = face.size_px * 0.8
    return _phash(overview.patch(np.r_[face.centre - half, face.centre + half], 1)[0])


def _phash(image_bgr: Image) -> int:
    grey = np.asarray(cv2.cvtColor(image_bgr, cv2.COLOR_BGR2GRAY), np.uint8)
    return int.from_bytes(phash_bits(shrink(grey, (HASHED_PX, HASHED_PX))))
