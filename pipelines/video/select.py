"""Select: the best frame of each second of a track."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import takewhile

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces import filters
from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.samples import CandidateFace
from facemill.pipelines.faces.search import level
from facemill.pipelines.video.heads import Head, ncc, region_around
from facemill.pipelines.video.identify import Describer, quality_of
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import TOO_SMALL, Chunk, SelectedFrame
from facemill.pipelines.video.shots import SampledFrame
from facemill.pipelines.video.track import Track, TrackPoint, TrackStep
from facemill.storage.funnel import Funnel

_TRIES = 2


@dataclass
class Selection:
    """What has been taken from one track, and the best candidates of the window that is open."""

    frames: list[SelectedFrame] = field(default_factory=list)
    described: SelectedFrame | None = None  # the last of them that was not given an earlier one's descriptor
    rejection: tuple[str, str] | None = None
    window: int = 0
    candidates: list[tuple[float, TrackPoint, SampledFrame]] = field(default_factory=list)


def select(
    steps: Iterable[TrackStep], detector: Detector, recipe: Recipe, source_id: str, chunk: Chunk, funnel: Funnel
) -> Iterator[tuple[Track, Selection]]:
    """Each track as it ends. A frame that the next chunk shares is left to it."""
    settings, describer, selections = recipe.video, Describer(recipe.models), defaultdict[Track, Selection](Selection)
    every_s, start_s, end_s = settings.sample_every_s, chunk.gops[0].start_s, chunk.gops[-1].end_s
    checks: dict[str, filters.Filter] = {
        "video.min_face_px": filters.min_size(settings.min_face_px, TOO_SMALL),
        "video.max_outside": filters.max_outside(settings.max_outside),
        "video.min_sharpness": filters.min_sharpness(settings.min_sharpness),
    }

    def close_window(track: Track, selection: Selection) -> None:
        candidates, selection.candidates, drop = selection.candidates, [], None
        for _, point, frame in candidates:
            # Not from the track's roll: an error there would spread, as landmarks stop following at 25 degrees off.
            found = level(detector, frame.picture, point.face, 90 * round(roll_of(point.face.landmarks) / 90))
            if not found or found.confidence < settings.min_confidence:
                drop = "not a face", "video.min_confidence"
                continue
            face = CandidateFace(frame.picture, found, recipe.crops, source_id=source_id, time_s=frame.time_s)
            if not (drop := recipe.plugins.first_drop(face, checks)):
                samples, head = recipe.plugins.samples(face), frame.head(region_around(found))
                if (last := selection.described) and _still_describes(last, track, head, samples[0].yaw_deg):
                    selection.frames.append(SelectedFrame(frame.time_s, head.luma, last.descriptor, samples))
                else:
                    descriptor = describer.describe(head, face.template_bgr, frame.overview, found)
                    selection.described = SelectedFrame(frame.time_s, head.luma, descriptor, samples)
                    selection.frames.append(selection.described)
                return
        if drop:
            selection.rejection = drop
            funnel.drop("frames", *drop)

    for around, extended, ended in steps:
        for track in ended:
            first_s, last_s = track.points[0].time_s, track.points[-1].time_s
            if settings.lasts(first_s, last_s) or first_s <= start_s or last_s >= end_s:  # it may go on in a neighbour
                close_window(track, selections[track])
            yield track, selections.pop(track, Selection())
        time_s = around.frame.time_s
        for track in extended if time_s < end_s or not chunk.continued else ():
            selection, window = selections[track], int((time_s - track.points[0].time_s + 1e-3) / every_s)
            if window > selection.window:
                close_window(track, selection)
                selection.window = window
            # A frame at a chunk's end cannot be tested for blending, and is taken only for want of any other.
            taken = selection.frames[-1:]
            if all(around.is_whole and time_s - each.time_s >= thresholds.LEAST_SPACING * every_s for each in taken):
                merit = _merit(track.points[-1], settings.min_face_px) * (1 if around.is_whole else 0.1)
                ranked = [*selection.candidates, (merit, track.points[-1], around.frame)]
                selection.candidates = nlargest(_TRIES, ranked, key=lambda each: each[0])


def _still_describes(last: SelectedFrame, track: Track, head: Head, yaw_deg: float) -> bool:
    """Whether it was clear, and the head was followed smoothly since, and has neither turned nor changed much."""
    since = takewhile(lambda point: point.time_s > last.time_s, reversed(track.points))
    smooth = not any(point.blended or point.ncc < thresholds.STEADY_NCC for point in since)
    clear = quality_of(last.descriptor) >= thresholds.COMPARABLE
    turned = abs(yaw_deg - last.samples[0].yaw_deg) > thresholds.NEW_VIEW_DEG
    return smooth and clear and not turned and ncc(Head(last.head), head) >= thresholds.STEADY_NCC


def _merit(point: TrackPoint, min_face_px: float) -> float:
    """Sharpness, confidence and size. A band of the head with far more detail than the face is a caption."""
    face, upright = point.face, np.rot90(point.head, round(roll_of(point.face.landmarks) / 90))
    rows = (cv2.Laplacian(upright[22:70, 26:54], cv2.CV_32F) ** 2).mean(axis=1) + 0.01
    sharpness = math.sqrt(np.sort(rows[4:40])[18])  # the median row from brows to mouth
    busiest = math.sqrt(rows.reshape(6, -1).mean(axis=1).max())
    uncovered = min(thresholds.CAPTION_DETAIL * sharpness / busiest, 1)
    return sharpness * uncovered**2 * (face.confidence * min(face.size_px / min_face_px, 1)) ** 4
