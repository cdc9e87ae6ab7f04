from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from facemill.pipelines.video.identify import cluster, descriptor_of, margin

SFACE = 0.363
AXES = np.eye(16)


def like(cosine, other=1, axis=0):
    return cosine * AXES[axis] + np.sqrt(1 - cosine**2) * AXES[other]


def wearing(colour):
    return np.eye(192)[colour]


def face(vector, yaw_deg=0, context=None):
    return descriptor_of(vector / np.linalg.norm(vector), 1, yaw_deg, context)


def clustered(faces, shots):
    spans_s = np.array([(shot, shot + 0.9) for shot in shots])
    labels, placed = cluster(np.array(faces), spans_s, -np.arange(len(shots)), SFACE)
    return SimpleNamespace(labels=labels.tolist(), unplaced=set(np.flatnonzero(~placed).tolist()))


@pytest.mark.parametrize("seed", range(5))
def test_people_are_recovered_and_never_joined_with_someone_beside_them(seed):
    rng = np.random.default_rng(seed)
    people = rng.normal(size=(6, 128))
    cast = [(shot, person) for shot in range(30) for person in rng.choice(6, rng.integers(1, 4), replace=False)]
    result = clustered([face(people[person] + rng.normal(0, 0.6, 128)) for _, person in cast], [s for s, _ in cast])
    for (a, (_, one)), (b, (_, other)) in combinations(zip(result.labels, cast, strict=True), 2):
        assert (a == b) == (one == other)


@pytest.mark.parametrize(("yaws", "same"), [((0, 0), True), ((0, 75), True), ((75, 75), False)])
def test_two_profiles_need_a_higher_cosine(yaws, same):
    assert (margin(face(AXES[0], yaws[0]), face(like(0.55), yaws[1]), SFACE) >= 0) == same


@pytest.mark.parametrize(("colour", "same"), [(0, True), (1, False)])
def test_clothes_decide_a_doubtful_profile(colour, same):
    assert (margin(face(AXES[0], 0, wearing(0)), face(like(0.45), 75, wearing(colour)), SFACE) >= 0) == same


def test_a_track_that_turns_joins_the_two_views():
    frontal, profile = face(AXES[0]), face(like(0.2), 75)
    assert clustered([frontal, profile], [0, 1]).labels == [0, 1]
    assert clustered([frontal, profile, frontal + profile], [0, 1, 2]).labels == [0, 0, 0]


def test_a_face_as_like_one_sibling_as_the_other_is_unplaced():
    result = clustered([3 * face(AXES[0]), 2 * face(like(0.5)), face(AXES[0] + like(0.5) + AXES[2])], [0, 0, 1])
    assert result.labels == [0, 1, 2]
    assert 2 in result.unplaced


def test_a_reflection_is_unplaced_and_does_not_split_its_person():
    result = clustered([face(like(0.95, other)) for other in (1, 2, 3, 3)], [0, 1, 1, 2])
    assert result.labels == [0, 0, 2, 0]
    assert result.unplaced == {2}


def test_a_stranger_is_placed_and_a_near_miss_is_not():
    assert clustered([2 * face(AXES[0]), face(like(0.4)), face(AXES[5])], [0, 1, 2]).unplaced == {1}
