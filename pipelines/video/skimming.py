"""Passing over the rest of a steady stretch, once every face in it has its samples."""

import math

from facemill.pipelines.faces.crops import align
from facemill.pipelines.faces.detectors import Detector
from facemill.pipelines.faces.embedder import Embedder
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.search import refine
from facemill.pipelines.video.linking import could_be_one
from facemill.pipelines.video.looks import Cuts, Look
from facemill.pipelines.video.pixels import JUMP, STEADY, Thumb, likeness
from facemill.pipelines.video.reader import Reader
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.tracker import Tracker
from facemill.pipelines.video.tracks import Track

_RECALLED_LOOKS = 8
_BEFORE_A_CUT_S = 2  # what follows a cut says nothing of what came before it, so less is taken on trust
_RETRY_S = 1.5


class Skimmer:
    def __init__(
        self,
        reader: Reader,
        tracker: Tracker,
        cuts: Cuts,
        models: tuple[Detector, Embedder | None],
        settings: VideoSettings,
    ) -> None:
        self._reader, self._tracker, self._cuts, self._settings = reader, tracker, cuts, settings
        self._detector, self._embedder = models
        self._enough = 0 if settings.labels == "paper" else min(settings.enough_samples, settings.max_samples)
        self._skipped_s = self._refused_s = -math.inf
        self._ahead: dict[float, Look] = {}

    def consider(self, look: Look) -> None:
        """Skip on from the newest look read, if the keyframes ahead show the same people or, soon, a cut."""
        # A hand that flickers in and out as a face should not hold things up.
        sure = self._settings.sure_confidence
        tracks = [t for t in self._tracker.active if any(s.face.confidence >= sure for s in t.sightings[-5:])]
        stretch = self._reader.stretch
        if not (stretch and self._enough and tracks and all(map(self._is_satisfied, tracks))):
            return
        if look.time_s - self._refused_s < _RETRY_S or not (keyframes := stretch.peek()):
            return
        # The tracker runs behind, so it may not yet have seen that someone else has come on.
        alike = (track.thumb and likeness(track.thumb, look.thumb(track.region)) >= JUMP for track in tracks)
        if stretch.just_passed_keyframe(look.time_s) and not all(alike):
            return
        self._ahead = {time_s: self._ahead.get(time_s) or Look.at(time_s, frame) for time_s, frame in keyframes}
        *inner, last = ahead = list(self._ahead.values())
        if self._cuts.between(look, last):
            done = all(track.picks_since_jump() >= self._enough for track in tracks)
            if not (done and last.time_s - look.time_s <= _BEFORE_A_CUT_S and stretch.ends_early):
                return
            ahead = inner
        if any(self._cuts.between(look, later) or not self._shows(tracks, later) for later in ahead):
            self._refused_s = look.time_s
            return
        stretch.skip()
        self._skipped_s = look.time_s
        for track in tracks:
            track.landings.add(last.time_s)

    def _is_satisfied(self, track: Track) -> bool:
        """The window still open will give one more pick, from looks that have been read already."""
        return len(track.picks) >= max(1, self._enough - 1) and track.picks[-1].time_s > self._skipped_s

    def _shows(self, tracks: list[Track], later: Look) -> bool:
        """Whether a later look has these people and nobody else."""
        faces = self._tracker.large(self._tracker.search(later, thorough=True))
        for track in tracks:
            face = min(faces, key=lambda face: math.dist(face.centre, track.last.face.centre), default=None)
            if face is None or not self._is(track, face, later):
                return False
            faces = [other for other in faces if other is not face]
            track.expected = later.time_s, face
        return all(face.confidence < self._settings.sure_confidence for face in faces)

    def _is(self, track: Track, face: Face, later: Look) -> bool:
        thumb = later.thumb(track.region_for(face, later))
        if any(likeness(Thumb(seen.luma), thumb) >= STEADY for seen in track.smooth_sightings(_RECALLED_LOOKS)):
            return True
        if not (self._embedder and track.picks_since_jump()):  # or else the last pick may be of someone else
            return False
        if not (close := refine(self._detector, later.frame, face, 0.5)):
            return False
        now, then = track.picks[-1].vector(self._embedder), self._embedder.embed(align(later.frame, close))
        return could_be_one([now], [then], self._embedder.threshold)
