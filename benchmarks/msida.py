"""Fitting MSIDA on 20,000 pairs of 4096 x 4 tensors, beside the method as it is usually written.

Each side runs in a process of its own, on generated tensors, so that its peak memory can be read. No picture is in
two pairs, which is the hardest case: the tensors alone take 2.6 GB. The usual way is exact PCA of the first mode and
then the same rounds, in numpy's double precision.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import scipy.linalg

from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.metrics import Flags, cosines, verification
from facemill.training.evaluation.projection import Projection
from facemill.training.studies.subspaces import fit_msida
from facemill.training.study_settings import MsidaSettings

LAYERS, TEST_PAIRS, _STEP = 4, 500, 250


def generated(pairs: int, length: int) -> tuple[Floats, Flags]:
    """Pair i is tensors 2i and 2i + 1. A person and a nuisance each have 64 directions, under noise in all."""
    rng, same = np.random.default_rng(0), np.arange(pairs) % 2 == 0
    axes = rng.standard_normal((128, length), np.float32) / np.float32(length**0.5)
    tensors = np.empty((2 * pairs, length, LAYERS), np.float32)
    for start in range(0, pairs, _STEP):
        kinds = same[start : start + _STEP]
        hidden = rng.standard_normal((len(kinds), 2, 128), np.float32) * np.repeat(np.array([1, 3], np.float32), 64)
        hidden[kinds, 1, :64] = hidden[kinds, 0, :64]
        part = rng.random(dtype=np.float32, out=tensors[2 * start : 2 * (start + len(kinds))])
        part += (hidden.reshape(-1, 128) @ axes)[..., None]
    return tensors, same


def usual(tensors: Floats, first: Indices, second: Indices, same: Flags, settings: MsidaSettings) -> Projection:
    mean, parts = tensors.mean(0), np.array_split(np.arange(len(first)), max(1, len(first) // 1000))
    covariance = np.zeros((len(mean),) * 2)
    for part in parts:
        fibres = (tensors[np.r_[first[part], second[part]]] - mean).transpose(0, 2, 1).reshape(-1, len(mean))
        fibres = fibres.astype(float)
        covariance += fibres.T @ fibres
    basis = np.linalg.eigh(covariance)[1][:, -settings.pca_dims :]
    gaps = np.concatenate(
        [np.einsum("nil,ip->npl", tensors[first[p]] - tensors[second[p]], basis, optimize=True) for p in parts]
    )
    matrices = [np.eye(length) for length in gaps.shape[1:]]
    for _ in range(settings.rounds):
        before = list(matrices)
        for mode, unfolding in enumerate(("npl,lk->nkp", "npl,pk->nkl")):
            unfolded = np.einsum(unfolding, gaps, matrices[1 - mode], optimize=True)
            within, between = (
                x.T @ x for x in (unfolded[kind].reshape(-1, unfolded.shape[2]) for kind in (same, ~same))
            )
            within += settings.regularisation * np.trace(within) / len(within) * np.eye(len(within))
            found = scipy.linalg.eigh(between, within)[1][:, ::-1][:, : settings.dims]
            signs = np.sign(found[np.abs(found).argmax(0), np.arange(found.shape[1])])
            matrices[mode] = found * signs * found.shape[1] ** 0.5 / np.linalg.norm(found)
        moves = [
            np.linalg.norm(new - old[:, : new.shape[1]]) / len(new) ** 2
            for new, old in zip(matrices, before, strict=True)
        ]
        if max(moves) < settings.tolerance:
            break
    return Projection(mean, (basis @ matrices[0], matrices[1]))


def measure(side: str, pairs: int, length: int) -> tuple[float, float, float]:
    """Seconds, peak gigabytes, and accuracy on other pairs."""
    tensors, same = generated(pairs + TEST_PAIRS, length)
    first, fit = 2 * np.arange(pairs), fit_msida if side == "ours" else usual
    start = time.perf_counter()
    projection = fit(tensors[: 2 * pairs], first, first + 1, same[:pairs], MsidaSettings())
    seconds, vectors = time.perf_counter() - start, projection(tensors[2 * pairs :])
    accuracy = verification(cosines(vectors[::2], vectors[1::2]), same[pairs:]).accuracy
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--only-ours", action="store_true", help="the usual way takes minutes")
    options = parser.parse_args()
    print(f"| {options.pairs:,} pairs of {options.length} x {LAYERS} | seconds | peak GB | accuracy | times ours |")
    print("|---|---|---|---|---|")
    times = []
    for side in ("ours", "usual")[: 1 if options.only_ours else 2]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, gigabytes, accuracy = process.submit(measure, side, options.pairs, options.length).result()
        times.append(seconds)
        print(f"| {side} | {seconds:.1f} | {gigabytes:.2f} | {accuracy:.1%} | {seconds / times[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
