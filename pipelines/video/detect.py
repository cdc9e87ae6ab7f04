"""Detect: the whole frame is searched now and then, and in between each known face is found again in a small window."""

import math
from collections.abc import Iterable, Iterator

from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import SAME_BOX, Face, iou, nms
from facemill.pipelines.faces.search import AnyWayUp, coarse_scale, detect_scaled, find_close_ups, redetect, refine
from facemill.pipelines.video import thresholds
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.shots import Neighbourhood, SampledFrame
from facemill.storage.funnel import Funnel


def detect(
    frames: Iterable[Neighbourhood], detector: Detector, settings: VideoSettings, funnel: Funnel
) -> Iterator[tuple[Neighbourhood, list[Face]]]:
    known: list[tuple[float, Face]] = []
    searched_s = -math.inf
    for around in frames:
        frame, time_s = around.frame, around.frame.time_s
        known = [] if frame.cut else [(at_s, face) for at_s, face in known if settings.bridges(at_s, time_s)]
        again = (redetect(detector, frame.picture, face, roll_of(face.landmarks)) for _, face in known)
        faces = nms([face for face in again if face and face.confidence >= settings.weak_confidence])
        wait_s = thresholds.SEARCH_AFTER_CUT_S if frame.cut else thresholds.SEARCH_EVERY_S
        if thorough := time_s - searched_s >= wait_s - 1e-3:
            searched_s = time_s
        if thorough or len(faces) < max(len(known), 1):
            found = search(detector, frame, settings, thorough=thorough)
            new = [face for face in found if _is_apart(face, faces)]
            large = [face for face in new if settings.may_be_large(face.size_px)]
            funnel.drop("detections", "too small", "video.min_face_px", len(new) - len(large))
            refined = (refine(detector, frame.picture, face, settings.min_confidence) for face in large)
            faces = nms(faces + [face for face in refined if face])
        known = [(time_s, face) for face in faces] + [(at_s, face) for at_s, face in known if _is_apart(face, faces)]
        yield around, faces


def search(detector: Detector, frame: SampledFrame, settings: VideoSettings, *, thorough: bool) -> list[Face]:
    """Rough boxes. Only a thorough search finds the smallest faces, the largest, and those that lie on their side."""
    if frame.blank:
        return []
    overview, confidence = frame.overview, settings.weak_confidence
    scale, finest = coarse_scale(overview, math.inf), coarse_scale(overview, settings.min_face_px)
    faces = detect_scaled(AnyWayUp(detector) if thorough else detector, overview, scale, confidence)
    if thorough or frame.cut:
        faces += find_close_ups(detector, overview, confidence)
    if thorough and finest > scale:
        faces += detect_scaled(detector, frame.picture, finest, confidence)
    return nms(faces)


def _is_apart(face: Face, others: list[Face]) -> bool:
    return all(iou(face.box_xyxy, other.box_xyxy) <= SAME_BOX for other in others)
