"""The spectral study's figures with their 95% intervals. The test people are what is resampled."""

import numpy as np

from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.bootstrap import RESAMPLES, Estimate
from facemill.training.evaluation.metrics import Flags, area_under_curve, wilson_interval


def accuracy(correct: Flags) -> Estimate:
    """Wilson's interval, which stays honest at 100%."""
    share = float(correct.mean())
    return Estimate(share, *wilson_interval(share, len(correct)))


def mean(values: Floats) -> Estimate | None:
    if len(values) < 2:
        return Estimate(float(values[0])) if len(values) else None
    return Estimate.of(float(values.mean()), _draws(len(values)) @ values / len(values))


def auc(scores: Floats, correct: Flags) -> Estimate | None:
    """How well a score tells right predictions from wrong. As in the paper: 1 with none wrong, none with none right."""
    if correct.all() or not correct.any():
        return Estimate(1) if correct.any() else None
    wins = (np.sign(scores[correct, None] - scores[~correct]) + 1) / 2
    resampled = ((_draws(wins.shape[0]) @ wins) * _draws(wins.shape[1], 1)).sum(1) / wins.size
    return Estimate.of(area_under_curve(scores, correct), resampled)


def _draws(count: int, stream: int = 0) -> Floats:
    """How often each of `count` items is drawn in each resample."""
    return np.random.default_rng(stream).multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(np.float64)
