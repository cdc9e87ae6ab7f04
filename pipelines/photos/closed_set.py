"""The infrared study's split, in which every person who is tested is also trained on."""

import hashlib
from collections import defaultdict

import pyarrow as pa

from facemill.pipelines.photos.labels import SPECTRA

VALIDATION_SHARE = 0.15
COLUMNS = ("source_id", "identity_id", "spectrum", "pose", "variant")


def closed_set_splits(samples: pa.Table, validation_share: float = VALIDATION_SHARE) -> dict[str, str]:
    """The split of each shot, by source id. It depends on the shots alone, not on their order.

    A person with two frontal shots or more in each of the three spectra gives one in each to `test`. A table that
    lacks one of the three is split by the spectra that it has. Of each spectrum's other shots, a share goes to
    `validation`, but never a person's last one.
    """
    columns = samples.select(COLUMNS).to_pydict()
    shots = {shot[:4] for shot in zip(*columns.values(), strict=True) if shot[4] == "original"}
    present = {spectrum for _, _, spectrum, _ in shots}
    spectra = set(SPECTRA) if present >= set(SPECTRA) else present
    ordered = sorted(shots, key=lambda shot: hashlib.sha256(f"closed-set:{shot[0]}".encode()).digest())

    frontal: dict[tuple[str, str], list[str]] = defaultdict(list)
    for id_, person, spectrum, pose in ordered:
        if pose == "frontal":
            frontal[person, spectrum].append(id_)
    splits = dict.fromkeys((shot[0] for shot in ordered), "train")
    for person in {shot[1] for shot in shots}:
        if all(len(frontal[person, spectrum]) > 1 for spectrum in spectra):
            splits |= {frontal[person, spectrum][0]: "test" for spectrum in spectra}

    for spectrum in present:
        rest = [(id_, person) for id_, person, own, _ in ordered if own == spectrum and splits[id_] == "train"]
        last = {person: id_ for id_, person in rest}
        spare = [id_ for id_, person in rest if last[person] != id_]
        splits |= dict.fromkeys(spare[: round(validation_share * len(rest))], "validation")
    return splits
