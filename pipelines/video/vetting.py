"""Cutting a finished track wherever its face may have become another's, and measuring whether it is alive."""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from facemill.pipelines.faces.embedder import Embedder
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.video.linking import could_be_one
from facemill.pipelines.video.pixels import JUMP, PLAIN_MOTION, STEADY, Thumb, likeness, motion
from facemill.pipelines.video.results import Edge, Piece
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.tracks import Pick, Sighting, Track
from facemill.storage.funnel import Funnel

_FAMILIAR = 0.75  # likeness to a frame that the embedder has vouched for, from which it is not asked again
_SMOOTH = 0.64
_ASK_EVERY = 10
_MOTION_LAG_S = 1.5
_MOTION_PAIRS = 5
_BLEND_REACH_S = 0.3


@dataclass
class _Run:
    """Picks of one person."""

    picks: list[Pick] = field(default_factory=list)
    vectors: list[Floats] = field(default_factory=list)
    vouched: list[Thumb] = field(default_factory=list)


def vet(track: Track, embedder: Embedder | None, settings: VideoSettings, funnel: Funnel) -> list[Piece]:
    sightings = track.sightings
    if settings.labels == "paper" or not track.picks:
        return [_piece(track.shot, sightings, _Run(track.picks), [])]
    if embedder is None:
        borders = [index for index, sighting in enumerate(sightings) if sighting.in_doubt(STEADY)]
        bounds = list(pairwise([0, *borders, len(sightings)]))
        runs = [_Run([pick for pick in track.picks if start <= pick.sighting < end]) for start, end in bounds]
        unsafe: set[int] = set()
    else:
        runs = _runs(track, embedder)
        changes = [_change(sightings, before.picks[-1], after.picks[0]) for before, after in pairwise(runs)]
        bounds = list(pairwise([0, *(border for border, _ in changes), len(sightings)]))
        unsafe = {index for _, indices in changes for index in indices}
    blends = [sighting.time_s for sighting in sightings if sighting.blended]
    unsafe |= {p.sighting for p in track.picks if any(abs(p.time_s - time_s) < _BLEND_REACH_S for time_s in blends)}
    funnel.drop("frames", "near a dissolve or a change of person", number=len(unsafe))
    pieces = []
    for run, (start, end) in zip(runs, bounds, strict=True):
        run.picks = [pick for pick in run.picks if pick.sighting not in unsafe]
        if clear := [sighting for sighting in sightings[start:end] if not sighting.blended]:
            pieces.append(_piece(track.shot, clear, run, _motions(clear, settings) if run.picks else []))
    return pieces


def _runs(track: Track, embedder: Embedder) -> list[_Run]:
    """The picks, grouped by person.

    The embedder is asked about the first pick, the last before each doubtful look, and a few more. The picks between
    two that agree are taken on trust; between two that do not, it is asked about all.
    """
    picks, sightings = track.picks, track.sightings

    def fits(run: _Run, pick: Pick) -> bool:
        thumb = Thumb(sightings[pick.sighting].luma)
        if any(likeness(known, thumb) >= _FAMILIAR for known in run.vouched[:-5:-1]):
            return True
        if run.picks and _unbroken(sightings[run.picks[-1].sighting : pick.sighting + 1], run.vouched[-1], thumb):
            return True
        vector = pick.vector(embedder)
        if run.vectors and not could_be_one(run.vectors, [vector], embedder.threshold):
            return False
        run.vectors.append(vector)
        run.vouched.append(thumb)
        return True

    runs: list[_Run] = [_Run()]
    waiting: list[Pick] = []
    for pick, following in zip(picks, [*picks[1:], None], strict=True):
        waiting.append(pick)
        ahead = sightings[pick.sighting + 1 : following.sighting + 1] if following else []
        doubt = not following or any(map(track.jumps_at, ahead))
        if not (doubt or pick is picks[0] or len(waiting) == _ASK_EVERY):
            continue
        if fits(runs[-1], pick):
            runs[-1].picks += waiting
        else:
            for each in waiting:
                if not fits(runs[-1], each):
                    runs.append(_Run())
                    fits(runs[-1], each)
                runs[-1].picks.append(each)
        waiting = []
    return runs


def _unbroken(sightings: list[Sighting], vouched: Thumb, last: Thumb) -> bool:
    """Whether no step leaves room for a swap, and the ends are too alike for a slow dissolve."""
    return not any(sighting.in_doubt(_SMOOTH) for sighting in sightings[1:]) and likeness(vouched, last) >= JUMP


def _change(sightings: list[Sighting], last: Pick, first: Pick) -> tuple[int, list[int]]:
    """The sighting between two people's picks at which the second begins, and those of the two that may be blends."""
    between = range(last.sighting + 1, first.sighting + 1)
    if blends := [index for index in between if sightings[index].blended]:
        return blends[0], []
    border = min(between, key=lambda index: sightings[index].likeness)
    return border, [] if sightings[border].likeness < JUMP else [last.sighting, first.sighting]


def _motions(sightings: list[Sighting], settings: VideoSettings) -> list[float]:
    """How much the face changes over a second or two, at a few places along the stretch."""
    if not settings.min_motion or len(sightings) < 2:
        return []
    # Each pair stays within one stretch of looks: across a skip, a slow zoom alone would change too much.
    times = [sighting.time_s for sighting in sightings]
    pairs = [(start, bisect_right(times, time_s + _MOTION_LAG_S) - 1) for start, time_s in enumerate(times)]
    longest_s = max(times[end] - times[start] for start, end in pairs)
    pairs = [(start, end) for start, end in pairs if end > start and times[end] - times[start] >= 0.6 * longest_s]
    motions: list[float] = []
    for index in np.unique(np.linspace(0, len(pairs) - 1, min(len(pairs), _MOTION_PAIRS)).round().astype(int)):
        motions.append(motion(*(sightings[at].luma for at in pairs[index])))
        if len(motions) > 1 and min(motions[-2:]) >= PLAIN_MOTION * settings.min_motion:
            break
    return motions


def _piece(shot: int, sightings: list[Sighting], run: _Run, motions: list[float]) -> Piece:
    inward = min(2, len(sightings) - 1)
    first, last = (
        Edge(sightings[at].time_s, sightings[at].face.box_xyxy, sightings[inner].luma)
        for at, inner in ((0, inward), (-1, -1 - inward))
    )
    return Piece(shot, first, last, [(pick.time_s, pick.samples) for pick in run.picks], run.vectors, motions)
