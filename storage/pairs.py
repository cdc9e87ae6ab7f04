"""Drawing verification pairs, for export, evaluation and training alike.

Frames of one shot share their light, clothes and background, and two videos differ in all of these. So matches cross
shots and videos, and non-matches come from one video, wherever the data allows: only the face should tell them apart.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.grouping import Groups, Indices, codes
from facemill.storage.dataset import Snapshot
from facemill.storage.different_people import DifferentPeople, Flags

PAIR_COLUMNS = [
    "key",
    "parent_key",
    "source_id",
    "shot",
    "time_s",
    "tracklet_id",
    "identity_id",
    "file",
    "offset",
    "size",
]
_CANDIDATES = 8
_ROUNDS, _LEAST_ROUND = 30, 2000
_ENOUGH_ACROSS_SHOTS = 10
_TEST_PAIRS_PER_PICTURE = 4
_ONE_SHOT, _TWO_SHOTS, _TWO_VIDEOS = 1, 3, 4


class IndexPairs(NamedTuple):
    """Pairs of row numbers, and whether each shows one person."""

    first: Indices
    second: Indices
    same: Flags

    def balanced(self) -> "IndexPairs":
        """With as many matches as non-matches. The matches come first."""
        kinds = np.flatnonzero(self.same), np.flatnonzero(~self.same)
        kept = np.concatenate([kind[: min(map(len, kinds))] for kind in kinds])
        return IndexPairs(self.first[kept], self.second[kept], self.same[kept])


@dataclass(frozen=True)
class PairPool:
    """Pictures that pairs may be drawn from. Each array has a number for each picture."""

    person: Indices
    video: Indices
    """A video and its re-uploads count as one. A photo is a video of its own."""
    source: Indices
    shot: Indices
    tracklet: Indices
    original: Indices
    """A picture's variants share this with it."""
    differ: Callable[[Indices, Indices], Flags] | None = None
    """Which pairs of two labels are known to be two people. Left out, all are."""

    @classmethod
    def of_photos(cls, people: Indices) -> "PairPool":
        own = np.arange(len(people))
        return cls(np.asarray(people), own, own, own, own, own)

    @classmethod
    def of_samples(cls, snapshot: Snapshot, rows: pa.Table) -> "PairPool":
        """`rows` needs `PAIR_COLUMNS`."""
        ledger = snapshot.ledger(["source_id", "kind", "copy_of", "details"])
        ledger = ledger.filter(pc.is_in(ledger["source_id"], pc.unique(rows["source_id"]))).sort_by("source_id")
        source, family = codes(rows, "source_id"), _families(ledger)
        original = codes(pa.table({"key": pc.coalesce(rows["parent_key"], rows["key"])}), "key")
        shot, tracklet = np.asarray(rows["shot"], np.int64), codes(rows, "tracklet_id")
        differ = DifferentPeople(snapshot, rows, ledger)
        return cls(codes(rows, "identity_id"), family[source], source, shot, tracklet, original, differ)

    def trusting_labels(self) -> "PairPool":
        return replace(self, differ=None)

    def draw(self, count: int, seed: int = 0, left: Indices | None = None, right: Indices | None = None) -> IndexPairs:
        """Up to half of `count` matches, then as many non-matches, with no pair twice and people taken evenly.

        Each pair's first picture is among the rows `left` and its second among `right`, which default to all.
        """
        left = np.arange(len(self.person)) if left is None else left
        sampler = _PairSampler(self, left, left if right is None else right, np.random.default_rng(seed))
        matches = sampler.distinct(lambda size: sampler.matches(size, _TWO_SHOTS), count // 2)
        if len(matches) < min(_ENOUGH_ACROSS_SHOTS, count // 2):
            matches = sampler.distinct(lambda size: sampler.matches(size, _ONE_SHOT), count // 2)
        first, second = np.concatenate([matches, sampler.distinct(sampler.non_matches, count // 2)]).T
        return IndexPairs(first, second, np.arange(len(first)) < len(matches))

    def draw_test(
        self, count: int, seed: int = 0, left: Indices | None = None, right: Indices | None = None
    ) -> IndexPairs:
        """Balanced pairs to measure on. Many for each picture would only repeat the people who have the most."""
        pictures = len(self.person) if left is None else len(np.union1d(left, left if right is None else right))
        return self.draw(min(count, _TEST_PAIRS_PER_PICTURE * pictures), seed, left, right).balanced()

    def within_shot(self, pairs: IndexPairs) -> int:
        """How many of the matches are of one shot, and so are easy."""
        return int((self.separation(pairs.first, pairs.second)[pairs.same] < _TWO_SHOTS).sum())

    def separation(self, a: Indices, b: Indices) -> Indices:
        """From 0 for one picture, through one tracklet, one shot and two shots, to 4 for two videos."""
        steps = [
            self.original[a] == self.original[b],
            self.video[a] != self.video[b],
            (self.source[a] == self.source[b]) & (self.shot[a] != self.shot[b]),
            (self.source[a] == self.source[b]) & (self.tracklet[a] != self.tracklet[b]),
        ]
        return np.select(steps, [0, _TWO_VIDEOS, _TWO_SHOTS, _ONE_SHOT + 1], _ONE_SHOT)


class _PairSampler:
    """Rejection sampling: for each of many first pictures, the best of a few candidates for the second."""

    def __init__(self, pool: PairPool, left: Indices, right: Indices, rng: np.random.Generator) -> None:
        self._pool, self._rng = pool, rng
        self._left, self._right = Groups(left, pool.person), Groups(right, pool.person)
        self._left_people, self._right_people = _one_of_each(left, pool.person), _one_of_each(right, pool.person)
        self._in_both = self._left_people[self._right.size(self._left_people) > 0]
        # Partners are drawn by shot, or by person within a video, so that a long shot does not crowd out the others.
        shot = np.unique(np.c_[pool.person, pool.source, pool.shot], axis=0, return_inverse=True)[1].ravel()
        part = np.unique(np.c_[pool.person, pool.source], axis=0, return_inverse=True)[1].ravel()
        self._shots_of_person, self._in_shot = Groups(_one_of_each(right, shot), pool.person), Groups(right, shot)
        self._people_of_source, self._in_source = Groups(_one_of_each(right, part), pool.source), Groups(right, part)

    def distinct(self, propose: Callable[[int], Indices], wanted: int) -> Indices:
        """Rows of two indices. It gives up once a whole round of proposals finds nothing new."""
        found = np.empty((0, 2), np.int64)
        for _ in range(_ROUNDS if len(self._in_both) else 0):
            before, found = len(found), np.concatenate([found, propose(max(wanted, _LEAST_ROUND))])
            numbers = found.min(1) * len(self._pool.person) + found.max(1)
            found = found[np.sort(np.unique(numbers, return_index=True)[1])][:wanted]
            if len(found) in (before, wanted):
                break
        return found

    def matches(self, size: int, least_separation: int) -> Indices:
        first = self._left.member(self._rng.choice(self._in_both, size), self._rng)
        repeated = first[:, None].repeat(_CANDIDATES, 1)
        candidates = self._in_shot.member(self._shots_of_person.member(repeated, self._rng), self._rng)
        separation = self._pool.separation(repeated, candidates)
        return _best(first, candidates, separation * (separation >= least_separation))

    def non_matches(self, size: int) -> Indices:
        pool, rng = self._pool, self._rng
        first = self._left.member(rng.choice(self._left_people, size), rng)
        repeated = first[:, None].repeat(2 * _CANDIDATES, 1)
        candidates = self._right.member(rng.choice(self._right_people, repeated.shape), rng)
        nearby = (self._people_of_source.size(repeated) > 0) & (np.arange(2 * _CANDIDATES) < _CANDIDATES)
        candidates[nearby] = self._in_source.member(self._people_of_source.member(repeated[nearby], rng), rng)
        allowed = pool.person[repeated] != pool.person[candidates]
        if pool.differ:
            allowed[allowed] = pool.differ(repeated[allowed], candidates[allowed])
        return _best(first, candidates, allowed * (1 + (pool.source[repeated] == pool.source[candidates])))


def _best(first: Indices, candidates: Indices, merit: Indices) -> Indices:
    """Each first picture with its candidate of the highest merit, if that is above 0."""
    pairs: Indices = np.stack([first, candidates[np.arange(len(first)), merit.argmax(1)]], 1)[merit.max(1) > 0]
    return pairs


def _one_of_each(rows: Indices, labels: Indices) -> Indices:
    return rows[np.unique(labels[rows], return_index=True)[1]]


def _families(ledger: pa.Table) -> Indices:
    """For each ledger row, a number that it shares with its re-uploads."""
    family = {id_: {id_} for id_ in ledger["source_id"].to_pylist()}
    for id_, copies in zip(list(family), ledger["copy_of"].to_pylist(), strict=True):
        if copies:
            joined = family[id_].union(*(family.setdefault(copy, {copy}) for copy in copies))
            family |= dict.fromkeys(joined, joined)
    return np.unique([min(family[id_]) for id_ in ledger["source_id"].to_pylist()], return_inverse=True)[1]
