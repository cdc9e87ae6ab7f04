import numpy as np
import pytest
from scipy.linalg import subspace_angles

from facemill.common.errors import UsageError
from facemill.storage.pairs import PairPool
from facemill.training.evaluation.metrics import cosines, unit, verification
from facemill.training.evaluation.projection import Projection
from facemill.training.studies.subspaces import fit_msida, fit_sild
from facemill.training.study_settings import MsidaSettings


def draw_pairs(people, count):
    return PairPool.of_photos(people).draw(count)


def planted(shape, ranks, people=400, each=4):
    """Tensors in which a person shows only within one subspace of each mode, under noise in every direction."""
    rng = np.random.default_rng(0)
    bases = [np.linalg.qr(rng.normal(size=pair))[0] for pair in zip(shape, ranks, strict=True)]
    identities = 3 * rng.normal(size=(people, *ranks))
    for mode, basis in enumerate(bases, 1):
        identities = np.moveaxis(np.moveaxis(identities, mode, -1) @ basis.T, -1, mode)
    person = np.arange(people * each) // each
    return (5 + identities[person] + rng.normal(size=(len(person), *shape))).astype(np.float32), person, bases


def textbook_sild(vectors, first, second, same, dims, regularisation):
    """Whiten the matches' scatter, then take the principal axes of the non-matches'."""
    gaps = (vectors[first] - vectors[second]).astype(float)
    values, axes = np.linalg.eigh(sum(np.outer(gap, gap) for gap in gaps[same]))
    whitening = axes / np.sqrt(values + regularisation * values.mean())
    return whitening @ np.linalg.svd(gaps[~same] @ whitening, full_matrices=False)[2][:dims].T


@pytest.mark.parametrize("regularisation", [1e-3, 1])
@pytest.mark.parametrize("shape", [(24,), (24, 1)])
def test_one_mode_msida_equals_sild(shape, regularisation):
    vectors, person, _ = planted((24,), (8,))
    vectors *= np.linspace(0.2, 3, 24, dtype=np.float32)
    pairs, settings = draw_pairs(person, 4000), MsidaSettings(dims=6, regularisation=regularisation)
    expected = unit(
        (vectors - vectors[np.union1d(*pairs[:2])].mean(0)) @ textbook_sild(vectors, *pairs, 6, regularisation)
    )
    for fit in (fit_msida, fit_sild):
        found = unit(fit(vectors.reshape(-1, *shape), *pairs, settings)(vectors))
        np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=1e-3)


@pytest.mark.parametrize(("shape", "pca_dims"), [((30, 6), 512), ((200, 6), 20), ((10, 6, 5), 512)])
def test_a_planted_subspace_is_recovered(shape, pca_dims):
    tensors, person, bases = planted(shape, (3,) * len(shape))
    projection = fit_msida(tensors, *draw_pairs(person, 6000), MsidaSettings(dims=3, pca_dims=pca_dims))
    for found, basis in zip(projection.matrices, bases, strict=True):
        assert np.degrees(subspace_angles(found, basis)).max() < 8


def test_it_helps_on_other_people_and_takes_nothing_from_them():
    tensors, person, _ = planted((60, 6), (2, 2))
    pairs, settings = draw_pairs(person[:800], 4000), MsidaSettings(dims=2, pca_dims=20)
    first, second, same = draw_pairs(person[800:], 2000)
    projection = fit_msida(tensors, *pairs, settings)
    np.testing.assert_array_equal(projection(tensors), fit_msida(tensors[:800], *pairs, settings)(tensors))
    plain, projected = (
        verification(cosines(vectors[first], vectors[second]), same).accuracy
        for vectors in (tensors[800:].reshape(800, -1), projection(tensors[800:]))
    )
    assert projected > plain + 0.1


def test_identical_matches_and_few_pairs_still_give_numbers():
    tensors = np.repeat(np.random.default_rng(0).normal(size=(3, 40, 2)), 2, 0).astype(np.float32)
    projection = fit_msida(tensors, *draw_pairs(np.arange(6) // 2, 10), MsidaSettings(pca_dims=20))
    assert np.isfinite(projection(tensors)).all()


def test_a_projection_survives_its_file_and_a_damaged_file_is_refused(tmp_path):
    tensors, person, _ = planted((8, 3), (2, 2), people=20)
    (projection := fit_msida(tensors, *draw_pairs(person, 200), MsidaSettings())).save(path := tmp_path / "p.npz")
    np.testing.assert_array_equal(Projection.load(path)(tensors), projection(tensors))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UsageError, match="not a projection"):
        Projection.load(path)
