"""Cutting a finished track wherever its face may have become another's, and measuring whether it is alive."""

from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np

from pipelines.faces.embedder import Embedder
from pipelines.faces.face import Floats, Image
from pipelines.faces.quality import INNER_FACE
from pipelines.video.pixels import band_pass, motion
from pipelines.video.results import Piece
from pipelines.video.settings import VideoSettings
from pipelines.video.tracks import Pick, Sighting, Track
from storage.funnel import Funnel

STEADY = 0.7
"""Likeness from one look to the next below which the face may have been replaced."""
_FAMILIAR = 0.7  # correlation with a frame already vouched for, from which the embedder is not asked
_MOTION_LAG_S = 1.5
_MOTION_PAIRS = 5
_BLEND_REACH_S = 1.0


@dataclass
class _Run:
    picks: list[Pick] = field(default_factory=list)
    vectors: list[Floats] = field(default_factory=list)
    signatures: list[Floats] = field(default_factory=list)


def vet(track: Track, embedder: Embedder | None, settings: VideoSettings, funnel: Funnel) -> list[Piece]:
    sightings = track.sightings
    if settings.labels == "paper":
        return [_piece(track.shot, sightings, _Run(track.picks), [])]
    if embedder is None or not track.picks:
        jumps = [index for index, sighting in enumerate(sightings) if sighting.likeness < STEADY and track.picks]
        bounds = list(pairwise([0, *jumps, len(sightings)]))
        runs = [_Run([pick for pick in track.picks if start <= pick.sighting < end]) for start, end in bounds]
    else:
        runs = _runs(track, embedder)
        borders = [_border(sightings, before, after) for before, after in pairwise(runs)]
        bounds = list(pairwise([0, *borders, len(sightings)]))
        for run, before, after in zip(runs, [None, *borders], [*borders, None], strict=True):
            _drop_blends(run, [sightings[border] for border in (before, after) if border is not None], funnel)
    return [
        _piece(track.shot, sightings[start:end], run, _motions(sightings[start:end], settings) if run.picks else [])
        for run, (start, end) in zip(runs, bounds, strict=True)
    ]


def _runs(track: Track, embedder: Embedder) -> list[_Run]:
    """The picks, grouped by person. One that follows steadily and looks like a checked one needs no embedding."""
    runs, previous = [_Run()], 0
    for pick in track.picks:
        run, signature = runs[-1], _signature(pick.aligned_bgr)
        steady = all(sighting.likeness >= STEADY for sighting in track.sightings[previous + 1 : pick.sighting + 1])
        if not (steady and any(float(signature @ known) >= _FAMILIAR for known in run.signatures)):
            vector = embedder.embed(pick.aligned_bgr)
            # Against all the run's vectors, not the nearest: a blend resembles both people and would chain them.
            if run.vectors and np.median(np.array(run.vectors) @ vector) < embedder.above_threshold(0.1):
                runs.append(run := _Run())
            run.vectors.append(vector)
            run.signatures.append(signature)
        run.picks.append(pick)
        previous = pick.sighting
    return runs


def _border(sightings: list[Sighting], before: _Run, after: _Run) -> int:
    """The sighting that starts the later run: where the picture changed most."""
    between = range(before.picks[-1].sighting + 1, after.picks[0].sighting + 1)
    return min(between, key=lambda index: sightings[index].likeness)


def _drop_blends(run: _Run, borders: list[Sighting], funnel: Funnel) -> None:
    """A person who changed with no jump in the picture did so in a dissolve, which may reach the nearest picks."""
    gradual = [border.time_s for border in borders if border.likeness >= STEADY]
    kept = [pick for pick in run.picks if all(abs(pick.time_s - time_s) > _BLEND_REACH_S for time_s in gradual)]
    funnel.drop("frames", "near a change of person", number=len(run.picks) - len(kept))
    run.picks = kept


def _signature(aligned_bgr: Image) -> Floats:
    grey = cv2.cvtColor(aligned_bgr, cv2.COLOR_BGR2GRAY)[INNER_FACE].astype(np.float32)
    features = band_pass(np.asarray(cv2.resize(grey, (20, 23), interpolation=cv2.INTER_AREA), np.float32)).ravel()
    return features / max(float(np.linalg.norm(features)), 1e-6)


def _motions(sightings: list[Sighting], settings: VideoSettings) -> list[float]:
    """How much the face changes over a second or two, at a few places along the stretch."""
    if not settings.min_motion or len(sightings) < 2:
        return []
    lag = max(1, min(round(_MOTION_LAG_S * settings.looks_per_s), (len(sightings) - 1) * 2 // 3))
    motions: list[float] = []
    for start in np.unique(np.linspace(0, len(sightings) - 1 - lag, _MOTION_PAIRS).round().astype(int)):
        motions.append(motion(sightings[start].luma, sightings[start + lag].luma))
        if sum(value >= settings.min_motion for value in motions) > _MOTION_PAIRS // 2:
            break
    return motions


def _piece(shot: int, sightings: list[Sighting], run: _Run, motions: list[float]) -> Piece:
    first, last = sightings[0], sightings[-1]
    frames = [(pick.time_s, pick.samples) for pick in run.picks]
    return Piece(shot, first.time_s, last.time_s, first.face.box_xyxy, last.face.box_xyxy, frames, run.vectors, motions)
