"""Detect: the whole frame is searched now and then, and in between each known face is found again in a small window."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import cv2

from facemill.pipelines import thresholds
from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import SAME_BOX, Face, iou, nms
from facemill.pipelines.faces.picture import clip_box
from facemill.pipelines.faces.search import AnyWayUp, coarse_scale, detect_scaled, find_close_ups, redetect, refine
from facemill.pipelines.video.fingerprint import HASH_EVERY_S, new_hashes
from facemill.pipelines.video.records import TOO_SMALL, Scan
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame


class _Known(NamedTuple):
    face: Face
    roll_deg: float
    detected_in: SampledFrame
    seen_s: float


def detect(
    frames: Iterable[Neighbourhood], detector: Detector, settings: VideoSettings, scan: Scan
) -> Iterator[tuple[Neighbourhood, list[Face]]]:
    known: list[_Known] = []
    searched_s = thorough_s = hashed_s = -math.inf
    for around in frames:
        frame, time_s = around.frame, around.frame.time_s
        recent = [] if frame.cut else [each for each in known if settings.bridges(each.seen_s, time_s)]
        known = [_follow(detector, each, frame, settings) for each in recent]
        faces = nms([each.face for each in known if each.seen_s == time_s])
        due_s = thorough_s + (thresholds.THOROUGH_AFTER_CUT_S if frame.cut else thresholds.THOROUGH_EVERY_S)
        thorough = time_s >= due_s
        if thorough or time_s - searched_s >= thresholds.SEARCH_EVERY_S or len(faces) < max(len(known), 1):
            searched_s, thorough_s = time_s, time_s if thorough else thorough_s
            for rough in search(detector, frame, settings, faces, scan, thorough):
                face = refine(detector, frame.picture, rough, settings.min_confidence)
                if face and _is_apart(face, faces):
                    faces.append(face)
                    known.append(_Known(face, roll_of(face.landmarks), frame, time_s))
        known = [each for each in known if each.face in faces or _is_apart(each.face, faces)]
        if not frame.blank and time_s - hashed_s >= HASH_EVERY_S:
            scan.fingerprint += new_hashes(hashed_s := time_s, frame.overview, faces, scan.fingerprint)
        yield around, faces


def search(
    detector: Detector, frame: SampledFrame, settings: VideoSettings, known: list[Face], scan: Scan, thorough: bool
) -> list[Face]:
    """Rough boxes of new faces. Only a thorough search finds the smallest, and those that lie on their side."""
    if frame.blank:
        return []
    overview, confidence = frame.overview, settings.min_confidence * thresholds.CANDIDATE_CONFIDENCE
    scale, longer = coarse_scale(overview, math.inf), max(overview.width, overview.height)
    finest = max(coarse_scale(overview, settings.min_face_px), min(thresholds.THOROUGH_SIDE_PX / longer, 1))
    faces = detect_scaled(detector, frame.picture if thorough else overview, finest if thorough else scale, confidence)
    if thorough or frame.cut:
        faces += find_close_ups(detector, overview, settings.weak_confidence)
    if thorough and not any(face.confidence >= settings.sure_confidence for face in faces):
        faces += detect_scaled(AnyWayUp(detector), overview, scale, confidence)
    new = []
    for face in (face for face in nms(faces) if _is_apart(face, known)):
        if face.size_px >= settings.min_face_px * thresholds.ROUGH_SIZE:
            confirm = partial(redetect, detector, frame.picture, face, roll_of(face.landmarks), exact=False)
            new += [face] if face.confidence >= settings.sure_confidence or confirm(settings.weak_confidence) else []
        elif face.confidence >= settings.weak_confidence:
            scan.too_small.append((frame.time_s, face))
            scan.funnel.drop("detections", TOO_SMALL, "video.min_face_px")
    return new


def _follow(detector: Detector, known: _Known, frame: SampledFrame, settings: VideoSettings) -> _Known:
    """The detector is spared while the pixels of a face that it found a moment ago have hardly changed."""
    before, now = known.detected_in.overview.image_bgr, frame.overview.image_bgr
    x0, y0, x1, y1 = clip_box(known.face.box_xyxy * now.shape[1] / frame.overview.width, now.shape[1], now.shape[0])
    before, now = before[y0:y1, x0:x1], now[y0:y1, x0:x1]
    unchanged = cv2.norm(before, now) < thresholds.UNCHANGED * math.sqrt(now.size) * cv2.meanStdDev(now)[1].max()
    if unchanged and frame.time_s - known.detected_in.time_s < thresholds.UNCHANGED_FOR_S:
        return known._replace(seen_s=frame.time_s)
    face = redetect(detector, frame.picture, known.face, known.roll_deg, settings.weak_confidence, exact=False)
    return _Known(face, known.roll_deg, frame, frame.time_s) if face else known


def _is_apart(face: Face, others: list[Face]) -> bool:
    return all(iou(face.box_xyxy, other.box_xyxy) <= SAME_BOX for other in others)
