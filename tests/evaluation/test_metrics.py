import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn import metrics as reference
from sklearn.model_selection import KFold

from facemill.training.evaluation import protocols
from facemill.training.evaluation.metrics import ranks_of, roc, unit, verification, wilson_interval
from facemill.training.evaluation.pairs import Pairs
from facemill.training.evaluation.protocols import IdentityLabels, score_probes


def scored(seed, count=3000, decimals=8):
    rng = np.random.default_rng(seed)
    same = rng.random(count) < rng.uniform(0.2, 0.8)
    return rng.normal(0.4 * same, 0.15).clip(-1, 1).round(decimals), same


@pytest.mark.parametrize("decimals", [1, 2, 8])
@pytest.mark.parametrize("seed", range(3))
def test_curve_and_rates_match_scikit_learn(seed, decimals):
    scores, same = scored(seed, decimals=decimals)
    false, true, thresholds = reference.roc_curve(same, scores, drop_intermediate=False)
    np.testing.assert_allclose(roc(scores, same), (false, true, thresholds))
    found = verification(scores, same)
    assert found.auc == pytest.approx(reference.roc_auc_score(same, scores))
    assert found.eer == pytest.approx(brentq(lambda x: 1 - x - np.interp(x, false, true), 0, 1), abs=1e-6)
    assert {0.01, 0.05} <= set(found.rates)
    for far, rate in found.rates.items():
        highest_rejected = np.sort(scores[~same])[::-1][int(far * (~same).sum())]
        assert rate == pytest.approx(reference.recall_score(same, scores > highest_rejected))


def test_fold_accuracy_is_that_of_the_usual_grid_of_thresholds():
    scores, same = scored(0, 6000)
    distances, grid = 2 - 2 * scores, np.arange(0, 4, 0.01)
    expected = []
    for fit, held in KFold(10).split(scores):
        best = grid[((distances[fit, None] < grid) == same[fit, None]).mean(0).argmax()]
        expected.append(reference.accuracy_score(same[held], distances[held] < best))
    found = verification(scores, same, np.arange(6000) // 600)
    assert (found.accuracy, found.accuracy_std) == pytest.approx((np.mean(expected), np.std(expected)), abs=0.003)


def test_a_fold_is_scored_at_the_threshold_of_the_others():
    found = verification(np.array([0.9, 0.7, 0.3, 0.1]), np.array([True, False, True, False]), np.array([0, 0, 1, 1]))
    assert found.accuracy == 0.5


def test_cosines_that_lie_close_together_lose_nothing():
    scores, same = scored(1)
    assert verification(0.999 + scores / 2000, same).accuracy == verification(scores, same).accuracy


def test_a_constant_model_scores_chance():
    found = verification(np.ones(200), np.arange(200) < 100)
    assert (found.accuracy, found.auc, found.eer, found.rates[0.05]) == (0.5, 0.5, 0.5, 0)
    assert ranks_of(np.ones((2, 2)), ["a", "b"], ["a", "b"]).tolist() == [2, 2]


def test_ranks_match_scikit_learn_with_each_person_scored_by_their_best_picture():
    rng = np.random.default_rng(0)
    gallery, probes = rng.permutation(np.arange(90) % 30), rng.integers(30, size=400)
    similarity = rng.normal(probes[:, None] == gallery)
    by_person = np.stack([similarity[:, gallery == person].max(1) for person in range(30)], 1)
    for rank in (1, 5, 10):
        rate = np.mean(ranks_of(similarity, probes, gallery) <= rank)
        assert rate == pytest.approx(reference.top_k_accuracy_score(probes, by_person, k=rank))


def test_ranks_do_not_depend_on_how_many_scores_are_held_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    person = np.arange(200) % 20
    vectors = unit(rng.normal(size=(20, 8))[person] + rng.normal(size=(200, 8)))
    labels = IdentityLabels([f"p{p}" for p in person], [f"t{n}" for n in range(200)])
    whole = score_probes(vectors, labels, vectors, labels).figures
    monkeypatch.setattr(protocols, "_SCORES_AT_ONCE", 10_000)
    parts = score_probes(vectors, labels, vectors, labels).figures
    assert parts.ranks == whole.ranks and whole.ranks[1] < 0.9  # a picture never finds itself
    assert parts.auc == pytest.approx(whole.auc, abs=0.03)


@pytest.mark.parametrize("right", [0, 17, 40])
def test_wilson_interval_matches_scipy(right):
    expected = binomtest(right, 40).proportion_ci(method="wilson")
    assert wilson_interval(right / 40, 40) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("non_matches", "lowest"), [(37, None), (60, 0.05), (2999, 0.01), (3000, 0.001), (30_000, 1e-4)]
)
def test_no_false_accept_rate_is_given_that_the_pairs_cannot_show(non_matches, lowest):
    same = np.arange(100 + non_matches) < 100
    assert min(verification(same.astype(float), same).rates, default=None) == lowest


def test_a_list_with_all_its_matches_first_gets_mixed_folds():
    pairs = Pairs.of([b"a", b"b"] * 100, [True] * 50 + [False] * 50, 10)
    assert pairs.photos == (b"a", b"b")
    assert all(pairs.same[pairs.folds == fold].mean() == 0.5 for fold in range(10))
