"""Finding the faults of a dataset's labels, each ranked and with its evidence. Nothing is changed."""

from collections import defaultdict
from itertools import chain

import cv2
import numpy as np
import pyarrow as pa
from cv2.typing import MatLike
from pydantic import BaseModel

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.faces.stored import realigned, stored_picture
from facemill.pipelines.people.embedding import ChosenEmbedder, faces_of
from facemill.pipelines.workers import Workers
from facemill.storage.dataset import Snapshot
from facemill.storage.people.neighbours import Indices, Vectors, similar_pairs, unit
from facemill.storage.people.splitting import is_closed_set
from facemill.storage.people.thresholds import Thresholds
from facemill.storage.people.views import Members, background, coded, folders_of
from facemill.storage.shards import read_images

# SFace's cosines, from its threshold of 0.363. `python -m benchmarks.linking` measures what they find.
_STRAY_BELOW = -0.07
_DUPLICATE_ABOVE = 0.45
_DUPLICATE_CORRELATION = 0.985
"""Of two registered crops' pixels, at 32 px. On ORL, 95% of recompressed copies reach it, and 2% of other photos."""


class AuditedPicture(BaseModel):
    key: str
    identity_id: str
    split: str
    origin: str


class SamePerson(BaseModel):
    identity_ids: list[str]
    names: list[str]
    """The folder or subject of each, or nothing for a person of a video."""
    splits: list[str]
    cosine: float
    """Between the two labels' mean vectors."""
    pictures: list[AuditedPicture]
    """The one of each that is most like the other label."""


class WrongLabel(AuditedPicture):
    cosine: float
    """With the mean of its label's other pictures."""
    resembles: str | None
    """The label that it matches instead, if any."""
    resembles_cosine: float | None


class NearDuplicate(BaseModel):
    keys: list[str]
    correlation: float
    pictures: list[AuditedPicture]


class SplitLeak(BaseModel):
    identity_ids: list[str]
    splits: list[str]
    evidence: str


class AuditReport(BaseModel):
    snapshot: int
    pictures: int = 0
    people: int = 0
    same_person: list[SamePerson] = []
    wrong_label: list[WrongLabel] = []
    near_duplicates: list[NearDuplicate] = []
    split_leaks: list[SplitLeak] = []


def audit(snapshot: Snapshot, settings: ModelSettings, workers: Workers, progress: Progress) -> AuditReport:
    if not (embedder := ChosenEmbedder.of(snapshot, settings)):
        raise FacemillError("An audit needs an embedder. Give --embedder sface, online or with FACEMILL_MODELS.")
    if not (faces := faces_of(snapshot)).num_rows:
        return AuditReport(snapshot=snapshot.number)
    vectors = np.concatenate(list(embedder.embed(snapshot, faces, workers, progress)))
    progress.start("Comparing", None)
    return _Auditor(snapshot, faces, vectors, Thresholds(embedder.same_person_cosine)).report()


