"""Pairs of faces to compare."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facemill.common.grouping import Indices, components
from facemill.training.evaluation.metrics import Flags, dealt_folds

Photo = Path | bytes
"""A picture's file, or its encoded bytes."""


@dataclass(frozen=True)
class PairList:
    """For each pair: the numbers of its two pictures, whether they show one person, and its fold."""

    first: Indices
    second: Indices
    same: Flags
    folds: Indices
    people: Indices
    """For each picture, the number of its person."""


@dataclass(frozen=True)
class Pairs(PairList):
    photos: tuple[Photo, ...]
    """Each distinct picture once."""
    by_folder: bool
    """Whether the folders name the people. Otherwise only pictures that matches join count as one person."""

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
        first, second = indices.reshape(-1, 2).T
        folders = people_by_folder(places)
        people = np.unique(
            [folders.get(photo, "") if isinstance(photo, Path) else "" for photo in places], return_inverse=True
        )[1]
        if not (by_folder := np.array_equal(people[first] == people[second], flags)):
            for person, members in enumerate(components(range(len(places)), np.c_[first, second][flags].tolist())):
                people[list(members)] = person
        return cls(first, second, flags, fold_of, people, tuple(places), by_folder)


def people_by_folder(photos: Iterable[Photo]) -> dict[Path, str]:
    """The person in each photo that is a file."""
    return {photo: photo.absolute().parent.name for photo in photos if isinstance(photo, Path)}
