"""Following faces through a shot: by overlap, as in the paper, and by their pixels."""

import math
from collections.abc import Iterator

from pipelines.faces.detectors import Detector
from pipelines.faces.face import Face, iou
from pipelines.faces.search import coarse_scale, find_faces, look_closely
from pipelines.video.looks import Look, Moment
from pipelines.video.pixels import STEADY, Thumb, is_blend, is_flash, likeness
from pipelines.video.recipe import Recipe
from pipelines.video.tracks import Sampler, Track
from storage.funnel import Funnel

_ROUGH_SIZE = 0.85  # boxes of the coarse look are this rough; the close look decides
_ROUGH_CONFIDENCE = 0.8
_SEARCH_EVERY_S = 0.9
_RECALLED_LOOKS = 12


class Tracker:
    def __init__(self, recipe: Recipe, detector: Detector, funnel: Funnel) -> None:
        self._settings, self._detector, self._funnel = recipe.video, detector, funnel
        self._sampler = Sampler(recipe, detector, funnel)
        self._checks = recipe.video.labels != "paper"
        self._active: list[Track] = []
        self._first_s, self._searched_s = math.inf, -math.inf
        self._previous_s = 0.0

    def find(self, look: Look) -> list[Face]:
        """The faces in the next look. Small newcomers cost the most to find, so they are sought now and then."""
        thorough = look.cut or look.time_s - self._searched_s >= _SEARCH_EVERY_S
        if thorough:
            self._searched_s = look.time_s
        return self._find(look, thorough=thorough)

    def _find(self, look: Look, *, thorough: bool) -> list[Face]:
        smallest_px = 0 if thorough else min((0.8 * t.last.face.size_px for t in self._active), default=math.inf)
        smallest_px = max(smallest_px, self._settings.min_face_px)
        fine = coarse_scale(look.frame, smallest_px) > coarse_scale(look.frame, math.inf)
        picture, confidence = look.frame if fine else look.overview, self._settings.min_confidence * _ROUGH_CONFIDENCE
        return [] if look.blank else find_faces(self._detector, picture, smallest_px, confidence)

    def update(self, moment: Moment, found: list[Face], *, sample: bool = True) -> Iterator[Track]:
        """Take in a look and the faces found in it. Yields the tracks that have ended."""
        look, settings = moment.look, self._settings
        self._first_s = min(self._first_s, look.time_s)
        for track in list(self._active):
            # Only looks that missed the face count against it, not time in which nobody looked.
            if look.cut or self._previous_s - track.last.time_s > settings.max_gap_s + 1 / settings.looks_per_s:
                yield self._end(track, open_ended=False)
        faces = self._large(found)
        if sample:
            self._funnel.drop("sightings", "too small", "video.min_face_px", len(found) - len(faces))
        matches = self._match(faces, look)
        for track in self._active:
            if track not in matches and len(track.sightings) > 1 and (face := self._recover(track, look, faces)):
                matches[track] = face
                faces.append(face)
        arrivals = [(Track(look.shot), face) for face in faces if not _among(face, matches)]
        for track in [track for track in self._active if track not in matches]:
            # Left open, it could take turns with the new track at what may be the same face.
            if any(iou(track.last.face.box_xyxy, face.box_xyxy) > settings.min_overlap / 4 for _, face in arrivals):
                yield self._end(track, open_ended=False)
        for track, face in [*matches.items(), *arrivals]:
            self._follow(track, face, moment, sample)
        self._previous_s = look.time_s

    def finish(self) -> Iterator[Track]:
        for track in list(self._active):
            yield self._end(track, open_ended=True)

    def is_satisfied(self) -> bool:
        """Whether faces are on screen, and each has enough frames, some of them recent."""
        enough = min(self._settings.enough_samples, self._settings.max_samples)
        recent_s, lately = self._previous_s - 3 * self._settings.sample_every_s, min(enough, 2)
        return bool(enough and self._checks and self._active) and all(
            len(track.picks) >= enough and track.picks[-lately].time_s >= recent_s for track in self._active
        )

    def note_skip(self) -> None:
        for track in self._active:
            track.skimmed = True

    def would_continue(self, look: Look) -> bool:
        """Whether a later look shows the same faces in the same places, and no others."""
        faces = self._large(self._find(look, thorough=True))
        matches = self._match(faces, look)
        if not len(matches) == len(faces) == len(self._active):
            return False
        thumbs = {track: look.thumb(track.region_for(face, look)) for track, face in matches.items()}
        return all(
            any(likeness(Thumb(sighting.luma), thumb) >= STEADY for sighting in track.since_jump(_RECALLED_LOOKS))
            for track, thumb in thumbs.items()
        )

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
            self._active.append(track)
        track.add(look, face, region, likeness(track.thumb, thumb) if track.thumb else 1.0, blended)
        if sample and not blended:
            self._sampler.offer(track, look, checked=moment.has_neighbours)

    def _large(self, faces: list[Face]) -> list[Face]:
        return [face for face in faces if face.size_px >= self._settings.min_face_px * _ROUGH_SIZE]

    def _match(self, faces: list[Face], look: Look) -> dict[Track, Face]:
        """Pair tracks and faces, the greatest overlap first.

        A quick head moves further between two looks than between two frames, so less overlap will do if it is alike.
        """
        pairs = [(iou(t.last.face.box_xyxy, face.box_xyxy), t, face) for t in self._active for face in faces]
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
        face = look_closely(self._detector, look.frame, track.last.face, self._settings.min_confidence)
        if face is None or iou(face.box_xyxy, track.last.face.box_xyxy) <= self._settings.min_overlap:
            return None
        return None if any(iou(face.box_xyxy, other.box_xyxy) > 0.3 for other in faces) else face

    def _end(self, track: Track, *, open_ended: bool) -> Track:
        """A track that is too short gets no crops, unless it may go on in a neighbouring part."""
        self._active.remove(track)
        start_s = track.sightings[0].time_s
        if open_ended or start_s == self._first_s or self._settings.lasts(start_s, track.last.time_s):
            self._sampler.close_window(track)
        return track


def _likeness(track: Track, face: Face, look: Look) -> float:
    return likeness(track.thumb, look.thumb(track.region_for(face, look))) if track.thumb else 0


def _among(face: Face, matches: dict[Track, Face]) -> bool:
    return any(face is other for other in matches.values())
