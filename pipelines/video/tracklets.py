"""The segments of a video's chunks are joined into tracklets, and those that show no live face are dropped."""

from collections import defaultdict
from functools import partial
from itertools import chain

import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import iou
from facemill.pipelines.faces.quality import NON_FACE, non_face_score
from facemill.pipelines.video.heads import Head, liveliness, motion, ncc
from facemill.pipelines.video.identify import described, margin, quality_of
from facemill.pipelines.video.records import TOO_SMALL, Scan, TrackSegment
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.workers import Threads


def tracklets_of(scan: Scan, settings: VideoSettings, threshold: float) -> list[TrackSegment]:
    """Those that are kept. The scan's segments become all of them. `threshold` is the embedder's, or 0 with none."""
    ending_at = defaultdict[float, list[TrackSegment]](list)
    for segment in scan.segments:
        tracklet, earlier = segment, ending_at[segment.span_s[0]]
        if before := next((each for each in earlier if _continues(each, segment, settings, threshold)), None):
            earlier.remove(tracklet := before)
            tracklet.trajectory = np.vstack([tracklet.trajectory, segment.trajectory[1:]])
            tracklet.frames += segment.frames
            tracklet.motions += segment.motions
        ending_at[tracklet.span_s[1]].append(tracklet)
    scan.segments = sorted(chain(*ending_at.values()), key=lambda each: tuple(each.trajectory[0]))
    for tracklet in scan.segments:
        tracklet.dropped = _fault(tracklet, settings)
        if tracklet.dropped:
            scan.funnel.drop("tracklets", *tracklet.dropped)
    kept = [tracklet for tracklet in scan.segments if not tracklet.dropped]
    copies = Threads().map(partial(_drop_copies, settings.min_motion), kept if settings.min_motion else [])
    scan.funnel.drop("frames", "a copy of another", "video.min_motion", sum(copies))
    return kept


def _continues(tracklet: TrackSegment, segment: TrackSegment, settings: VideoSettings, threshold: float) -> bool:
    """Neighbouring chunks share a frame, so a face that runs through it is the same box at the same time."""
    if iou(tracklet.trajectory[-1, 1:5], segment.trajectory[0, 1:5]) <= settings.min_overlap:
        return False
    if not (settings.checks_faces and tracklet.frames and segment.frames):
        return True
    if threshold:  # that frame may be in the middle of a dissolve
        return margin(described(tracklet.frames), described(segment.frames), threshold) >= thresholds.AFTER_JUMP_MARGIN
    return ncc(Head(tracklet.frames[-1].head), Head(segment.frames[0].head)) >= thresholds.STEADY_NCC


def _fault(tracklet: TrackSegment, settings: VideoSettings) -> tuple[str, str] | None:
    boxes, frames = tracklet.trajectory[:, 1:5], tracklet.frames
    if not frames and (boxes[:, 2:] - boxes[:, :2]).max() < settings.min_face_px:
        return TOO_SMALL, "video.min_face_px"
    if not settings.lasts(*tracklet.span_s):
        return "too short", "video.min_length_s"
    if not frames:
        return tracklet.rejection or ("having no usable frame", "")
    if settings.checks_faces and min(non_face_scores(tracklet, settings)) > NON_FACE:
        return "never clearly a face", "video.min_confidence"
    if settings.checks_faces and max(quality_of(frame.descriptor) for frame in frames) < thresholds.RECOGNISABLE:
        return "too dark, blurred or turned away to be recognised", ""
    return ("a still picture", "video.min_motion") if liveliness(tracklet.motions) < settings.min_motion else None


def _drop_copies(min_motion: float, tracklet: TrackSegment) -> int:
    """A freeze-frame or a loop repeats a picture. A frame is registered with the last and the most alike."""
    heads, kept = [Head(frame.head) for frame in tracklet.frames], [0]
    patterns = np.array([head.pattern for head in heads])
    for index, head in enumerate(heads[1:], 1):
        earlier = (heads[at] for at in {kept[-1], kept[int((patterns[kept] @ patterns[index]).argmax())]})
        if not any(ncc(e, head) >= thresholds.STEADY_NCC and motion(e.luma, head.luma) < min_motion for e in earlier):
            kept.append(index)
    tracklet.frames = [tracklet.frames[index] for index in kept]
    return len(heads) - len(kept)


def non_face_scores(tracklet: TrackSegment, settings: VideoSettings) -> list[float]:
    sure = settings.sure_confidence
    return [non_face_score(f.rows[0]["confidence"], sure, quality_of(f.descriptor)) for f in tracklet.frames]