class _Auditor:
    def __init__(self, snapshot: Snapshot, faces: pa.Table, vectors: Vectors, thresholds: Thresholds) -> None:
        self._snapshot, self._faces, self._vectors, self._thresholds = snapshot, faces, vectors, thresholds
        self._label, labels = coded(faces["identity_id"])
        self._labels, self._members = labels.to_pylist(), Members(self._label)
        self._turn_deg = np.abs(faces["yaw_deg"].to_numpy())
        ledger = snapshot.ledger(["source_id", "origin", "person", "details"]).to_pylist()
        self._sources = {row["source_id"]: row for row in ledger}
        self._own_cosine = self._with_the_rest()
        self._is_stray = self._own_cosine < thresholds.same_person_cosine + thresholds.scaled(_STRAY_BELOW)
        # A stray would blur its label's mean. Where every picture is one, nothing says which the label is of.
        typical = ~self._is_stray | (np.bincount(self._label, ~self._is_stray) == 0)[self._label]
        self._means = unit(self._sums(typical))
        self._mean_turn_deg = np.bincount(self._label, self._turn_deg) / np.bincount(self._label)

    def report(self) -> AuditReport:
        same, duplicates = self._same_person(), self._near_duplicates()
        return AuditReport(
            snapshot=self._snapshot.number,
            pictures=len(self._vectors),
            people=len(self._labels),
            same_person=same,
            wrong_label=self._wrong_label(),
            near_duplicates=duplicates,
            split_leaks=self._split_leaks(same, duplicates),
        )

    def _sums(self, mask: np.ndarray | slice = slice(None)) -> Vectors:
        sums = np.zeros((len(self._labels), self._vectors.shape[1]), np.float32)
        np.add.at(sums, self._label[mask], self._vectors[mask])
        return sums

    def _with_the_rest(self) -> np.ndarray:
        """Each picture's cosine with the mean of the others of its label, or 1 if it is alone there."""
        cosines = np.einsum("ij,ij->i", self._vectors, unit(self._sums()[self._label] - self._vectors))
        return np.where(np.bincount(self._label)[self._label] > 1, cosines, 1)

    def _same_person(self) -> list[SamePerson]:
        numbers, thresholds = np.arange(len(self._labels)), self._thresholds
        least = thresholds.join(len(numbers)) - thresholds.likely_gap / 2
        first, second, cosines = similar_pairs(self._means, numbers, numbers, least)
        sources = (
            self._faces["source_id"].take([self._members.of(number)[0] for number in numbers.tolist()]).to_pylist()
        )
        strangers = background(
            self._means, numbers, folders_of(pa.chunked_array([[self._sources[id_]["details"] for id_ in sources]]))
        )
        margins = thresholds.calibrated(cosines, np.maximum(strangers[first], strangers[second])) - least
        margins -= thresholds.profile_margin(np.minimum(*self._mean_turn_deg[[first, second]]))
        dismissed, found = set(map(frozenset, self._snapshot.manifest.corrections.distinct)), []
        for a, b, cosine in _once(first[margins >= 0], second[margins >= 0], cosines[margins >= 0]):
            if frozenset(labels := [self._labels[a], self._labels[b]]) not in dismissed:
                rows = [self._most_like(self._members.of(own), other) for own, other in ((a, b), (b, a))]
                pictures = list(map(self._picture, rows))
                names = [self._sources[self._faces["source_id"][row].as_py()]["person"] for row in rows]
                splits = [picture.split for picture in pictures]
                found.append(
                    SamePerson(identity_ids=labels, names=names, splits=splits, cosine=cosine, pictures=pictures)
                )
        return found

    def _most_like(self, rows: Indices, label: int) -> int:
        return int(rows[(self._vectors[rows] @ self._means[label]).argmax()])

    def _wrong_label(self) -> list[WrongLabel]:
        """A profile is unlike its own person's frontal pictures too, so it counts only if it matches someone else."""
        found, needed = [], self._thresholds.join(len(self._labels)) - self._thresholds.likely_gap / 2
        margins = self._thresholds.profile_margin(self._turn_deg)
        for row in np.flatnonzero(self._is_stray).tolist():
            cosines, own = self._means @ self._vectors[row], float(self._own_cosine[row])
            cosines[self._label[row]] = -1
            other, cosine = int(cosines.argmax()), float(cosines.max())
            matches = cosine >= needed + margins[row] / 2
            if (
                matches
                or own < self._thresholds.same_person_cosine + self._thresholds.scaled(_STRAY_BELOW) - margins[row]
            ):
                instead = {"resembles": self._labels[other], "resembles_cosine": round(cosine, 3)}
                evidence = instead if matches else dict.fromkeys(instead)
                rank = own + margins[row] - cosine
                found.append((rank, WrongLabel(**dict(self._picture(row)), cosine=round(own, 3), **evidence)))
        return [finding for _, finding in sorted(found, key=lambda ranked: ranked[0])]

    def _near_duplicates(self) -> list[NearDuplicate]:
        """Between sources. Neighbouring frames of one video are alike as a matter of course."""
        rows, least = (
            np.arange(len(self._vectors)),
            self._thresholds.same_person_cosine + self._thresholds.scaled(_DUPLICATE_ABOVE),
        )
        pairs = _once(*similar_pairs(self._vectors, rows, coded(self._faces["source_id"])[0], least))
        wanted = self._faces.take(pa.array(needed := sorted({row for pair in pairs for row in pair[:2]}), pa.int64()))
        small = {}
        for row, sample, data in zip(
            needed, wanted.to_pylist(), read_images(self._snapshot.dataset.store, wanted), strict=True
        ):
            grey = cv2.cvtColor(realigned(stored_picture(data, sample), sample), cv2.COLOR_BGR2GRAY)
            small[row] = cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA)
        found = []
        for a, b, _ in pairs:
            if (correlation := _registered_correlation(small[a], small[b])) >= _DUPLICATE_CORRELATION:
                pictures = [self._picture(a), self._picture(b)]
                found.append(
                    NearDuplicate(keys=[p.key for p in pictures], correlation=round(correlation, 3), pictures=pictures)
                )
        return sorted(found, key=lambda finding: -finding.correlation)

    def _split_leaks(self, same: list[SamePerson], duplicates: list[NearDuplicate]) -> list[SplitLeak]:
        splits = defaultdict(set)
        seen = self._faces.group_by(["identity_id", "split", "source_id"]).aggregate([]).to_pydict()
        for label, split, source_id in zip(*seen.values(), strict=True):
            if not is_closed_set(self._sources[source_id]["details"]):
                splits[label].add(split)
        found = {
            frozenset([label]): SplitLeak(identity_ids=[label], splits=sorted(own), evidence="one label")
            for label, own in sorted(splits.items())
            if len(own) > 1
        }
        for pictures, evidence in chain(
            ((finding.pictures, f"near-duplicate pictures ({finding.correlation})") for finding in duplicates),
            ((finding.pictures, f"alike faces (cosine {finding.cosine})") for finding in same),
        ):
            labels, own = [p.identity_id for p in pictures], [p.split for p in pictures]
            if own[0] != own[1] and all(splits.get(label) for label in labels):
                found.setdefault(frozenset(labels), SplitLeak(identity_ids=labels, splits=own, evidence=evidence))
        return list(found.values())

    def _picture(self, row: int) -> AuditedPicture:
        facts = {name: self._faces[name][row].as_py() for name in ("key", "identity_id", "split")}
        return AuditedPicture(**facts, origin=self._sources[self._faces["source_id"][row].as_py()]["origin"])


def _once(first: Indices, second: Indices, cosines: np.ndarray) -> list[tuple[int, int, float]]:
    """Each pair in one order only, the most alike first."""
    pairs = {
        (min(a, b), max(a, b)): round(c, 3)
        for a, b, c in zip(first.tolist(), second.tolist(), cosines.tolist(), strict=True)
    }
    return sorted(((*pair, cosine) for pair, cosine in pairs.items()), key=lambda found: (-found[2], found))


def _registered_correlation(first: MatLike, second: MatLike, margin_px: int = 4) -> float:
    """Two copies of a picture get slightly different landmarks, so their crops are registered by an affine map."""
    middle = first[margin_px:-margin_px, margin_px:-margin_px].copy()
    start = np.array([[1, 0, margin_px], [0, 1, margin_px]], np.float32)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)
    try:
        return cv2.findTransformECC(middle, second, start, cv2.MOTION_AFFINE, criteria, np.ones_like(second), 1)[0]
    except cv2.error:  # it does not converge on unlike pictures
        return 0.0
