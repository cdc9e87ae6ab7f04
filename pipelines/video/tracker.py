"""Following faces through a shot: by overlap, as in the paper, and by their pixels."""

from collections.abc import Iterator

from pipelines.faces.detectors import Detector
from pipelines.faces.face import Face, iou
from pipelines.faces.search import find_faces, look_closely
from pipelines.video.looks import Look, Moment
from pipelines.video.pixels import is_blend, is_flash, likeness
from pipelines.video.recipe import Recipe
from pipelines.video.tracks import Sampler, Track
from pipelines.video.vetting import STEADY
from storage.funnel import Funnel

_ROUGH_SIZE = 0.85  # boxes of the coarse look are this rough; the close look decides
_ROUGH_CONFIDENCE = 0.8


class Tracker:
    def __init__(self, recipe: Recipe, detector: Detector, funnel: Funnel) -> None:
        self._settings, self._detector, self._funnel = recipe.video, detector, funnel
        self._sampler = Sampler(recipe, detector, funnel)
        self._checks = recipe.video.labels != "paper"
        self._has_embedder = recipe.models.embedder is not None
        self._active: list[Track] = []
        self._previous_s = 0.0

    def find(self, look: Look) -> list[Face]:
        confidence = self._settings.min_confidence * _ROUGH_CONFIDENCE
        return [] if look.blank else find_faces(self._detector, look.overview, self._settings.min_face_px, confidence)

    def update(self, moment: Moment, found: list[Face], *, sample: bool = True) -> Iterator[Track]:
        """Take in a look and the faces found in it. Yields the tracks that have ended."""
        look, settings = moment.look, self._settings
        for track in list(self._active):
            # Only looks that missed the face count against it, not time in which nobody looked.
            if look.cut or self._previous_s - track.last.time_s > settings.max_gap_s:
                yield self._end(track)
        faces = self._large(found)
        if sample:
            self._funnel.drop("sightings", "too small", "video.min_face_px", len(found) - len(faces))
        matches = self._match(faces)
        for track in self._active:
            if track not in matches and track.picks and (face := self._recover(track, look, faces)):
                matches[track] = face
                faces.append(face)
        arrivals = [(Track(look.shot), face) for face in faces if not _among(face, matches)]
        for track, face in [*matches.items(), *arrivals]:
            yield from self._follow(track, face, moment, sample)
        self._previous_s = look.time_s

    def finish(self) -> Iterator[Track]:
        for track in list(self._active):
            yield self._end(track)

    def is_satisfied(self) -> bool:
        """Whether faces are on screen, and each has enough frames and a recent one."""
        enough = min(self._settings.enough_samples, self._settings.max_samples)
        recent_s = self._previous_s - 2 * self._settings.sample_every_s
        return bool(enough and self._checks and self._active) and all(
            len(track.picks) >= enough and track.picks[-1].time_s >= recent_s for track in self._active
        )

    def would_continue(self, look: Look) -> bool:
        """Whether a later look shows the same faces in the same places, and no others."""
        faces = self._large(self.find(look))
        matches = self._match(faces)
        needed = STEADY - 0.25 * self._has_embedder
        return len(matches) == len(faces) == len(self._active) and all(
            track.thumb and likeness(track.thumb, look.thumb(track.region_for(face, look))) >= needed
            for track, face in matches.items()
        )

    def _follow(self, track: Track, face: Face, moment: Moment, sample: bool) -> Iterator[Track]:
        look = moment.look
        region = track.region_for(face, look)
        thumb = look.thumb(region)
        if self._checks:
            around = moment.before.thumb(region), thumb, moment.after.thumb(region)
            if is_flash(*around):
                self._funnel.drop("sightings", "in a flash")
                return
            if is_blend(*around):
                self._funnel.drop("sightings", "in a dissolve or a fade")
                if track.sightings:
                    yield self._end(track)
                return
        if not track.sightings:
            self._active.append(track)
        track.add(look, face, region, likeness(track.thumb, thumb) if track.thumb else 1.0)
        if sample:
            self._sampler.offer(track, look)

    def _large(self, faces: list[Face]) -> list[Face]:
        return [face for face in faces if face.size_px >= self._settings.min_face_px * _ROUGH_SIZE]

    def _match(self, faces: list[Face]) -> dict[Track, Face]:
        """Pair tracks and faces, the greatest overlap first."""
        pairs = [(iou(t.last.face.box_xyxy, face.box_xyxy), t, face) for t in self._active for face in faces]
        matches: dict[Track, Face] = {}
        for overlap, track, face in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap <= self._settings.min_overlap:
                break
            if track not in matches and not _among(face, matches):
                matches[track] = face
        return matches

    def _recover(self, track: Track, look: Look, faces: list[Face]) -> Face | None:
        """A close look where the coarse one lost a face, as it does small profiles."""
        face = look_closely(self._detector, look.frame, track.last.face, self._settings.min_confidence)
        if face is None or iou(face.box_xyxy, track.last.face.box_xyxy) <= self._settings.min_overlap:
            return None
        return None if any(iou(face.box_xyxy, other.box_xyxy) > 0.3 for other in faces) else face

    def _end(self, track: Track) -> Track:
        self._active.remove(track)
        self._sampler.close_window(track)
        return track


def _among(face: Face, matches: dict[Track, Face]) -> bool:
    return any(face is other for other in matches.values())
