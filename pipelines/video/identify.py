"""Identify: the one answer to "is this the same person?", and the clustering of tracklets by it.

A face's descriptor holds its embedding, under the view (frontal or profile) that it shows, and its context. The
descriptor of several faces is their sum.
"""

from collections import deque
from collections.abc import Iterable
from typing import cast

import cv2
import numpy as np
import numpy.typing as npt

from facemill.pipelines import thresholds
from facemill.pipelines.faces.embedder import SFACE_THRESHOLD, load_embedder
from facemill.pipelines.faces.face import Face, Floats, Image
from facemill.pipelines.faces.models import Models
from facemill.pipelines.faces.picture import Picture, warp
from facemill.pipelines.faces.quality import estimate_pose
from facemill.pipelines.video.heads import Head, ncc
from facemill.pipelines.video.records import SelectedFrame

Bools = npt.NDArray[np.bool_]
Ints = npt.NDArray[np.int_]

_CLOTHES, _SCENE = 4 * 6 * 6, 4 * 4 * 3
_RECALLED, _TRIED = 64, 5


def context_of(picture: Picture, face: Face) -> Floats:
    """A colour histogram of the clothes under a face, and a thumbnail of all that surrounds it."""
    scale, (x, y) = 8 / face.size_px, face.centre
    around = warp(picture, np.array([[scale, 0, 16 - x * scale], [0, scale, 12 - y * scale]]), (32, 32))
    chest = around[19:29, 10:22]
    lab = cv2.cvtColor(chest, cv2.COLOR_BGR2LAB)
    clothes = cv2.calcHist([lab], [0, 1, 2], chest.max(axis=2), [4, 6, 6], [0, 256, 92, 164, 92, 164]).ravel()
    clothes *= y + 1.3 * face.size_px < picture.height  # a close-up shows only the neck
    scene = cv2.resize(around, (4, 4), interpolation=cv2.INTER_AREA).ravel()
    return cast(Floats, np.r_[_unit(np.sqrt(clothes)), _unit(scene - scene.mean())])


class Describer:
    """Gives faces their descriptors, and spares the embedder a head that it has just seen."""

    def __init__(self, models: Models) -> None:
        self._embedder = load_embedder(models.embedder, models.device) if models.embedder else None
        self.threshold = self._embedder.threshold if self._embedder else 0
        self._seen: deque[tuple[Head, Floats]] = deque(maxlen=_RECALLED)

    def recall(self, head: Head) -> Floats | None:
        nearest = sorted(self._seen, key=lambda seen: -float(seen[0].pattern @ head.pattern))[:_TRIED]
        return next((known for seen, known in nearest if ncc(seen, head) >= thresholds.FAMILIAR_NCC), None)

    def describe(self, head: Head, aligned_bgr: Image, picture: Picture, face: Face) -> Floats:
        if not self._embedder:
            return np.zeros(0)
        if (known := self.recall(head)) is not None:
            return known
        vector, quality = self._embedder.embed_with_quality(aligned_bgr)
        descriptor = descriptor_of(vector, quality, estimate_pose(face.landmarks).yaw_deg, context_of(picture, face))
        if quality >= thresholds.COMPARABLE:  # a poor one would stand for every later frame
            self._seen.appendleft((head, descriptor))
        return descriptor


def described(frames: Iterable[SelectedFrame]) -> Floats:
    return cast(Floats, np.sum([frame.descriptor for frame in frames], axis=0))


def descriptor_of(vector: Floats, quality: float, yaw_deg: float, context: Floats | None = None) -> Floats:
    """A face counts by its quality."""
    turn = float(np.interp(abs(yaw_deg), thresholds.PROFILE_DEG, (0, 1)))
    views = np.zeros((2, 2 + len(vector)))
    views[int(turn > thresholds.PROFILE_VIEW)] = quality * np.r_[1, turn, vector]
    return np.concatenate([np.zeros(_CLOTHES + _SCENE) if context is None else context, views.ravel()], dtype="f4")


def quality_of(descriptor: Floats) -> float:
    """Summed over its faces. 1 with no embedder."""
    return float(_views(descriptor)[:, 0].sum()) if len(descriptor) else 1


def mean_vector(descriptor: Floats) -> Floats:
    return cast(Floats, _views(descriptor)[:, 2:].sum(axis=0) / quality_of(descriptor))


class Gallery:
    """Descriptors, one a row, ready to be compared."""

    def __init__(self, descriptors: Floats | list[Floats]) -> None:
        rows = np.atleast_2d(descriptors)
        views = _views(rows)
        self.clothes, self.scene = _unit(rows[:, :_CLOTHES]), _unit(rows[:, _CLOTHES : _CLOTHES + _SCENE])
        self.weights = views[:, :, 0]
        self.turn, self.vectors = views[:, :, 1] / np.maximum(views[:, :, 0], 1e-3), _unit(views[:, :, 2:])


def margins(these: Gallery, those: Gallery, threshold: float) -> Floats:
    """How far each pair's cosine is above what one person needs. `threshold` is the embedder's own.

    Two strangers are most alike in profile, and one person is least alike from two views, so the need depends on both
    poses. The same clothes and camera angle lower it, and other clothes raise it. Clear frontal views decide.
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
        weaker = np.minimum(these.weights[:, mine, None], those.weights[:, theirs])
        decides = (weaker >= thresholds.COMPARABLE) & (mine == theirs == 0)
        found = np.where(decides | ((weaker > 1e-3) & (margin > found)), margin, found)
    return found


def margin(one: Floats, other: Floats, threshold: float) -> float:
    return float(margins(Gallery(one), Gallery(other), threshold)[0, 0])


def cluster(descriptors: Floats, spans_s: Floats, sizes: Floats, threshold: float) -> tuple[Ints, Bools]:
    """Greedy agglomerative clustering: for each tracklet, the first of its person, and whether that label is placed.

    A wrong join is worse than a missed one. Groups never join if they were on screen together, nor if one is about as
    like someone who was with the other. Of a person and their reflection, the smaller by `sizes` is set aside.
    """
    sums, groups, labels = descriptors.copy(), Gallery(descriptors), np.arange(len(descriptors))
    start, end = spans_s.T
    scores, together = margins(groups, groups, threshold), (start[:, None] <= end) & (start <= end[:, None])
    reflected = (together & (scores >= thresholds.REFLECTION_MARGIN) & _is_less(sizes)).any(axis=1)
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
            sums[a], sums[b], labels[labels == b] = sums[a] + sums[b], 0, a
            for name, values in vars(joined := Gallery(sums[a])).items():
                getattr(groups, name)[a] = values[0]
            scores[a] = scores[:, a] = margins(joined, groups, threshold)[0]
            for relation in (together, barred):
                relation[a] = relation[:, a] = relation[a] | relation[b]
            barred[b], barred[:, b], together[b], together[:, b] = True, True, False, False
            best = np.maximum(best, np.where(barred[a], -1, scores[a]))
            best[a], best[b] = 1, -1
    # A label may be a part of a larger one if it is like it though beside it, or is not clearly unlike it.
    in_profile = groups.weights[:, :1] < groups.weights[:, 1:] / 4  # a profile is never clearly unlike
    near = np.where(together, scores >= 0, (scores >= thresholds.UNPLACED_MARGIN) | in_profile)
    unplaced = reflected | (near & _is_less(np.where(reflected, 0, _views(sums)[:, :, 0].sum(axis=1)))).any(axis=1)
    return labels, ~unplaced[labels]


def _is_less(values: Floats) -> Bools:
    """For each pair, with ties broken."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return ranks[:, None] < ranks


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
