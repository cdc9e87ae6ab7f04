"""Agglomerative clustering of labels, under the constraints that say who cannot be one person."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.people.neighbours import Indices
from facemill.storage.people.thresholds import PROFILE_DEG, Thresholds
from facemill.storage.people.views import Members, Views

TOGETHER_S = 0.5
"""Two faces share the screen for a moment in a dissolve, too."""


class Clusters:
    """Labels are numbered oldest first, and a cluster goes by its oldest."""

    def __init__(
        self, views: Views, tracklets: pa.Table, corrected: npt.NDArray[np.bool_], distinct: Sequence[tuple[str, str]]
    ) -> None:
        self._views, self._corrected = views, corrected
        self._start_s, self._end_s = tracklets["start_s"].to_numpy(), tracklets["end_s"].to_numpy()
        self._own_tracklets, self._own_views = Members(views.tracklet_labels), Members(views.label)
        self._parent: dict[int, int] = {}
        self._joined: dict[int, list[int]] = {}
        self._distinct: dict[int, set[int]] = defaultdict(set)
        numbers = pc.index_in(pa.array([label for pair in distinct for label in pair], pa.string()), views.labels)
        for a, b in zip(numbers[::2].to_pylist(), numbers[1::2].to_pylist(), strict=True):
            if a is not None and b is not None:
                self._distinct[a].add(b)
                self._distinct[b].add(a)

    def of_view(self, view: int) -> int:
        label = int(self._views.label[view])
        return self._parent.get(label, label)

    def merges(self) -> dict[int, int]:
        return self._parent

    def join(
        self,
        first: Indices,
        second: Indices,
        cosines: npt.NDArray[np.floating],
        margins: npt.NDArray[np.floating],
        fixed: npt.NDArray[np.bool_],
        thresholds: Thresholds,
    ) -> None:
        """Take pairs of views, surest first. A label with a `fixed` view is never joined."""
        fixed_labels = np.bincount(self._views.label, fixed) > 0
        ends, others = np.concatenate([first, second]), np.concatenate([second, first])
        pairs_of, both_margins = Members(np.append(ends, len(self._views))), np.tile(margins, 2)

        def has_rival(view: int, chosen: int, margin: float) -> bool:
            """Whether the view is about as like someone who is known not to be the one that it would join."""
            close = others[(own := pairs_of.of(view))[both_margins[own] >= margin - thresholds.rival_gap]]
            rivals = {self.of_view(other) for other in close.tolist()} - {chosen, self.of_view(view)}
            return any(self.differ(chosen, rival) for rival in rivals)

        sources = self._views.tracklet_sources[self._views.first_tracklet]
        wanted = sources[first] != sources[second]  # a video's own job had more evidence, and left them apart
        wanted &= (margins >= 0) & ~fixed_labels[self._views.label[first]] & ~fixed_labels[self._views.label[second]]
        for u, v, cosine, margin in zip(*(x[wanted].tolist() for x in (first, second, cosines, margins)), strict=True):
            a, b = self.of_view(u), self.of_view(v)
            if a == b or self.differ(a, b) or has_rival(u, b, margin) or has_rival(v, a, margin):
                continue
            # One strong pair must not carry along others that look nothing alike.
            if self._average_linkage(a, b) >= min(cosine - margin, thresholds.join(1)) - thresholds.likely_gap:
                self._merge(min(a, b), max(a, b))

    def differ(self, a: int, b: int) -> bool:
        """Whether a steward has told two clusters apart, or they were on screen together."""
        if any(self._parent.get(other, other) == b for other in self._distinct.get(a, ())):
            return True
        these, those = self._members(self._own_tracklets, a), self._members(self._own_tracklets, b)
        sources = self._views.tracklet_sources
        if not (shared := set(sources[these].tolist()).intersection(sources[those].tolist())):
            return False
        these, those = (rows[np.isin(sources[rows], list(shared))] for rows in (these, those))
        if self._corrected[these].any():  # a steward has seen both labels in one video, and left them apart
            return True
        these = these[:, None]
        overlap_s = np.minimum(self._end_s[these], self._end_s[those]) - np.maximum(
            self._start_s[these], self._start_s[those]
        )
        return bool(((overlap_s >= TOGETHER_S) & (sources[these] == sources[those])).any())

    def _average_linkage(self, a: int, b: int) -> float:
        """The mean cosine between two clusters' views. Where both have frontal ones, between those."""
        these, those = self._members(self._own_views, a), self._members(self._own_views, b)
        frontal = [views[self._views.turn_deg[views] < PROFILE_DEG] for views in (these, those)]
        these, those = frontal if len(frontal[0]) and len(frontal[1]) else (these, those)
        vectors = self._views.vectors
        return float(vectors[these].mean(axis=0) @ vectors[those].mean(axis=0))

    def _members(self, members: Members, cluster: int) -> Indices:
        if cluster not in self._joined:
            return members.of(cluster)
        return np.concatenate([members.of(label) for label in self._joined[cluster]])

    def _merge(self, older: int, newer: int) -> None:
        labels = self._joined.pop(newer, [newer])
        self._joined.setdefault(older, [older]).extend(labels)
        self._parent |= dict.fromkeys(labels, older)
        if newer in self._distinct:
            self._distinct[older] |= self._distinct.pop(newer)
