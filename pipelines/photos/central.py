"""Finding the face that a photo is of."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import Face, Image, nms
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.faces.search import AnyWayUp, detect_scaled, find_close_ups, refine

_MIDDLE_SHARE, _MIDDLE_PX = 0.8, 96
_SIDES_PX = (96, 320, 960)
"""The longer side of each pass over the whole picture, for those that are not portraits."""
_CANDIDATE_CONFIDENCE, _STRONG_CONFIDENCE = 0.4, 0.8
_ON_CENTRE = 0.5


@dataclass(frozen=True)
class Central:
    face: Face
    rivalry: float
    """0 for a face that has the centre to itself, up to 1 where another has as good a claim to it."""


def central_face(detector: Detector, picture: Picture, min_confidence: float = 0.6) -> Central | None:
    """The face that is nearest the centre for its size, with exact landmarks."""
    usual, forced = _Levelled(detector, below=32), _Levelled(detector, below=256)
    if face := _portrait(usual, picture, min_confidence):
        return Central(face, 0)
    return _search(usual, picture, min_confidence) or _search(forced, picture, min_confidence)


def _portrait(detector: Detector, picture: Picture, min_confidence: float) -> Face | None:
    """The face on the centre, if there is one. Most photos need only this one small pass over their middle."""
    scale = _MIDDLE_PX / (_MIDDLE_SHARE * min(picture.width, picture.height))
    x, y = corner = np.array([picture.width, picture.height]) / 2 - _MIDDLE_PX / 2 / scale
    middle = warp(picture, np.array([[scale, 0, -x * scale], [0, scale, -y * scale]]), (_MIDDLE_PX, _MIDDLE_PX))
    for seen in detector.detect(middle, min_confidence):
        if _offset(picture, rough := seen.moved(1 / scale, corner)) < _ON_CENTRE:
            return refine(detector, picture, rough, min_confidence)
    return None


def _offset(picture: Picture, face: Face) -> float:
    return math.dist(face.centre, (picture.width / 2, picture.height / 2)) / face.size_px


def _search(detector: Detector, picture: Picture, min_confidence: float) -> Central | None:
    offset = partial(_offset, picture)
    longer, threshold = max(picture.width, picture.height), min(_CANDIDATE_CONFIDENCE, min_confidence)
    faces: list[Face] = []
    for side in _SIDES_PX:
        seen = detect_scaled(AnyWayUp(detector), picture, min(1.0, side / longer), threshold)
        if side == _SIDES_PX[0] and not any(face.confidence >= min_confidence for face in seen):
            seen += find_close_ups(detector, picture, threshold)
        for rough in sorted(nms(seen), key=offset)[:3]:
            if face := refine(detector, picture, rough, min_confidence):
                if offset(face) < _ON_CENTRE:
                    return Central(face, 0)
                faces.append(face)
        faces = sorted(nms(faces), key=offset)
        # A finer pass finds only smaller faces, which cannot outweigh one that is large and near the centre.
        if side >= longer or (faces and (side > _SIDES_PX[0] or faces[0].size_px > longer / 4)):
            break
    # Off the centre, a weak detection is more likely a pattern than the person meant.
    if not (faces := [face for face in faces if face.confidence >= _STRONG_CONFIDENCE] or faces):
        return None
    return Central(faces[0], offset(faces[0]) / offset(faces[1]) if len(faces) > 1 else 0)


@dataclass(frozen=True)
class _Levelled:
    """A detector that first takes out a colour cast and lifts the dark, as an infrared or night picture needs."""

    detector: Detector
    below: float
    """Pictures whose mean level reaches this are left as they are."""

    def detect(self, image_bgr: Image, min_confidence: float) -> list[Face]:
        if max(cv2.mean(image_bgr)) >= self.below:
            return self.detector.detect(image_bgr, min_confidence)
        means = cv2.mean(image_bgr, image_bgr.max(axis=2))[:3]  # the mask leaves out black margins
        levelled = cv2.transform(image_bgr, np.diag(120 / np.maximum(means, 4)))
        return self.detector.detect(np.asarray(levelled, np.uint8), min_confidence)
