"""SILD and MSIDA: projections learned from match and non-match pairs alone."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.linalg

from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.metrics import Flags
from facemill.training.evaluation.projection import Projection, along_mode
from facemill.training.study_settings import MsidaSettings

_NUMBERS_AT_ONCE = 8_000_000
_PCA_NUMBERS = 64_000_000
"""PCA only has to find a space that holds the answer, so a sample of this size serves for any number of tensors."""
_PCA_PASSES = 3


def fit_sild(tensors: Floats, first: Indices, second: Indices, same: Flags, settings: MsidaSettings) -> Projection:
    """SILD sees each tensor as one long vector."""
    return fit_msida(tensors.reshape(len(tensors), -1), first, second, same, settings)


def fit_msida(tensors: Floats, first: Indices, second: Indices, same: Flags, settings: MsidaSettings) -> Projection:
    """Pair i is `tensors[first[i]]` and `tensors[second[i]]`. A tensor that is in no pair plays no part."""
    used = np.union1d(first, second)
    mean = sum((tensors[part].sum(0, np.float64) for part in _parts(used, tensors)), np.zeros(())) / len(used)
    mean = mean.astype(tensors.dtype)
    basis = _principal_axes(tensors, used, mean, settings.pca_dims) if len(mean) > settings.pca_dims else None

    def differences(kind: Flags) -> Floats:
        gaps = (tensors[first[part]] - tensors[second[part]] for part in _parts(np.flatnonzero(kind), tensors))
        return np.concatenate([gap if basis is None else along_mode(gap, basis, 0) for gap in gaps])

    matrices = _alternate(differences(same), differences(~same), settings)
    return Projection(mean, (matrices[0] if basis is None else basis @ matrices[0], *matrices[1:]))


def _alternate(matches: Floats, others: Floats, settings: MsidaSettings) -> list[Floats]:
    """Solve for each mode with the rest held still (equations 2 to 5), until nothing moves."""
    lengths = matches.shape[1:]
    matrices = [np.eye(length, dtype=matches.dtype) for length in lengths]
    for _ in range(settings.rounds if len(lengths) > 1 else 1):
        settled = True
        for mode, length in enumerate(lengths):
            found = _discriminants(_scatter(matches, matrices, mode), _scatter(others, matrices, mode), settings)
            moved = np.linalg.norm(found - matrices[mode][:, : found.shape[1]])
            settled &= bool(moved < settings.tolerance * length**2)
            matrices[mode] = found.astype(matches.dtype)
        if settled:
            break
    return matrices


def _scatter(differences: Floats, matrices: Sequence[Floats], mode: int) -> Floats:
    total = np.zeros((len(matrices[mode]),) * 2)
    for part in _parts(np.arange(len(differences)), differences):
        projected = differences[part]
        for other, matrix in enumerate(matrices):
            projected = projected if other == mode else along_mode(projected, matrix, other)
        fibres = np.moveaxis(projected, mode + 1, -1).reshape(-1, len(total))
        total += fibres.T @ fibres
    return total


def _discriminants(within: Floats, between: Floats, settings: MsidaSettings) -> Floats:
    """The leading solutions of `between u = lambda within u`. They whiten `within`, up to a scale."""
    floor = settings.regularisation * (np.trace(within) or np.trace(between) or 1) / len(within)
    vectors: Floats = scipy.linalg.eigh(between, within + floor * np.eye(len(within)))[1][:, ::-1][:, : settings.dims]
    signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])])
    scaled: Floats = vectors * signs * (vectors.shape[1] ** 0.5 / np.linalg.norm(vectors))
    return scaled


def _principal_axes(tensors: Floats, used: Indices, mean: Floats, count: int) -> Floats:
    """An orthonormal basis for most of the first mode's variance, by subspace iteration."""
    rng = np.random.default_rng(0)
    sample = np.moveaxis(tensors, 1, -1)[np.sort(rng.permutation(used)[: max(count, _PCA_NUMBERS // mean.size)])]
    sample -= np.moveaxis(mean, 0, -1)
    fibres = sample.reshape(-1, len(mean))
    basis: Floats = rng.standard_normal((len(mean), min(count, len(fibres)))).astype(fibres.dtype)
    for _ in range(_PCA_PASSES):
        basis = scipy.linalg.qr(fibres.T @ (fibres @ basis), mode="economic")[0]
    return basis


def _parts(indices: Indices, tensors: Floats) -> Iterator[Indices]:
    step = max(1, _NUMBERS_AT_ONCE // tensors[0].size)
    return (indices[start : start + step] for start in range(0, len(indices), step))
