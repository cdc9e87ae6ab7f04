"""Metrics of scores. A higher score says that two faces are more alike."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Floats

Flags = npt.NDArray[np.bool_]

FALSE_ACCEPT_RATES = (0.0001, 0.001, 0.01, 0.05)
RANKS = (1, 5, 10)
FOLDS = 10
_LEAST_FALSE_ACCEPTS = 3
"""The rule of three: with no false accept among n non-matches, the rate is only known to be below 3 / n."""
_Z_95 = 1.959964


@dataclass(frozen=True)
class Verification:
    accuracy: float
    """The mean over folds, each at the threshold that is best on the others."""
    accuracy_std: float
    threshold: float
    """The score from which two faces count as one person, chosen on all pairs."""
    auc: float
    eer: float
    rates: dict[float, float]
    """The share of matches accepted, by the share of non-matches that may be."""
    pairs: int
    matches: int
    folds: int
    all_pairs: int | None = None
    """How many pairs the AUC, the EER and the rates are of, where those are not the listed ones."""


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def cosines(first: Floats, second: Floats) -> Floats:
    """The cosine of each row with the same row of the other."""
    scores: Floats = (unit(first) * unit(second)).sum(-1)
    return scores


def roc(scores: Floats, same: Flags) -> tuple[Floats, Floats, Floats]:
    """False and true accept rates, and the lowest score accepted, from accepting nothing to accepting all."""
    order = np.argsort(scores)[::-1]
    ranked = scores[order].astype(np.float64)
    last_of_ties = np.r_[np.flatnonzero(np.diff(ranked)), len(ranked) - 1]
    true = np.r_[0, np.cumsum(same[order])[last_of_ties]]
    false = np.r_[0, last_of_ties + 1] - true
    return false / max(false[-1], 1), true / max(true[-1], 1), np.r_[np.inf, ranked[last_of_ties]]


def area_under_curve(scores: Floats, same: Flags) -> float:
    false, true, _ = roc(scores, same)
    return float(np.trapezoid(true, false))


def error_rates(scores: Floats, same: Flags) -> tuple[float, float, dict[float, float]]:
    """AUC, the equal error rate, and the verification rate at each false accept rate that the pairs can show."""
    least = _LEAST_FALSE_ACCEPTS / max(int((~same).sum()), 1)
    false, true, _ = roc(scores, same)
    rates = {far: float(true[false <= far].max()) for far in FALSE_ACCEPT_RATES if far >= least}
    return float(np.trapezoid(true, false)), float(np.interp(1, false + true, false)), rates


def best_threshold(scores: Floats, same: Flags) -> float:
    """The middle of the gap between scores that gets the most pairs right; of several such, the middle one."""
    false, true, lowest = roc(scores, same)
    right = np.rint(true * same.sum() - false * (~same).sum())
    best = np.flatnonzero(right == right.max())
    edges = np.r_[lowest[1] + 1e-6, lowest[1:], lowest[-1] - 1e-6]
    at = best[len(best) // 2]
    return float(edges[at : at + 2].mean())


def dealt_folds(same: Flags) -> Indices:
    """Folds for pairs that come with none: matches, then non-matches, dealt out in turn."""
    folds = np.empty(len(same), np.intp)
    folds[np.argsort(~same, kind="stable")] = np.arange(len(same)) % FOLDS
    return folds


def decided_rightly(scores: Floats, same: Flags, folds: Indices) -> Flags:
    """For each pair, at the threshold that is best on the other folds."""
    right = np.empty(len(same), bool)
    for fold in np.unique(folds):
        held = folds == fold
        right[held] = (scores[held].astype(np.float64) >= best_threshold(scores[~held], same[~held])) == same[held]
    return right


def verification(scores: Floats, same: Flags, folds: Indices | None = None) -> Verification:
    """1:1 verification by the fold protocol of LFW. `folds` gives each pair's fold."""
    scores, same = np.asarray(scores, np.float64), np.asarray(same, bool)
    folds = dealt_folds(same) if folds is None else folds
    right = decided_rightly(scores, same, folds)
    accuracies = [right[folds == fold].mean() for fold in np.unique(folds)]
    return Verification(
        float(np.mean(accuracies)),
        float(np.std(accuracies)),
        best_threshold(scores, same),
        *error_rates(scores, same),
        pairs=len(same),
        matches=int(same.sum()),
        folds=len(accuracies),
    )


def ranks_of(similarity: Floats, probe_people: npt.ArrayLike, gallery_people: npt.ArrayLike) -> Floats:
    """For each probe (a row), its person's place among the people of the gallery (the columns), from 1.

    A person scores as their best picture does. A tie counts against the probe, so a constant model scores nothing.
    """
    people, column_person = np.unique(gallery_people, return_inverse=True)
    order = np.argsort(column_person)
    starts = np.searchsorted(column_person[order], np.arange(len(people)))
    by_person = np.maximum.reduceat(similarity[:, order], starts, axis=1)
    own = np.asarray(probe_people)[:, None] == people
    own_score = np.where(own, by_person, -np.inf).max(1)
    return np.where(own_score > -np.inf, (by_person >= own_score[:, None]).sum(1), np.inf)


def wilson_interval(share: float, trials: int) -> tuple[float, float]:
    """The 95% interval of a share of independent trials."""
    pull = _Z_95**2 / trials
    half = _Z_95 * math.sqrt(share * (1 - share) / trials + pull / (4 * trials))
    return max(0.0, (share + pull / 2 - half) / (1 + pull)), min(1.0, (share + pull / 2 + half) / (1 + pull))
