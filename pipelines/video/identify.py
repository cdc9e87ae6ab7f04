"""Identify: the one answer to "is this the same person?", and the clustering of tracklets by it.

A face's descriptor holds its embedding, under the view (frontal or profile) that it shows, and its context. The
descriptor of several faces is their sum.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np
import numpy.typing as npt

from facemill.pipelines.faces.embedder import SFACE_THRESHOLD, Embedder
from facemill.pipelines.faces.face import Face, Floats, Image
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.video import thresholds
from facemill.pipelines.video.heads import Head, ncc

Bools = npt.NDArray[np.bool_]

_CLOTHES, _SCENE = 4 * 6 * 6, 4 * 4 * 3
_RECALLED, _TRIED = 64, 5


def context_of(picture: Picture, face: Face) -> Floats:
    """A colour histogram of the clothes under a face, and a thumbnail of all that surrounds it."""
    scale, (x, y) = 8 / face.size_px, face.centre
    around = warp(picture, np.array([[scale, 0, 16 - x * scale], [0, scale, 12 - y * scale]]), (32, 32))
    chest = around[19:29, 10:22]
    lab = cv2.cvtColor(chest, cv2.COLOR_BGR2LAB)
    clothes = cv2.calcHist([lab], [0, 1, 2], chest.max(axis=2), [4, 6, 6], [0, 256, 92, 164, 92, 164]).ravel()
    scene = cv2.resize(around, (4, 4), interpolation=cv2.INTER_AREA).ravel()
    return cast(Floats, np.r_[_unit(np.sqrt(clothes)), _unit(scene - scene.mean())])


class Describer:
    """Gives faces their descriptors, and spares the embedder a head that it has just seen."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._seen: deque[tuple[Head, Floats]] = deque(maxlen=_RECALLED)

    def recall(self, head: Head) -> Floats | None:
        nearest = sorted(self._seen, key=lambda seen: -float(seen[0].pattern @ head.pattern))[:_TRIED]
        return next((known for seen, known in nearest if ncc(seen, head) >= thresholds.FAMILIAR_NCC), None)

    def describe(self, head: Head, aligned_bgr: Image, yaw_deg: float, context: Floats) -> Floats:
        descriptor = descriptor_of(*self._embedder.embed_with_quality(aligned_bgr), yaw_deg, context)
        self._seen.appendleft((head, descriptor))
        return descriptor


def descriptor_of(vector: Floats, quality: float, yaw_deg: float, context: Floats | None = None) -> Floats:
    """A face counts by its quality."""
    turn = float(np.interp(abs(yaw_deg), thresholds.PROFILE_DEG, (0, 1)))
    views = np.zeros((2, 2 + len(vector)))
    views[int(turn > thresholds.PROFILE_VIEW)] = quality * np.r_[1, turn, vector]
    return np.concatenate([np.zeros(_CLOTHES + _SCENE) if context is None else context, views.ravel()], dtype="f4")


def quality_of(descriptor: Floats) -> float:
    """Of one face."""
    return float(_views(descriptor)[:, 0].sum())


def mean_vector(descriptor: Floats) -> Floats:
    return cast(Floats, _views(descriptor)[:, 2:].sum(axis=0) / quality_of(descriptor))


class Gallery:
    """Descriptors, one a row, ready to be compared."""

    def __init__(self, descriptors: Floats) -> None:
        rows = np.atleast_2d(descriptors)
        views = _views(rows)
        self.clothes, self.scene = _unit(rows[:, :_CLOTHES]), _unit(rows[:, _CLOTHES : _CLOTHES + _SCENE])
        self.has: Bools = views[:, :, 0] > 1e-3
        self.turn, self.vectors = views[:, :, 1] / np.maximum(views[:, :, 0], 1e-3), _unit(views[:, :, 2:])

    def put(self, index: int, other: "Gallery") -> None:
        for name, values in vars(self).items():
            values[index] = getattr(other, name)[0]


