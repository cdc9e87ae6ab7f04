import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn import metrics as reference
from sklearn.model_selection import KFold

from facemill.common.errors import UsageError
from facemill.training.evaluation import protocols
from facemill.training.evaluation.metrics import rank_rates, roc, unit, verification, wilson_interval
from facemill.training.evaluation.pairs import Pairs, draw_pairs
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
    assert list(found.rates) == [0.0001, 0.001, 0.01, 0.05]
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
    found = verification(np.ones(100), np.arange(100) < 50)
    assert (found.accuracy, found.auc, found.eer, found.rates[0.05]) == (0.5, 0.5, 0.5, 0)
    assert rank_rates(np.ones((2, 2)), ["a", "b"], ["a", "b"])[1] == 0


def test_ranks_match_scikit_learn_with_each_person_scored_by_their_best_picture():
    rng = np.random.default_rng(0)
    gallery, probes = rng.permutation(np.arange(90) % 30), rng.integers(30, size=400)
    similarity = rng.normal(probes[:, None] == gallery)
    by_person = np.stack([similarity[:, gallery == person].max(1) for person in range(30)], 1)
    for rank, rate in rank_rates(similarity, probes, gallery).items():
        assert rate == pytest.approx(reference.top_k_accuracy_score(probes, by_person, k=rank))


def test_ranks_do_not_depend_on_how_many_scores_are_held_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    person = np.arange(200) % 20
    vectors = unit(rng.normal(size=(20, 8))[person] + rng.normal(size=(200, 8)))
    labels = IdentityLabels([f"p{p}" for p in person], [f"t{n}" for n in range(200)])
    whole = score_probes(vectors, labels, vectors, labels)
    monkeypatch.setattr(protocols, "_SCORES_AT_ONCE", 10_000)
    parts = score_probes(vectors, labels, vectors, labels)
    assert parts.ranks == whole.ranks and whole.ranks[1] < 0.9  # a picture never finds itself
    assert parts.auc == pytest.approx(whole.auc, abs=0.03)


@pytest.mark.parametrize("right", [0, 17, 40])
def test_wilson_interval_matches_scipy(right):
    expected = binomtest(right, 40).proportion_ci(method="wilson")
    assert wilson_interval(right / 40, 40) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_drawn_pairs_are_what_they_say_and_cross_tracklets(seed):
    rng = np.random.default_rng(seed)
    people, tracklets = rng.integers(15, size=50), rng.integers(2, size=50)
    first, second, same = draw_pairs(people, 1000, seed, tracklets)
    assert same.sum() == 500 and (first != second).all()
    assert ((people[first] == people[second]) == same).all()
    for a, b in zip(first[same], second[same], strict=True):
        assert tracklets[a] != tracklets[b] or len(set(tracklets[people == people[a]])) == 1


@pytest.mark.parametrize("people", [[], ["a", "a"], ["a", "b"]])
def test_pairs_need_a_match_and_two_people(people):
    with pytest.raises(UsageError, match="two people"):
        draw_pairs(people, 10)


def test_a_list_with_all_its_matches_first_gets_mixed_folds():
    pairs = Pairs.of([b"a", b"b"] * 100, [True] * 50 + [False] * 50, 10)
    assert pairs.photos == (b"a", b"b")
    assert all(pairs.same[pairs.folds == fold].mean() == 0.5 for fold in range(10))
