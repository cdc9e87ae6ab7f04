"""One label per person in a video. A wrong join is worse than a missed one, so doubt leaves tracklets apart."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from facemill.pipelines.faces.face import Floats

# Shares of the way from the embedder's own threshold to 1. For SFace they make cosines of 0.39 and 0.5.
_STAY_MARGIN, _LINK_MARGIN = 0.04, 0.22
_RIVAL_GAP = 0.1


def could_be_one(these: Sequence[Floats], those: Sequence[Floats], threshold: float) -> bool:
    """Whether a face that was followed without a break is still the same person.

    By the mean, not the nearest: a blend resembles both its people, and would chain them.
    """
    return bool(np.mean(these, axis=0) @ np.mean(those, axis=0) >= threshold + _STAY_MARGIN * (1 - threshold))


def link(vectors: Floats, spans: Sequence[tuple[float, float]], threshold: float) -> list[int]:
    """For each tracklet, the first tracklet of its person. `vectors` are means of unit vectors, one a tracklet.

    Groups join while the cosine of their mean vectors is high enough. They never join if they were on screen
    together, nor if one is about as like a third group that is known to be someone else.
    """
    cosine = threshold + _LINK_MARGIN * (1 - threshold)
    start, end = np.array(spans).reshape(-1, 2).T
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    alike = (units @ units.T).astype(np.float32)
    together = (start[:, None] <= end) & (start <= end[:, None])
    barred = together.copy()
    sums, labels = units.copy(), np.arange(len(spans))
    best = np.where(barred, -1, alike).max(axis=1, initial=-1)
    while len(best) and best[a := int(best.argmax())] >= cosine:
        row = np.where(barred[a], -1, alike[a])
        b = int(row.argmax())
        if row[b] < best[a]:  # its best match has since joined another group
            best[a] = row[b]
        elif _has_rival(alike, together, a, b) or _has_rival(alike, together, b, a):
            barred[a, b] = barred[b, a] = True
        else:
            a, b = sorted((a, b))
            sums[a] += sums[b]
            units[a] = sums[a] / np.linalg.norm(sums[a])
            alike[a] = alike[:, a] = units @ units[a]
            for relation in (together, barred):
                relation[a] = relation[:, a] = relation[a] | relation[b]
            barred[b] = barred[:, b] = True
            together[b] = together[:, b] = False
            labels[labels == b] = a
            best = np.maximum(best, np.where(barred[a], -1, alike[a]))
            best[a], best[b] = 1, -1
    return [int(label) for label in labels]


def _has_rival(alike: Floats, together: npt.NDArray[np.bool_], a: int, b: int) -> bool:
    """Whether `a` is nearly as like someone who shared the screen with `b` as it is like `b`."""
    rivals = together[b] & ~together[a]
    rivals[b] = False
    return bool((alike[a, rivals] > alike[a, b] - _RIVAL_GAP).any())
