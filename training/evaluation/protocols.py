"""The two tests: 1:1 verification of pairs, and identification of probes in a gallery."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices
from facemill.pipelines.faces.crops import TEMPLATE_PX
from facemill.pipelines.faces.face import Floats
from facemill.training.evaluation.bootstrap import Resampled, resampled_accuracy, resampled_eer
from facemill.training.evaluation.conditions import AS_IS, Condition
from facemill.training.evaluation.encoders import BatchEmbedder, Embed
from facemill.training.evaluation.faces import PhotoFaces
from facemill.training.evaluation.metrics import (
    RANKS,
    Verification,
    decided_rightly,
    error_rates,
    ranks_of,
    verification,
)
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.evaluation.pairs import PairList, people_by_folder

Figures: TypeAlias = "Verification | Identification"
F = TypeVar("F", bound=Figures, covariant=True)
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


@dataclass(frozen=True)
class Measured(Generic[F]):
    """A model's figures on a test, and the two that have intervals. For probes, the accuracy is rank-1."""

    figures: F
    accuracy: Resampled
    eer: Resampled


def pair_cosines(vectors: Floats, first: Indices, second: Indices) -> Floats:
    """Of unit vectors."""
    parts = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(first), _PAIRS_AT_ONCE)]
    return np.concatenate([np.vecdot(vectors[first[part]], vectors[second[part]]) for part in parts])


def score_pairs(vectors: Floats, pairs: PairList) -> Verification:
    """`vectors` holds a unit vector for each of the pairs' photos."""
    return verification(pair_cosines(vectors, pairs.first, pairs.second), pairs.same, pairs.folds)


def measure_pairs(vectors: Floats, pairs: PairList, *, all_pairs: bool = False) -> Measured[Verification]:
    """With `all_pairs`, the error rates are of every pair of the pictures. The accuracy is always the list's."""
    first, second, same, people = pairs.first, pairs.second, pairs.same, pairs.people
    scores = pair_cosines(vectors, first, second)
    figures = verification(scores, same, pairs.folds)
    accuracy = resampled_accuracy(decided_rightly(scores, same, pairs.folds), people[first], people[second])
    if all_pairs:
        first, second = _every_pair(people)
        scores, same = pair_cosines(vectors, first, second), people[first] == people[second]
        auc, eer, rates = error_rates(scores, same)
        figures = replace(figures, auc=auc, eer=eer, rates=rates, all_pairs=len(same))
    accuracy = replace(accuracy, value=figures.accuracy)
    return Measured(figures, accuracy, resampled_eer(scores, same, people[first], people[second]))


def _every_pair(people: Indices) -> tuple[Indices, Indices]:
    """Beyond four million pairs: every match, and about that many non-matches at random."""
    share, rng, firsts, seconds = _SCORES_AT_ONCE / math.comb(len(people), 2), np.random.default_rng(0), [], []
    for place in range(1, len(people)):
        seconds.append(np.flatnonzero((people[:place] == people[place]) | (rng.random(place) < share)))
        firsts.append(np.full(len(seconds[-1]), place))
    return np.concatenate(firsts), np.concatenate(seconds)


def score_probes(
    gallery_vectors: Floats, gallery: IdentityLabels, probe_vectors: Floats, probes: IdentityLabels
) -> Measured[Identification]:
    """Ranks are exact. The error rates rest on at most four million matches, and as many non-matches."""
    gallery_person, probe_person = _numbered(gallery.people, probes.people)
    gallery_tracklet, probe_tracklet = _numbered(gallery.tracklets, probes.tracklets)
    if len(set(gallery.people)) < 2:
        raise UsageError("The gallery needs two people or more.")
    matches = int(np.bincount(gallery_person, minlength=probe_person.max() + 1)[probe_person].sum())
    shares = _SCORES_AT_ONCE / np.maximum([matches, len(gallery_person) * len(probe_person) - matches], 1)
    rng = np.random.default_rng(0)
    step = max(1, _SCORES_AT_ONCE // len(gallery_person))
    places, asked, comparisons = [], [], []
    for part in (slice(start, start + step) for start in range(0, len(probe_person), step)):
        compared, mate = probe_tracklet[part, None] != gallery_tracklet, probe_person[part, None] == gallery_person
        if not (known := (compared & mate).any(1)).any():
            continue
        similarity = np.where(compared, probe_vectors[part] @ gallery_vectors.T, -np.inf)[known]
        asked.append(probe_person[part][known])
        places.append(ranks_of(similarity, asked[-1], gallery_person))
        kept = compared[known] & (rng.random(similarity.shape, np.float32) < np.where(mate[known], *shares))
        rows, columns = np.nonzero(kept)
        comparisons.append((similarity[kept], asked[-1][rows], gallery_person[columns]))
    if not places:
        raise UsageError("No probe's person is in the gallery, other than by the same picture or tracklet.")
    place, person = np.concatenate(places), np.concatenate(asked)
    scores, first, second = map(np.concatenate, zip(*comparisons, strict=True))
    figures = Identification(
        {rank: float(np.mean(place <= rank)) for rank in RANKS if rank < len(set(gallery.people))},
        *error_rates(scores, first == second),
        probes=len(place),
        probes_left_out=len(probe_person) - len(place),
        gallery=len(gallery_person),
        gallery_people=len(set(gallery.people)),
    )
    eer = resampled_eer(scores, first == second, first, second)
    return Measured(figures, resampled_accuracy(place == 1, person, person), eer)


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
    ).figures


def _numbered(first: Sequence[str], second: Sequence[str]) -> list[Indices]:
    return np.split(np.unique([*first, *second], return_inverse=True)[1], [len(first)])
