"""How well a model tells apart people whom it was not trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from facemill.common.grouping import Indices, codes
from facemill.pipelines.faces.face import Floats
from facemill.storage.dataset import Snapshot
from facemill.storage.pairs import IndexPairs, PairPool
from facemill.training.evaluation.bootstrap import Resampled, resampled_eer
from facemill.training.evaluation.metrics import Flags, best_threshold, error_rates

PAIRS = 10_000
MAX_SAMPLES = 2000
_FALSE_ACCEPTS = 0.01
_ENOUGH_NON_MATCHES = 50


@dataclass(frozen=True)
class Scores:
    split: str
    cosines: Floats
    same: Flags
    people: Indices
    """2 x N: the people of each pair."""

    def figures(self) -> dict[str, float]:
        auc, eer, _ = error_rates(self.cosines, self.same)
        return {f"{self.split}_auc": auc, f"{self.split}_eer": eer}

    @cached_property
    def eer(self) -> Resampled:
        return resampled_eer(self.cosines, self.same, *self.people)

    @property
    def threshold(self) -> float:
        """The cosine from which a build links two faces. A weak model should split people rather than merge them."""
        cautious = float(np.quantile(self.cosines[~self.same], 1 - _FALSE_ACCEPTS))
        return max(best_threshold(self.cosines, self.same), cautious)


def subsample(samples: pa.Table, rows: Indices, limit: int = MAX_SAMPLES, seed: int = 0) -> Indices:
    """At most `limit` of `rows`, in order: people taken at random, with twenty samples each, or more if they are few.

    The people of one video are taken together, since they make the hardest non-matches.
    """
    if len(rows) <= limit:
        return np.sort(rows)
    rng = np.random.default_rng(seed)
    labels = samples.select(["identity_id", "source_id"]).take(rows := rng.permutation(rows))
    person, source = codes(labels, "identity_id"), codes(labels, "source_id")
    turn = rng.permutation(source.max() + 1)[source[np.unique(person, return_index=True)[1]]]
    place = turn[person] * len(turn) + person
    order = np.argsort(place, kind="stable")
    nth = np.arange(len(rows)) - np.searchsorted(place[order], place[order])
    return np.sort(rows[order][nth < max(20, limit // len(turn))][:limit])


def training_pairs(pool: PairPool, count: int, seed: int, left: Indices, right: Indices | None = None) -> IndexPairs:
    """Where too few people are known to differ, as in videos built with no embedder, two labels count as two people."""
    pairs = pool.draw(count, seed, left, right)
    if (~pairs.same).sum() < min(_ENOUGH_NON_MATCHES, pairs.same.sum()):
        return pool.trusting_labels().draw(count, seed, left, right)
    return pairs


def validation_pairs(
    snapshot: Snapshot, samples: pa.Table, rows: Indices, is_second: Flags | None = None
) -> IndexPairs | None:
    """Pairs of a subsample of `rows`, or None if these lack a match or a non-match.

    `is_second` parts the samples into two domains, such as spectra, which each pair then crosses.
    """
    if not len(rows := subsample(samples, rows)):
        return None
    pool = PairPool.of_samples(snapshot, samples.take(rows))
    sides = [np.arange(len(rows))] if is_second is None else [np.flatnonzero(is_second[rows] == s) for s in (0, 1)]
    first, second, same = training_pairs(pool, PAIRS, 0, *sides)
    return IndexPairs(rows[first], rows[second], same) if same.any() and not same.all() else None
