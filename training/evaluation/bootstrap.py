"""95% intervals by the bootstrap. People are what is resampled, since the pairs of one person are not independent.

Every model of one test gets the same resamples, so the interval of a difference is a paired one.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.metrics import Flags, error_rates, wilson_interval

RESAMPLES = 1000
_MOST_OF_A_KIND = 30_000
"""Of matches, and of non-matches. With this many, nearly all of the noise is that of the people."""


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, value: float, resampled: Floats) -> Self:
        return cls(value, *map(float, np.quantile(resampled, [0.025, 0.975])))

    @property
    def within_noise(self) -> bool:
        """Of a difference: whether its interval holds zero."""
        return self.low is None or self.high is None or self.low <= 0 <= self.high

    def change(self, *, fewer_is_better: bool) -> str:
        """A difference in points, and what to make of it."""
        verdict = "within noise" if self.within_noise else "better" if (self.value < 0) == fewer_is_better else "worse"
        return f"{self.text(form='+.2f')}, {verdict}"

    def text(self, scale: float = 100, form: str = ".1f") -> str:
        if self.low is None or self.high is None:
            return f"{scale * self.value:{form}}"
        return f"{scale * self.value:{form}} ({scale * self.low:{form}} to {scale * self.high:{form}})"


@dataclass(frozen=True)
class Resampled:
    """A share from 0 to 1, and what it is in each resample."""

    value: float
    resamples: Floats
    trials: int

    @classmethod
    def mean_of(cls, runs: Sequence[Self]) -> Self:
        """Over several runs of one recipe. The runs are resampled too, so that the luck of training counts."""
        rng = np.random.default_rng(zlib.crc32(runs[0].resamples.tobytes()))  # two recipes' runs are not paired
        weights = rng.multinomial(len(runs), np.full(len(runs), 1 / len(runs)), RESAMPLES).T / len(runs)
        resamples = (weights * [run.resamples for run in runs]).sum(0)
        return cls(float(np.mean([run.value for run in runs])), resamples, runs[0].trials)

    def estimate(self) -> Estimate:
        """No narrower than Wilson's interval, as the bootstrap sees no noise in a test without errors."""
        low, high = np.quantile(self.resamples.clip(0, 1), [0.025, 0.975])
        least_low, least_high = wilson_interval(self.value, self.trials)
        return Estimate(self.value, min(float(low), least_low), max(float(high), least_high))

    def minus(self, other: Self) -> Estimate:
        return Estimate.of(self.value - other.value, self.resamples - other.resamples)


def resampled_accuracy(right: Flags, first_person: Indices, second_person: Indices) -> Resampled:
    value = float(right.mean())
    shares = [w @ right / total if (total := w.sum()) else value for w in _weights(first_person, second_person)]
    return Resampled(value, np.array(shares), len(right))


def resampled_eer(scores: Floats, same: Flags, first_person: Indices, second_person: Indices) -> Resampled:
    rng = np.random.default_rng(0)
    kept = np.concatenate([rng.permutation(np.flatnonzero(kind))[:_MOST_OF_A_KIND] for kind in (same, ~same)])
    kept = kept[np.argsort(-scores[kept])]
    last_of_ties, matches = np.r_[np.flatnonzero(np.diff(scores[kept])), len(kept) - 1], same[kept]
    value, of_kept = error_rates(scores, same)[1], error_rates(scores[kept], matches)[1]

    def eer(weights: Floats) -> float:
        true, accepted = (np.r_[0, np.cumsum(each)[last_of_ties]] for each in (weights * matches, weights))
        if not (true[-1] and (false := accepted - true)[-1]):
            return of_kept
        return float(np.interp(1, false / false[-1] + true / true[-1], false / false[-1]))

    resamples = np.array([eer(weights) for weights in _weights(first_person[kept], second_person[kept])])
    return Resampled(value, resamples + value - of_kept, len(kept))


def _weights(first_person: Indices, second_person: Indices) -> Iterator[Floats]:
    """How often each pair is in each resample: a match as often as its person, a non-match as its two people meet."""
    people, (first, second) = np.unique([first_person, second_person], return_inverse=True)
    count, rng = len(people), np.random.default_rng(0)
    second = np.where(first == second, count, second)
    for _ in range(RESAMPLES):
        drawn = np.r_[np.bincount(rng.integers(count, size=count), minlength=count), 1.0]
        yield drawn[first] * drawn[second]
