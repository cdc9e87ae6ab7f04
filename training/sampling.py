"""Plans of an epoch: which rows meet in which step. Each is a pure function of its random generator."""

import numpy as np

from facemill.common.grouping import Indices


def batches(items: Indices, size: int, rng: np.random.Generator) -> list[Indices]:
    """All of `items`, shuffled, in batches as equal as can be and of about `size`, so that none is a lone sample."""
    return np.array_split(rng.permutation(items), max(1, min(round(len(items) / size), len(items) // 2)))


def illumination_triplets(dark: Indices, normal: Indices, rng: np.random.Generator) -> Indices:
    """DeFFace's Algorithm 1: each dark picture is an anchor once and another's positive once; negatives are normal."""
    anchors = rng.permutation(dark)
    return np.stack([anchors, np.roll(anchors, 1), rng.choice(normal, len(anchors))], axis=1)
