"""Select: the best frame of each second of a track."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from facemill.pipelines.faces import filters
from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.samples import CandidateFace
from facemill.pipelines.faces.search import level
from facemill.pipelines.video import thresholds
from facemill.pipelines.video.identify import context_of
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import SelectedFrame
from facemill.pipelines.video.shots import SampledFrame
from facemill.pipelines.video.track import Track, TrackPoint, TrackStep

_TRIES = 2


@dataclass
class Selection:
    """What has been taken from one track, and the best candidates of the window that is open."""

    window_start_s: float
    frames: list[SelectedFrame] = field(default_factory=list)
    rejections: Counter[tuple[str, str]] = field(default_factory=Counter)
    candidates: list[tuple[float, TrackPoint, SampledFrame]] = field(default_factory=list)


def select(
    steps: Iterable[TrackStep], detector: Detector, recipe: Recipe, source_id: str, end_s: float
) -> Iterator[tuple[Track, Selection]]:
    """Each track as it ends. The frame at `end_s` is left to the next chunk."""
    settings, every_s = recipe.video, recipe.video.sample_every_s
    checks: dict[str, filters.Filter] = {
        "video.min_face_px": filters.min_size(settings.min_face_px),
        "video.min_confidence": lambda f: None if f.detection.confidence >= settings.min_confidence else "not a face",
        "video.max_outside": filters.max_outside(settings.max_outside),
        "video.min_sharpness": filters.min_sharpness(settings.min_sharpness),
    }

    def close_window(selection: Selection) -> None:
        candidates, selection.candidates, drop = selection.candidates, [], None
        for _, point, frame in candidates:
            detection = level(detector, frame.picture, point.face, passes=2)
            face = CandidateFace(frame.picture, detection, recipe.crops, source_id=source_id, time_s=frame.time_s)
            if not (drop := recipe.plugins.first_drop(face, checks)):
                context = context_of(frame.overview, detection)
                samples = recipe.plugins.samples(face)
                selection.frames.append(SelectedFrame(frame.time_s, samples, point.head, face.template_bgr, context))
                return
        selection.rejections.update([drop] if drop else [])

    selections: dict[Track, Selection] = {}
    for step in steps:
        for track in step.ended:
            close_window(selection := selections.pop(track, Selection(0)))
            yield track, selection
        frame = step.around.frame
        for track in step.extended if frame.time_s < end_s else ():
            selection = selections.setdefault(track, Selection(frame.time_s))
            if (elapsed_s := frame.time_s - selection.window_start_s + 1e-3) >= every_s:
                close_window(selection)
                on_time = elapsed_s < 1.5 * every_s
                selection.window_start_s = selection.window_start_s + every_s if on_time else frame.time_s
            last_s = selection.frames[-1].time_s if selection.frames else -math.inf
            # A frame at a chunk's end cannot be tested for blending, and is taken only for want of any other.
            if frame.time_s - last_s >= thresholds.LEAST_SPACING * every_s and (step.around.is_whole or last_s < 0):
                merit = _merit(track.points[-1], settings.min_face_px) * (1 if step.around.is_whole else 0.1)
                ranked = sorted([*selection.candidates, (merit, track.points[-1], frame)], key=lambda each: -each[0])
                selection.candidates = ranked[:_TRIES]


def _merit(point: TrackPoint, min_face_px: float) -> float:
    """Sharpness, confidence and size. A band of the head with far more detail than the face is a caption."""
    face = point.face
    upright = np.rot90(point.head, round(roll_of(face.landmarks) / 90))
    rows = (cv2.Laplacian(upright[22:70, 26:54], cv2.CV_32F) ** 2).mean(axis=1) + 0.01
    sharpness = math.sqrt(min(rows[6:20].mean(), 2 * rows[22:38].mean()))  # of the eyes or the mouth
    busiest = math.sqrt(rows.reshape(6, -1).mean(axis=1).max())
    uncovered = min(thresholds.CAPTION_DETAIL * sharpness / busiest, 1)
    return sharpness * uncovered**2 * (face.confidence * min(face.size_px / min_face_px, 1)) ** 4
