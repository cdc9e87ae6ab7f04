"""Select: the best frame of each second of a track."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces import filters
from facemill.pipelines.faces.crops import roll_of
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import Floats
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

    window_start_s: float
    roll_deg: float
    described: tuple[int, float, Head, Floats] | None = None  # the last frame that was: its end in points, and yaw
    frames: list[SelectedFrame] = field(default_factory=list)
    rejection: tuple[str, str] | None = None
    candidates: list[tuple[float, int, SampledFrame]] = field(default_factory=list)


def select(
    steps: Iterable[TrackStep], detector: Detector, recipe: Recipe, source_id: str, chunk: Chunk, funnel: Funnel
) -> Iterator[tuple[Track, Selection]]:
    """Each track as it ends. A frame that the next chunk shares is left to it."""
    settings, every_s, start_s, end_s = (
        recipe.video,
        recipe.video.sample_every_s,
        chunk.gops[0].start_s,
        chunk.gops[-1].end_s,
    )
    describer = Describer(recipe.models)
    checks: dict[str, filters.Filter] = {
        "video.min_face_px": filters.min_size(settings.min_face_px, TOO_SMALL),
        "video.max_outside": filters.max_outside(settings.max_outside),
        "video.min_sharpness": filters.min_sharpness(settings.min_sharpness),
    }

    def close_window(track: Track, selection: Selection) -> None:
        candidates, selection.candidates, drop = selection.candidates, [], None
        for _, index, frame in candidates:
            point, drop = track.points[index], ("not a face", "video.min_confidence")
            found = level(detector, frame.picture, point.face, selection.roll_deg)
            if not found or found.confidence < settings.min_confidence:
                continue
            face = CandidateFace(frame.picture, found, recipe.crops, source_id=source_id, time_s=frame.time_s)
            if not (drop := recipe.plugins.first_drop(face, checks)):
                samples, head = recipe.plugins.samples(face), frame.head(region_around(found))
                if (descriptor := _carried(selection, track.points[: index + 1], head, samples[0].yaw_deg)) is None:
                    if (descriptor := describer.recall(head)) is None:
                        descriptor = describer.describe(head, face.template_bgr, frame.overview, found)
                    selection.described = index + 1, samples[0].yaw_deg, head, descriptor
                selection.frames.append(SelectedFrame(frame.time_s, head.luma, descriptor, samples))
                selection.roll_deg = samples[0].roll_deg
                return
        if drop:
            selection.rejection = drop
            funnel.drop("frames", *drop)

    def begin(track: Track) -> Selection:
        return Selection(track.points[-1].time_s, roll_of(track.points[0].face.landmarks))

    selections: dict[Track, Selection] = {}
    for around, extended, ended in steps:
        for track in ended:
            selection = selections.pop(track, None) or begin(track)
            first_s, last_s = track.points[0].time_s, track.points[-1].time_s
            if settings.lasts(first_s, last_s) or first_s <= start_s or last_s >= end_s:  # it may go on in a neighbour
                close_window(track, selection)
            yield track, selection
        time_s = around.frame.time_s
        for track in extended if time_s < end_s or not chunk.continued else ():
            selection = selections[track] = selections.get(track) or begin(track)
            if (elapsed_s := time_s - selection.window_start_s + 1e-3) >= every_s:
                close_window(track, selection)
                selection.window_start_s = selection.window_start_s + every_s if elapsed_s < 1.5 * every_s else time_s
            # A frame at a chunk's end cannot be tested for blending, and is taken only for want of any other.
            taken = selection.frames[-1:]
            if all(around.is_whole and time_s - each.time_s >= thresholds.LEAST_SPACING * every_s for each in taken):
                merit = _merit(track.points[-1], settings.min_face_px) * (1 if around.is_whole else 0.1)
                ranked = [*selection.candidates, (merit, len(track.points) - 1, around.frame)]
                selection.candidates = sorted(ranked, key=lambda each: -each[0])[:_TRIES]


def _carried(selection: Selection, points: list[TrackPoint], head: Head, yaw_deg: float) -> Floats | None:
    """The last descriptor, if the head was followed smoothly since, and has neither turned nor changed much."""
    if not selection.described:
        return None
    since, last_yaw_deg, last_head, descriptor = selection.described
    smooth = not any(point.blended or point.ncc < thresholds.STEADY_NCC for point in points[since:])
    alike = abs(yaw_deg - last_yaw_deg) <= thresholds.NEW_VIEW_DEG and ncc(last_head, head) >= thresholds.STEADY_NCC
    return descriptor if smooth and alike and quality_of(descriptor) >= thresholds.COMPARABLE else None


def _merit(point: TrackPoint, min_face_px: float) -> float:
    """Sharpness, confidence and size. A band of the head with far more detail than the face is a caption."""
    face = point.face
    upright = np.rot90(point.head, round(roll_of(face.landmarks) / 90))
    rows = (cv2.Laplacian(upright[22:70, 26:54], cv2.CV_32F) ** 2).mean(axis=1) + 0.01
    sharpness = math.sqrt(np.sort(rows[4:40])[18])  # the median row from brows to mouth
    busiest = math.sqrt(rows.reshape(6, -1).mean(axis=1).max())
    uncovered = min(thresholds.CAPTION_DETAIL * sharpness / busiest, 1)
    return sharpness * uncovered**2 * (face.confidence * min(face.size_px / min_face_px, 1)) ** 4
