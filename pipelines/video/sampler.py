"""Choosing the frames of a track."""

import cv2

from facemill.pipelines.faces.crops import TEMPLATE_PX, align
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import iou
from facemill.pipelines.faces.samples import face_samples, measure_face
from facemill.pipelines.faces.search import refine
from facemill.pipelines.video.looks import Look
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.tracks import Pick, Track
from facemill.storage.funnel import Funnel

_TRIES = 2
_CLOSER_FOR_S = 2


class Sampler:
    """Takes the best frame from each window of a track: sharp, clearly a face, and unlike the one taken before."""

    def __init__(self, recipe: Recipe, detector: Detector, funnel: Funnel) -> None:
        self._settings, self._crops, self._detector, self._funnel = recipe.video, recipe.crops, detector, funnel

    def offer(self, track: Track, look: Look, *, checked: bool) -> None:
        """Consider the track's newest sighting. One not `checked` for blending is taken only for want of any other."""
        after_skip = any(0 <= look.time_s - time_s < _CLOSER_FOR_S for time_s in track.landings)
        every_s = self._settings.sample_every_s / (2 if after_skip else 1)
        if (elapsed_s := look.time_s - track.window_start_s + 1e-3) >= every_s:
            self.close_window(track)
            track.window_start_s = track.window_start_s + every_s if elapsed_s < 1.5 * every_s else look.time_s
        if track.picks and (not checked or look.time_s - track.picks[-1].time_s < 0.35 * every_s):
            return
        thumb = look.thumb(track.region)
        picked = track.picked_thumb
        novelty = cv2.norm(thumb.features, picked.features, cv2.NORM_L2 | cv2.NORM_RELATIVE) if picked else 0
        merit = thumb.sharpness * track.last.face.confidence * (1 + 0.3 * min(novelty, 1)) * (1 if checked else 0.1)
        ranked = sorted([*track.candidates, (merit, len(track.sightings) - 1, look)], key=lambda c: -c[0])
        track.candidates = ranked[:_TRIES]

    def close_window(self, track: Track) -> None:
        candidates, track.candidates = track.candidates, []
        fault = None
        for _, index, look in candidates:
            if (fault := self._take(track, index, look)) is None:
                track.picked_thumb = look.thumb(track.region)
                return
        if fault:
            self._funnel.drop("frames", *fault)

    def _take(self, track: Track, index: int, look: Look) -> tuple[str, str] | None:
        """Add the pick, or return the reason and the setting that bar it."""
        settings, frame = self._settings, look.frame
        face = refine(self._detector, frame, track.sightings[index].face, settings.min_confidence)
        if face is None:
            return "not a face on a closer look", "video.min_confidence"
        if face.size_px < settings.min_face_px:
            return "too small", "video.min_face_px"
        size = [frame.width, frame.height]
        if 1 - iou(face.box_xyxy, face.box_xyxy.clip(0, size * 2)) > settings.max_outside:
            return "mostly outside the frame", "video.max_outside"
        crop, quality = measure_face(frame, face, self._crops)
        if quality.sharpness < settings.min_sharpness:
            return "blurred", "video.min_sharpness"
        aligned = crop.image_bgr if self._crops.aligned_px == TEMPLATE_PX else align(frame, face)
        track.picks.append(Pick(index, look.time_s, aligned, face_samples(frame, face, self._crops, (crop, quality))))
        return None
