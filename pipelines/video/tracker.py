"""Following faces through a shot: by overlap, as in the paper, and by their pixels."""

import math
from collections.abc import Iterator

from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.face import Face, iou, nms
from facemill.pipelines.faces.search import (
    COARSE_FACE_PX,
    coarse_scale,
    detect_scaled,
    find_close_ups,
    find_faces,
    refine,
)
from facemill.pipelines.video.looks import Look, Moment
from facemill.pipelines.video.pixels import STEADY, has_stayed, is_blend, is_flash, likeness
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.sampler import Sampler
from facemill.pipelines.video.tracks import Track
from facemill.storage.funnel import Funnel

_MOST_STAYS = 2
_ROUGH_SIZE = 0.85  # boxes of the coarse look are this rough; the close look decides
_ROUGH_CONFIDENCE = 0.8
_SEARCH_EVERY_S, _SEARCH_AFTER_CUT_S = 2, 0.5


class Tracker:
    def __init__(self, recipe: Recipe, detector: Detector, funnel: Funnel) -> None:
        self._settings, self._detector, self._funnel = recipe.video, detector, funnel
        self._sampler = Sampler(recipe, detector, funnel)
        self._checks = recipe.video.labels != "paper"
        self.active: list[Track] = []
        self._first_s, self._searched_s = math.inf, -math.inf
        self._previous_s = 0.0

    def find(self, look: Look) -> list[Face]:
        """The faces in the next look. Small newcomers cost the most to find, so they are sought now and then."""
        thorough = look.time_s - self._searched_s >= (_SEARCH_AFTER_CUT_S if look.cut else _SEARCH_EVERY_S)
        if thorough:
            self._searched_s = look.time_s
        elif self.active and not look.cut and all(self._holds_still(track, look) for track in self.active):
            return [track.last.face for track in self.active]
        return self.search(look, thorough=thorough)

    def _holds_still(self, track: Track, look: Look) -> bool:
        """Whether a face is plainly where it was, so that the detector need not say so."""
        seen = track.thumb if track.last.time_s == self._previous_s else None
        return bool(seen and track.stayed < _MOST_STAYS and has_stayed(seen, look.thumb(track.region)))

    def search(self, look: Look, *, thorough: bool) -> list[Face]:
        if look.blank:
            return []
        overview, confidence = look.overview, self._settings.min_confidence * _ROUGH_CONFIDENCE
        seen_from_px = COARSE_FACE_PX * overview.width / overview.image_bgr.shape[1]
        small = sorted(t.last.face.size_px for t in self.active if t.last.face.size_px < seen_from_px)
        # A few small faces are cheaper to follow by close looks than by a finer look at everything.
        wanted_px = 0 if thorough else 0.8 * small[0] if len(small) > 2 else seen_from_px
        if (wanted_px := max(wanted_px, self._settings.min_face_px)) >= seen_from_px:
            return find_faces(self._detector, overview, seen_from_px, confidence)
        faces = detect_scaled(self._detector, look.frame, coarse_scale(look.frame, wanted_px), confidence)
        return nms(faces + find_close_ups(self._detector, overview, confidence))

    def update(self, moment: Moment, found: list[Face], *, sample: bool = True) -> Iterator[Track]:
        """Take in a look and the faces found in it. Yields the tracks that have ended."""
        look, settings = moment.look, self._settings
        self._first_s = min(self._first_s, look.time_s)
        for track in list(self.active):
            # Only looks that missed the face count against it, not time in which nobody looked.
            if look.cut or self._previous_s - track.last.time_s > settings.max_gap_s + 1 / settings.looks_per_s:
                yield self._end(track, open_ended=False)
        faces = self.large(found)
        if sample:
            self._funnel.drop("sightings", "too small", "video.min_face_px", len(found) - len(faces))
        matches = self._match(faces, look)
        for track in self.active:
            if (
                track not in matches
                and track.last.face.confidence >= self._settings.min_confidence
                and (face := self._recover(track, look, faces))
            ):
                matches[track] = face
                faces.append(face)
        arrivals = [(Track(look.shot), face) for face in faces if not _among(face, matches)]
        for track in [track for track in self.active if track not in matches]:
            # Left open, it could take turns with the new track at what may be the same face.
            if any(iou(track.last.face.box_xyxy, face.box_xyxy) > settings.min_overlap / 4 for _, face in arrivals):
                yield self._end(track, open_ended=False)
        for track, face in [*matches.items(), *arrivals]:
            self._follow(track, face, moment, sample)
        self._previous_s = look.time_s

    def finish(self) -> Iterator[Track]:
        for track in list(self.active):
            yield self._end(track, open_ended=True)

    def _follow(self, track: Track, face: Face, moment: Moment, sample: bool) -> None:
        look = moment.look
        region = track.region_for(face, look)
        thumb = look.thumb(region)
        around = moment.before.thumb(region), thumb, moment.after.thumb(region)
        if self._checks and is_flash(*around):
            self._funnel.drop("sightings", "in a flash")
            return
        if blended := self._checks and is_blend(*around):
            self._funnel.drop("sightings", "in a dissolve or a fade")
            if not track.sightings:
                return
        if not track.sightings:
            self.active.append(track)
        track.add(look, face, region, likeness(track.thumb, thumb) if track.thumb else 1.0, blended)
        if sample and not blended:
            self._sampler.offer(track, look, checked=moment.has_neighbours)

    def large(self, faces: list[Face]) -> list[Face]:
        return [face for face in faces if face.size_px >= self._settings.min_face_px * _ROUGH_SIZE]

    def _match(self, faces: list[Face], look: Look) -> dict[Track, Face]:
        """Pair tracks and faces, the greatest overlap first.

        A quick head moves further between two looks than between two frames, so less overlap will do if it is alike.
        """
        pairs = [(iou(t.box_at(look), face.box_xyxy), t, face) for t in self.active for face in faces]
        needed = self._settings.min_overlap
        matches: dict[Track, Face] = {}
        for overlap, track, face in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap <= needed / 2:
                break
            free = track not in matches and not _among(face, matches)
            if free and (overlap > needed or (self._checks and _likeness(track, face, look) >= STEADY)):
                matches[track] = face
        return matches

    def _recover(self, track: Track, look: Look, faces: list[Face]) -> Face | None:
        """A close look where the coarse one lost a face, as it does small profiles."""
        face = refine(self._detector, look.frame, track.last.face, self._settings.min_confidence)
        if face is None or iou(face.box_xyxy, track.last.face.box_xyxy) <= self._settings.min_overlap:
            return None
        return None if any(iou(face.box_xyxy, other.box_xyxy) > 0.3 for other in faces) else face

    def _end(self, track: Track, *, open_ended: bool) -> Track:
        """A track that is too short gets no crops, unless it may go on in a neighbouring part."""
        self.active.remove(track)
        start_s = track.sightings[0].time_s
        if open_ended or start_s == self._first_s or self._settings.lasts(start_s, track.last.time_s):
            self._sampler.close_window(track)
        return track


def _likeness(track: Track, face: Face, look: Look) -> float:
    return likeness(track.thumb, look.thumb(track.region_for(face, look))) if track.thumb else 0


def _among(face: Face, matches: dict[Track, Face]) -> bool:
    return any(face is other for other in matches.values())
