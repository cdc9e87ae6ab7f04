"""The picture hashes by which `facemill.storage.copies` recognises a re-upload."""

import cv2
import numpy as np

from facemill.pipelines.faces.face import Face, Image
from facemill.pipelines.faces.picture import ArrayPicture, shrink
from facemill.pipelines.video.looks import Look

_EVERY_S = 0.35
_AT_LEAST_EVERY_S = 4
_NEW_BITS = 5


class Fingerprinter:
    """Pairs of hashes: the whole picture, and the area of a head in it, which tells apart two guests in one studio."""

    def __init__(self) -> None:
        self.pairs: list[tuple[int, int]] = []
        self._tried_s = self._kept_s = -np.inf

    def add(self, look: Look, faces: list[Face]) -> None:
        if look.blank or look.time_s - self._tried_s < _EVERY_S:
            return
        self._tried_s = look.time_s
        whole = _hash(look.tiny)
        heads = [_head_hash(look.overview, face) for face in sorted(faces, key=lambda face: -face.size_px)[:2]]
        stale = look.time_s - self._kept_s >= _AT_LEAST_EVERY_S
        for head in heads or [0]:
            if stale or all(
                max((whole ^ w).bit_count(), (head ^ h).bit_count()) > _NEW_BITS for w, h in self.pairs[-16:]
            ):
                self.pairs.append((whole, head))
                self._kept_s = look.time_s


def _head_hash(overview: ArrayPicture, face: Face) -> int:
    half = face.size_px * 0.8
    return _hash(overview.patch(np.r_[face.centre - half, face.centre + half], 1)[0])


def _hash(image_bgr: Image) -> int:
    """Which of the 64 coarsest patterns of brightness are stronger than their median."""
    grey = shrink(np.asarray(cv2.cvtColor(image_bgr, cv2.COLOR_BGR2GRAY), np.uint8), (32, 32))
    patterns = cv2.dct(grey.astype(np.float32))[1:9, 1:9].ravel()
    return int.from_bytes(np.packbits(patterns > np.sort(patterns)[31]).tobytes())
