"""Detect: the whole frame is searched now and then, and in between each known face is found again in a small window."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import SAME_BOX, Face, iou, nms
from facemill.pipelines.faces.picture import clip_box
from facemill.pipelines.faces.search import AnyWayUp, coarse_scale, detect_scaled, find_close_ups, redetect, refine
from facemill.pipelines.video.records import TOO_SMALL
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame
from facemill.storage.funnel import Funnel


def detect(
    frames: Iterable[Neighbourhood], detector: Detector, settings: VideoSettings, funnel: Funnel
) -> Iterator[tuple[Neighbourhood, list[Face]]]:
    known: dict[Face, tuple[float, SampledFrame]] = {}  # when each was last there, and where it was last detected
    searched_s = thorough_s = -math.inf
    for around in frames:
        frame, time_s = around.frame, around.frame.time_s + 1e-3
        known = {} if frame.cut else {face: at for face, at in known.items() if settings.bridges(at[0], time_s)}
        again = (_find_again(detector, face, seen, frame) for face, (_, seen) in known.items())
        faces = nms([face for face in again if face and face.confidence >= settings.weak_confidence])
        wait_s = thresholds.THOROUGH_AFTER_CUT_S if frame.cut else thresholds.THOROUGH_EVERY_S
        thorough = time_s - thorough_s >= wait_s
        if thorough or time_s - searched_s >= thresholds.SEARCH_EVERY_S or len(faces) < max(len(known), 1):
            searched_s, thorough_s = frame.time_s, frame.time_s if thorough else thorough_s
            new = [face for face in search(detector, frame, settings, thorough=thorough) if _is_apart(face, faces)]
            kept = large(new, settings, funnel)
            frame.too_small = [face for face in new if face not in kept]
            refined = (refine(detector, frame.picture, face, settings.min_confidence) for face in kept)
            faces = nms(faces + [face for face in refined if face])
        lost = {face: at for face, at in known.items() if _is_apart(face, faces)}
        known = lost | {face: (time_s, known[face][1] if face in known else frame) for face in faces}
        yield around, faces


def search(detector: Detector, frame: SampledFrame, settings: VideoSettings, *, thorough: bool) -> list[Face]:
    """Rough boxes. Only a thorough search finds the smallest faces, the largest, and those that lie on their side."""
    if frame.blank:
        return []
    overview, confidence = frame.overview, settings.weak_confidence
    scale, finest = coarse_scale(overview, math.inf), coarse_scale(overview, settings.min_face_px)
    if thorough and finest > scale:
        faces = detect_scaled(detector, frame.picture, finest, confidence)
    else:
        faces = detect_scaled(detector, overview, scale, confidence)
    if thorough or frame.cut:
        faces += find_close_ups(detector, overview, confidence)
    if thorough and not any(face.confidence >= settings.sure_confidence for face in faces):
        faces += detect_scaled(AnyWayUp(detector), overview, scale, confidence)
    return nms(faces)


def large(faces: list[Face], settings: VideoSettings, funnel: Funnel) -> list[Face]:
    kept = [face for face in faces if face.size_px >= settings.min_face_px * thresholds.ROUGH_SIZE]
    funnel.drop("detections", TOO_SMALL, "video.min_face_px", len(faces) - len(kept))
    return kept


def _find_again(detector: Detector, face: Face, seen: SampledFrame, frame: SampledFrame) -> Face | None:
    """The detector is spared while the pixels of a face that it found a moment ago have hardly changed."""
    if frame.time_s - seen.time_s < thresholds.UNCHANGED_FOR_S:
        before, now = seen.overview.image_bgr, frame.overview.image_bgr
        x0, y0, x1, y1 = clip_box(face.box_xyxy * now.shape[1] / frame.overview.width, now.shape[1], now.shape[0])
        before, now = before[y0:y1, x0:x1], now[y0:y1, x0:x1]
        if cv2.norm(before, now) < thresholds.UNCHANGED * np.sqrt(now.size) * cv2.meanStdDev(now)[1].mean():
            return face
    return redetect(detector, frame.picture, face, roll_of(face.landmarks))


def _is_apart(face: Face, others: list[Face]) -> bool:
    return all(iou(face.box_xyxy, other.box_xyxy) <= SAME_BOX for other in others)
