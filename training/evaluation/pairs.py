"""Pairs of faces to compare, and drawing them from labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facemill.common.errors import UsageError
from facemill.training.evaluation.metrics import Flags, Indices, dealt_folds

Photo = Path | bytes
"""A picture's file, or its encoded bytes."""


@dataclass(frozen=True)
class Pairs:
    """Each distinct picture once, and for each pair its two pictures, whether they show one person, and its fold."""

    photos: tuple[Photo, ...]
    first: Indices
    second: Indices
    same: Flags
    folds: Indices

    @classmethod
    def of(cls, photos: Sequence[Photo], same: Sequence[bool], folds: int) -> "Pairs":
        """Pair i is photos 2i and 2i+1. Folds are runs of pairs, unless a run would lack one kind of pair."""
        places = {photo: place for place, photo in enumerate(dict.fromkeys(photos))}
        indices, flags = np.array([places[photo] for photo in photos]), np.array(same, bool)
        runs = np.array_split(flags, min(folds, len(flags)))
        if len(runs) > 1 and all(run.any() and not run.all() for run in runs):
            fold_of = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        else:
            fold_of = dealt_folds(flags)
        return cls(tuple(places), indices[::2], indices[1::2], flags, fold_of)


def people_by_folder(photos: Iterable[Photo]) -> dict[Path, str]:
    """The person in each photo that is a file."""
    return {photo: photo.absolute().parent.name for photo in photos if isinstance(photo, Path)}


def draw_pairs(
    people: Sequence[object] | Indices, count: int, seed: int = 0, tracklets: Sequence[object] | Indices | None = None
) -> tuple[Indices, Indices, Flags]:
    """`count` pairs of indices, half of them matches, and whether each is one.

    A match crosses tracklets where its person has several. Pairs are drawn with replacement.
    """
    rng, person = np.random.default_rng(seed), np.unique(np.asarray(people), return_inverse=True)[1]
    tracklet = person if tracklets is None else np.unique(np.asarray(tracklets), return_inverse=True)[1]
    order = np.lexsort((tracklet, person))
    person_start, person_size = _runs(person[order])
    tracklet_start, tracklet_size = _runs((person * len(person) + tracklet)[order])
    if not len(person) or person_size.max() < 2 or person_size[0] == len(person):
        raise UsageError("Pairs need two people or more, and two pictures of at least one of them.")

    def other(start: Indices, size: Indices, gap_start: Indices, gap_size: Indices) -> Indices:
        """A place in each run that is not in its gap."""
        place = start + rng.integers(size - gap_size)
        return np.where(place >= gap_start, place + gap_size, place)

    a = rng.choice(np.flatnonzero(person_size > 1), count // 2)
    alone = tracklet_size[a] == person_size[a]
    b = other(
        person_start[a], person_size[a], np.where(alone, a, tracklet_start[a]), np.where(alone, 1, tracklet_size[a])
    )
    c = rng.integers(len(person), size=count - count // 2)
    d = other(np.zeros_like(c), np.full_like(c, len(person)), person_start[c], person_size[c])
    return order[np.r_[a, c]], order[np.r_[b, d]], np.arange(count) < count // 2


def _runs(ordered: Indices) -> tuple[Indices, Indices]:
    """Where the run of equal values that each place is in starts, and its length."""
    start = np.searchsorted(ordered, ordered)
    return start, np.searchsorted(ordered, ordered, side="right") - start
