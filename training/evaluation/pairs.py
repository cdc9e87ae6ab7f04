"""Pairs of faces to compare."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facemill.common.grouping import Indices
from facemill.training.evaluation.metrics import Flags, dealt_folds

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
