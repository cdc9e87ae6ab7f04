"""The two tests: 1:1 verification of pairs, and identification of probes in a gallery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices
from facemill.pipelines.faces.crops import TEMPLATE_PX
from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.conditions import AS_IS, Condition
from facemill.training.evaluation.encoders import BatchEmbedder, Embed
from facemill.training.evaluation.faces import PhotoFaces
from facemill.training.evaluation.metrics import RANKS, Verification, error_rates, rank_rates, verification
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.evaluation.pairs import Pairs, people_by_folder

_SCORES_AT_ONCE = 4_000_000
_PAIRS_AT_ONCE = 2048


@dataclass(frozen=True)
class IdentityLabels:
    """Of a gallery or of probes. Faces of one tracklet or file are never compared: that is too easy."""

    people: Sequence[str]
    tracklets: Sequence[str]

    @classmethod
    def of_files(cls, people: Mapping[Path, str]) -> "IdentityLabels":
        return cls(list(people.values()), [str(file.resolve()) for file in people])


@dataclass(frozen=True)
class Identification:
    ranks: dict[int, float]
    auc: float
    """With `eer` and `rates`, of each probe against each gallery face."""
    eer: float
    rates: dict[float, float]
    probes: int
    probes_left_out: int
    """Those whose person has no other tracklet or file in the gallery."""
    gallery: int
    gallery_people: int


def pair_cosines(vectors: Floats, first: Indices, second: Indices) -> Floats:
    """Of unit vectors."""
    parts = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(first), _PAIRS_AT_ONCE)]
    return np.concatenate([np.vecdot(vectors[first[part]], vectors[second[part]]) for part in parts])


def score_pairs(vectors: Floats, pairs: Pairs) -> Verification:
    """`vectors` holds a unit vector for each of the pairs' photos."""
    return verification(pair_cosines(vectors, pairs.first, pairs.second), pairs.same, pairs.folds)


def score_probes(
    gallery_vectors: Floats, gallery: IdentityLabels, probe_vectors: Floats, probes: IdentityLabels
) -> Identification:
    """Ranks are exact. The error rates rest on at most four million matches, and as many non-matches."""
    gallery_person, probe_person = _numbered(gallery.people, probes.people)
    gallery_tracklet, probe_tracklet = _numbered(gallery.tracklets, probes.tracklets)
    if len(set(gallery.people)) < 2:
        raise UsageError("The gallery needs two people or more.")
    matches = int(np.bincount(gallery_person, minlength=probe_person.max() + 1)[probe_person].sum())
    shares = _SCORES_AT_ONCE / np.maximum([matches, len(gallery_person) * len(probe_person) - matches], 1)
    rng = np.random.default_rng(0)
    step = max(1, _SCORES_AT_ONCE // len(gallery_person))
    hits, counted, scores, same = dict.fromkeys(RANKS, 0), 0, [], []
    for part in (slice(start, start + step) for start in range(0, len(probe_person), step)):
        compared, mate = probe_tracklet[part, None] != gallery_tracklet, probe_person[part, None] == gallery_person
        if not (known := (compared & mate).any(1)).any():
            continue
        similarity = np.where(compared, probe_vectors[part] @ gallery_vectors.T, -np.inf)[known]
        for rank, rate in rank_rates(similarity, probe_person[part][known], gallery_person).items():
            hits[rank] += round(rate * len(similarity))
        counted += len(similarity)
        kept = compared[known] & (rng.random(similarity.shape, np.float32) < np.where(mate[known], *shares))
        scores.append(similarity[kept])
        same.append(mate[known][kept])
    if not counted:
        raise UsageError("No probe's person is in the gallery, other than by the same picture or tracklet.")
    return Identification(
        {rank: count / counted for rank, count in hits.items() if rank < len(set(gallery.people))},
        *error_rates(np.concatenate(scores), np.concatenate(same)),
        probes=counted,
        probes_left_out=len(probe_person) - counted,
        gallery=len(gallery_person),
        gallery_people=len(set(gallery.people)),
    )


def verify(embed: Embed, pairs_file: Path, condition: Condition = AS_IS, *, size_px: int = TEMPLATE_PX) -> Verification:
    """Test a model in memory. Faces are found once in a process, however often this is called."""
    pairs = read_pairs(pairs_file)
    return score_pairs(BatchEmbedder(embed, size_px).vectors(PhotoFaces(pairs.photos), condition), pairs)


def identify(
    embed: Embed,
    gallery: Sequence[Path],
    probes: Sequence[Path],
    condition: Condition = AS_IS,
    *,
    size_px: int = TEMPLATE_PX,
    detect: bool = True,
) -> Identification:
    """Like `verify`. Each file's folder names its person, and `condition` applies to the probes."""
    embedder = BatchEmbedder(embed, size_px)
    known, asked = PhotoFaces.of_one_set(gallery, probes, detect=detect)
    return score_probes(
        embedder.vectors(known),
        IdentityLabels.of_files(people_by_folder(gallery)),
        embedder.vectors(asked, condition),
        IdentityLabels.of_files(people_by_folder(probes)),
    )


def _numbered(first: Sequence[str], second: Sequence[str]) -> list[Indices]:
    return np.split(np.unique([*first, *second], return_inverse=True)[1], [len(first)])
