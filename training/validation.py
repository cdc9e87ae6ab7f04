"""How well a model tells apart people whom it was not trained on."""

from dataclasses import dataclass

import numpy as np

from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.metrics import Flags, best_threshold, error_rates
from facemill.training.evaluation.pairs import draw_pairs
from facemill.training.loader import Indices

PAIRS = 10_000
MAX_SAMPLES = 2000
_FALSE_ACCEPTS = 0.01


@dataclass(frozen=True)
class Trial:
    """Pairs of rows, drawn once, so that every epoch is measured on the same."""

    first: Indices
    second: Indices
    same: Flags

    def distinct(self) -> "Trial":
        """With no pair twice, and as many of each kind."""
        once = np.sort(np.unique(np.sort([self.first, self.second], axis=0), axis=1, return_index=True)[1])
        kinds = once[self.same[once]], once[~self.same[once]]
        kept = np.concatenate([kind[: min(map(len, kinds))] for kind in kinds])
        return Trial(self.first[kept], self.second[kept], self.same[kept])


@dataclass(frozen=True)
class Scores:
    split: str
    cosines: Floats
    same: Flags

    def figures(self) -> dict[str, float]:
        auc, eer, _ = error_rates(self.cosines, self.same)
        return {f"{self.split}_auc": auc, f"{self.split}_eer": eer}

    @property
    def threshold(self) -> float:
        """The cosine from which a build links two faces. A weak model should split people rather than merge them."""
        cautious = float(np.quantile(self.cosines[~self.same], 1 - _FALSE_ACCEPTS))
        return max(best_threshold(self.cosines, self.same), cautious)


def subsample(rows: Indices, people: Indices, limit: int = MAX_SAMPLES) -> Indices:
    """At most `limit` of `rows`: people taken at random, with twenty samples each, or more if they are few."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)
    place = rng.permutation(people.max() + 1)[people[rows]]
    order = np.argsort(place, kind="stable")
    nth = np.arange(len(rows)) - np.searchsorted(place[order], place[order])
    return rows[order][nth < max(20, limit // max(1, len(np.unique(place))))][:limit]


def pairs_within(rows: Indices, people: Indices, tracklets: Indices) -> Trial | None:
    """None if the rows lack two people, or two samples of one."""
    rows = subsample(rows, people)
    if not 1 < len(np.unique(people[rows])) < len(rows):
        return None
    first, second, same = draw_pairs(people[rows], PAIRS, tracklets=tracklets[rows])
    return Trial(rows[first], rows[second], same)


def pairs_across(sources: Indices, targets: Indices, people: Indices) -> Trial | None:
    """Every pair of one of a few targets and a source of their people. None if these are not two people."""
    targets = subsample(targets[np.isin(people[targets], people[sources])], people, MAX_SAMPLES // 4)
    if len(np.unique(people[targets])) < 2:
        return None
    sources = subsample(sources[np.isin(people[sources], people[targets])], people, MAX_SAMPLES // 4)
    first, second = np.repeat(sources, len(targets)), np.tile(targets, len(sources))
    return Trial(first, second, people[first] == people[second])
