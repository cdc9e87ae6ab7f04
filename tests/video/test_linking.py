from itertools import combinations

import numpy as np
import pytest

from facemill.pipelines.video.linking import link


@pytest.mark.parametrize("seed", range(10))
def test_people_are_recovered_and_never_joined_with_someone_beside_them(seed):
    rng = np.random.default_rng(seed)
    people = rng.normal(size=(6, 128))
    cast = [(shot, person) for shot in range(30) for person in rng.choice(6, rng.integers(1, 4), replace=False)]
    vectors = np.array([people[person] + rng.normal(0, 0.6, 128) for _, person in cast])
    labels = link(vectors, [(shot, shot + 0.9) for shot, _ in cast], 0.363)
    for (a, (_, one)), (b, (_, other)) in combinations(zip(labels, cast, strict=True), 2):
        assert (a == b) == (one == other)


def test_a_face_as_like_one_twin_as_the_other_stays_apart():
    vectors = np.eye(4)[0] + 0.3 * np.eye(4)[1:]
    assert link(vectors, [(0, 1), (0, 1), (2, 3)], 0.363) == [0, 1, 2]
