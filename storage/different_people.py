"""Which samples are known to show two people. Two labels alone do not say so: linking leaves doubtful ones apart."""

import json
from collections import defaultdict
from functools import cache

import cv2
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.grouping import Indices, codes
from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.shards import read_images
from facemill.storage.tracklet import VECTOR_TYPE

Flags = npt.NDArray[np.bool_]

_APART_SHARE = 0.5
"""Vectors are clearly apart below this share of their embedder's threshold: a cosine of 0.18 for SFace."""
_PROFILE_DEG = 45
_TOGETHER_S = 1.0
"""In a dissolve, two views of one person overlap for a shorter time than this."""
_COPY_CORRELATION = 0.5
"""Low enough for a mirror image whose head has moved between the samples. It also rules out many true strangers."""
_FRAMES_COMPARED = 3
_TRACKLET_COLUMNS = ["tracklet_id", "source_id", "identity_id", "start_s", "end_s", "placed", "vector", "embedder"]
_TRACKLET_COLUMNS += ["same_person_cosine", "turn_deg"]


class DifferentPeople:
    """Tells of pairs of `rows` under two labels whether they are two people. Any one of these shows that they are:

    - a person gave both labels, within one collection or folder;
    - their vectors are clearly apart;
    - they were on screen together, and one is not a mirror image or a copy of the other.

    `ledger` holds the rows' sources, in the order of their ids.
    """

    def __init__(self, snapshot: Snapshot, rows: pa.Table, ledger: pa.Table) -> None:
        self._store, self._rows = snapshot.dataset.store, rows
        self._collection = _collections(ledger)[codes(rows, "source_id")]
        tracklets = snapshot.tracklets(_TRACKLET_COLUMNS, ledger["source_id"].to_pylist())
        self._tracklet = np.asarray(pc.index_in(rows["tracklet_id"], tracklets["tracklet_id"].combine_chunks()))
        self._person, self._placed = codes(tracklets, "identity_id"), np.asarray(tracklets["placed"], bool)
        self._embedder, self._threshold = codes(tracklets, "embedder"), np.asarray(tracklets["same_person_cosine"])
        self._vectors = _vectors(tracklets["vector"].to_pylist())
        self._has_vector = np.linalg.norm(self._vectors, axis=1) > 0
        _, group = np.unique(self._person * len(tracklets) + self._embedder, return_inverse=True)
        sums = np.zeros_like(self._vectors)
        np.add.at(sums, group, self._vectors)
        self._person_vectors = _unit(sums)[group]
        frontal = self._has_vector & self._placed & (np.asarray(tracklets["turn_deg"]) < _PROFILE_DEG)
        self._seen_from_front = np.isin(group, group[frontal])
        self._together = _on_screen_together(tracklets, self._person)
        self._seen_to_differ = cache(self._any_differ)

    def __call__(self, a: Indices, b: Indices) -> Flags:
        known: Flags = np.logical_and(self._collection[a] == self._collection[b], self._collection[a] >= 0)
        numbers, back = np.unique(
            self._tracklet[a[~known]] * np.int64(len(self._person)) + self._tracklet[b[~known]], return_inverse=True
        )
        known[~known] = self._tracklets_differ(*np.divmod(numbers, len(self._person)))[back]
        return known

    def _tracklets_differ(self, s: Indices, t: Indices) -> Flags:
        """A profile is unlike its own frontal view. So both need a frontal one, and their means be apart as well."""
        cosine = np.maximum(*(np.vecdot(each[s], each[t]) for each in (self._vectors, self._person_vectors)))
        comparable, placed = self._comparable(s, t), self._placed[s] & self._placed[t]
        frontal = self._seen_from_front[s] & self._seen_from_front[t]
        differ = np.array(placed & comparable & frontal & (cosine < _APART_SHARE * self._threshold[s]), bool)
        for at in np.flatnonzero(placed & ~differ & ~(comparable & (cosine >= self._threshold[s]))):
            low, high = sorted((int(self._person[s[at]]), int(self._person[t[at]])))
            differ[at] = (low, high) in self._together and self._seen_to_differ(low, high)
        return differ

    def _comparable(self, s: Indices | int, t: Indices | int) -> Flags:
        return np.asarray(self._has_vector[s] & self._has_vector[t] & (self._embedder[s] == self._embedder[t]))

    def _any_differ(self, person: int, other: int) -> bool:
        """Whether two who shared the screen are no mirror images: by their vectors, or else by their pictures."""
        return any(
            self._vectors[s] @ self._vectors[t] < self._threshold[s]
            if self._comparable(s, t)
            else self._picture_correlation(s, t) < _COPY_CORRELATION
            for s, t in self._together[person, other]
        )

    def _picture_correlation(self, s: int, t: int) -> float:
        """The highest normalised cross-correlation of the frames that are nearest in time, mirrored or not."""
        these, those = (self._rows.filter(self._tracklet == tracklet) for tracklet in (s, t))
        if not (len(these) and len(those)):
            return 1
        gaps = np.abs(np.subtract.outer(these["time_s"].to_numpy(), those["time_s"].to_numpy()))
        nearest = np.unravel_index(np.argsort(gaps, axis=None)[:_FRAMES_COMPARED], gaps.shape)
        first, second = (
            np.stack([_edges(jpeg) for jpeg in read_images(self._store, rows.take(places))])
            for rows, places in zip((these, those), nearest, strict=True)
        )
        return float(max((first * side).sum((1, 2)).max() for side in (second, second[:, :, ::-1])))


def _collections(ledger: pa.Table) -> Indices:
    """A number for each collection or folder within which a person gave the labels, and -1 for a model's labels."""
    numbers: dict[tuple[str, str], int] = {}

    def number(kind: str, text: str) -> int:
        details = json.loads(text or "{}")
        place = (details["collection"], "") if details.get("collection") else ("", details.get("folder", ""))
        return numbers.setdefault(place, len(numbers)) if KINDS[kind].stated_labels else -1

    return np.array(list(map(number, ledger["kind"].to_pylist(), ledger["details"].to_pylist())), np.int64)


def _vectors(stored: list[bytes]) -> npt.NDArray[np.float32]:
    """Unit vectors, padded to the longest. A tracklet that has none gets zeros."""
    width = max(map(len, stored), default=0) or np.dtype(VECTOR_TYPE).itemsize
    padded = np.frombuffer(b"".join(vector.ljust(width, b"\0") for vector in stored), VECTOR_TYPE)
    return _unit(padded.reshape(len(stored), -1).astype(np.float32))


def _unit(vectors: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12), np.float32)


def _on_screen_together(tracklets: pa.Table, person: Indices) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """For each two people, their tracklets that overlap in time."""
    source, start, end = codes(tracklets, "source_id"), tracklets["start_s"].to_pylist(), tracklets["end_s"].to_pylist()
    together, showing = defaultdict(list), list[int]()
    for t in np.lexsort((start, source)).tolist():
        showing = [s for s in showing if source[s] == source[t] and end[s] >= start[t] + _TOGETHER_S]
        for s in showing if end[t] >= start[t] + _TOGETHER_S else ():
            together[int(min(person[s], person[t])), int(max(person[s], person[t]))].append((s, t))
        showing.append(t)
    return together


def _edges(jpeg: bytes) -> npt.NDArray[np.float32]:
    """A small band-passed copy of unit length. The shading that all faces share is taken out."""
    grey = np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE), np.float32)
    small = cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA)
    band = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3)
    return np.asarray(band / max(float(np.linalg.norm(band)), 1e-6), np.float32)
