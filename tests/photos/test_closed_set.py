from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from facemill.pipelines.photos.closed_set import closed_set_splits
from facemill.pipelines.photos.labels import POSES, SPECTRA


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_split(seed):
    rng = np.random.default_rng(seed)
    shots = [
        {
            "source_id": f"{person}{spectrum}{take}",
            "identity_id": str(person),
            "spectrum": spectrum,
            "pose": pose,
            "variant": "original",
        }
        for person in range(40)
        for spectrum in SPECTRA
        for take, pose in enumerate([*POSES[1:], *["frontal"] * rng.integers(1, 4)])
    ]
    splits = closed_set_splits(pa.Table.from_pylist(shots))
    assert splits == closed_set_splits(pa.Table.from_pylist(shots[::-1] * 2))

    def count(wanted):
        return Counter(
            (shot["identity_id"], shot["spectrum"]) for shot in shots if wanted(shot, splits[shot["source_id"]])
        )

    frontal = count(lambda shot, _: shot["pose"] == "frontal")
    spare = [person for person in map(str, range(40)) if all(frontal[person, spectrum] > 1 for spectrum in SPECTRA)]
    tested = {(person, spectrum): 1 for person in spare for spectrum in SPECTRA}
    assert count(lambda _, split: split == "test") == tested
    assert count(lambda shot, split: split == "test" and shot["pose"] == "frontal") == tested
    assert len(count(lambda _, split: split == "train")) == 40 * 3
    sizes = Counter(splits.values())
    assert sizes["validation"] / (sizes["validation"] + sizes["train"]) == pytest.approx(0.15, abs=0.005)