def margins(these: Gallery, those: Gallery, threshold: float) -> Floats:
    """How far each pair's cosine is above what one person needs. `threshold` is the embedder's own.

    Two strangers are most alike in profile, and one person is least alike from two views, so the need depends on both
    poses. The same clothes and camera angle lower it, and other clothes raise it. Frontal views come first.
    """
    known = np.outer(these.clothes.any(axis=1), those.clothes.any(axis=1))
    clothes = np.interp(these.clothes @ those.clothes.T, thresholds.CLOTHES_COSINE, (-1, 1)) * known
    camera = np.interp(these.scene @ those.scene.T, thresholds.CAMERA_COSINE, (0, 1))
    context = (1 - thresholds.CAMERA_WEIGHT) * clothes + thresholds.CAMERA_WEIGHT * camera
    found = np.full(context.shape, -2.0)
    for mine, theirs in ((1, 1), (0, 1), (1, 0), (0, 0)):
        a, b = these.turn[:, mine, None], those.turn[:, theirs]
        shares = (1 - a) * (1 - b), a + b - 2 * a * b, a * b
        cases = thresholds.FRONTAL_PAIR, thresholds.MIXED_PAIR, thresholds.PROFILE_PAIR
        needed = sum(share * (cosine - swing * context) for share, (cosine, swing) in zip(shares, cases, strict=True))
        cosine = these.vectors[:, mine] @ those.vectors[:, theirs].T
        margin = 1 - (1 - cosine) * (1 - SFACE_THRESHOLD) / (1 - threshold) - needed  # on SFace's scale
        both = these.has[:, mine, None] & those.has[:, theirs]
        found = np.where(both, np.maximum(found, margin) if mine or theirs else margin, found)
    return found


def margin(one: Floats, other: Floats, threshold: float) -> float:
    return float(margins(Gallery(one), Gallery(other), threshold)[0, 0])


@dataclass(frozen=True)
class Clustering:
    """Greedy agglomerative clustering. A wrong join is worse than a missed one, so doubt leaves tracklets apart."""

    descriptors: Floats
    spans: list[tuple[float, float]]
    sizes: list[float]
    """Of the faces: the smaller of a person and their reflection is the one that is set aside."""
    threshold: float

    @cached_property
    def labels(self) -> list[int]:
        """For each tracklet, the first tracklet of its person.

        Groups never join if they were on screen together, nor if one is about as like someone who was with the other.
        """
        sums, groups, labels = self.descriptors.copy(), Gallery(self.descriptors), np.arange(len(self.spans))
        scores, together = margins(groups, groups, self.threshold), self._together.copy()
        ranks = np.argsort(np.argsort(self.sizes, kind="stable"))
        reflected = (together & (scores >= thresholds.REFLECTION_MARGIN) & (ranks[:, None] < ranks)).any(axis=1)
        barred = together | np.logical_or.outer(reflected, reflected)
        together[:, reflected] = False
        best = np.where(barred, -1, scores).max(axis=1)
        while best[a := int(best.argmax())] >= 0:
            row = np.where(barred[a], -1, scores[a])
            if row[b := int(row.argmax())] < best[a]:  # its best match has since joined another group
                best[a] = row[b]
            elif _has_rival(scores, together, a, b) or _has_rival(scores, together, b, a):
                barred[a, b] = barred[b, a] = True
            else:
                a, b = sorted((a, b))
                sums[a] += sums[b]
                groups.put(a, joined := Gallery(sums[a]))
                scores[a] = scores[:, a] = margins(joined, groups, self.threshold)[0]
                for relation in (together, barred):
                    relation[a] = relation[:, a] = relation[a] | relation[b]
                barred[b] = barred[:, b] = True
                together[b] = together[:, b] = False
                labels[labels == b] = a
                best = np.maximum(best, np.where(barred[a], -1, scores[a]))
                best[a], best[b] = 1, -1
        return [int(label) for label in labels]

    @cached_property
    def unplaced(self) -> set[int]:
        """The labels that may be a part of a larger one: like it though beside it, or not clearly unlike it."""
        labels, members = np.unique(self.labels, return_inverse=True)
        member = np.eye(len(labels), dtype=np.float32)[members].T
        sums = member @ self.descriptors
        people, weights = Gallery(sums), _views(sums)[:, :, 0].sum(axis=1)
        scores, together = margins(people, people, self.threshold), member @ self._together @ member.T > 0
        in_profile = ~people.has[:, :1]
        open_ = np.where(together, scores >= 0, scores >= thresholds.UNPLACED_MARGIN * (1 + in_profile))
        ranks = np.argsort(np.argsort(weights, kind="stable"))
        return set(labels[(open_ & (ranks[:, None] < ranks)).any(axis=1)].tolist())

    @cached_property
    def _together(self) -> Bools:
        start, end = np.array(self.spans).T
        return cast(Bools, (start[:, None] <= end) & (start <= end[:, None]))


def _has_rival(scores: Floats, together: Bools, a: int, b: int) -> bool:
    """Whether `a` is nearly as like someone who shared the screen with `b` as it is like `b`."""
    rivals = together[b] & ~together[a]
    rivals[b] = False
    return bool((scores[a, rivals] > scores[a, b] - thresholds.RIVAL_MARGIN).any())


def _views(descriptors: Floats) -> Floats:
    """For each view: its weight, its weighted turn, and its weighted embedding."""
    return descriptors[..., _CLOTHES + _SCENE :].reshape(*descriptors.shape[:-1], 2, -1)


def _unit(vectors: Floats) -> Floats:
    return cast(Floats, vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))
