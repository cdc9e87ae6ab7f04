"""One label per person in a video. A wrong join is worse than a missed one, so doubt leaves tracklets apart."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from pipelines.faces.face import Floats

LINK_MARGIN = 0.22
"""How much stricter than the embedder's own threshold a link is. For SFace it makes a cosine of 0.5."""
_RIVAL_GAP = 0.1


def link(vectors: Floats, spans: Sequence[tuple[float, float]], cosine: float) -> list[int]:
    """For each tracklet, the first tracklet of its person. `vectors` are means of unit vectors, one a tracklet.

    Groups join while their mean cosine is high enough. They never join if they were on screen together, nor if one
    is about as like a third group that is known to be someone else.
    """
    start, end = np.array(spans).reshape(-1, 2).T
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    alike = (units @ units.T).astype(np.float32)
    together = (start[:, None] <= end) & (start <= end[:, None])
    barred = together.copy()
    sizes, labels = np.ones(len(spans)), np.arange(len(spans))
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
            alike[a] = alike[:, a] = (alike[a] * sizes[a] + alike[b] * sizes[b]) / (sizes[a] + sizes[b])
            for relation in (together, barred):
                relation[a] = relation[:, a] = relation[a] | relation[b]
            barred[b] = barred[:, b] = True
            together[b] = together[:, b] = False
            sizes[a] += sizes[b]
            labels[labels == b] = a
            best[a], best[b] = 1, -1
    return [int(label) for label in labels]


def _has_rival(alike: Floats, together: npt.NDArray[np.bool_], a: int, b: int) -> bool:
    """Whether `a` is nearly as like someone who shared the screen with `b` as it is like `b`."""
    rivals = together[b] & ~together[a]
    rivals[b] = False
    return bool((alike[a, rivals] > alike[a, b] - _RIVAL_GAP).any())
