"""Joining labels across sources. A wrong join is worse than a missed one, so what is only likely is suggested."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.kinds import KINDS
from facemill.storage.people.clusters import Clusters
from facemill.storage.people.neighbours import Indices, similar_pairs, unit
from facemill.storage.people.thresholds import Thresholds
from facemill.storage.people.views import Members, Views, background, coded, folders_of, vector_batches
from facemill.storage.schema import SUGGESTIONS, is_in

_SUGGESTED_A_LABEL = 3


@dataclass
class Links:
    merges: dict[str, str] = field(default_factory=dict)
    """Each label that gives way, with the older one that takes its place."""
    suggestions: pa.Table = field(default_factory=SUGGESTIONS.empty_table)


def find_links(
    tracklets: pa.Table,
    ledger: pa.Table,
    focus: Collection[str] | None,
    distinct: Sequence[tuple[str, str]],
    join: bool,
) -> Links:
    """Compare the labels of the sources in `focus`, or of all, with every other. Without `join`, only suggest."""
    tracklets, faces = _comparable(tracklets, ledger, focus)
    if not tracklets.num_rows:
        return Links()
    thresholds = Thresholds(tracklets["same_person_cosine"][0].as_py())
    sources = ledger.take(pc.index_in(tracklets["source_id"], ledger["source_id"].combine_chunks()))
    stated = is_in(sources, "kind", [name for name, kind in KINDS.items() if kind.stated_labels])
    views = Views(tracklets, stated)
    queries = np.ones(len(views), bool) if focus is None else views.having(is_in(tracklets, "source_id", focus))
    names = pc.if_else(pc.or_(stated, pc.equal(sources["group"], "")), sources["source_id"], sources["group"])
    strangers = background(views.vectors, views.label, folders_of(sources["details"].take(views.first_tracklet)))
    first, second, cosines, margins = _matches(
        views, queries, coded(names)[0][views.first_tracklet], strangers, faces, thresholds
    )

    unlinked = [text for text in pc.unique(sources["settings"]).to_pylist() if not _links_people(text)]
    fixed = views.having(pc.or_(stated, is_in(sources, "settings", unlinked))) | (not join)
    clusters = Clusters(views, tracklets, sources["pinned"].to_numpy(), distinct)
    clusters.join(first, second, cosines, margins, fixed, thresholds)

    fragments = _nearest_to_fragments(views, queries & ~views.having(tracklets["placed"]), tracklets)
    best: dict[tuple[int, int], tuple[float, bool]] = {}
    counts: dict[int, int] = defaultdict(int)
    matches = zip(first.tolist(), second.tolist(), cosines.tolist(), (margins >= 0).tolist(), strict=True)
    for a, b, cosine, sure in [*matches, *fragments]:
        pair = clusters.of_view(a), clusters.of_view(b)
        key = min(pair), max(pair)
        if (
            pair[0] != pair[1]
            and key not in best
            and counts[pair[0]] < _SUGGESTED_A_LABEL
            and not clusters.differ(*pair)
        ):
            best[key] = round(cosine, 3), sure
            counts[pair[0]] += 1
    labels = views.labels.to_pylist()
    rows = [(labels[a], labels[b], *evidence) for (a, b), evidence in best.items()]
    suggestions = pa.table(list(map(list, zip(*rows, strict=True))), SUGGESTIONS) if rows else SUGGESTIONS.empty_table()
    return Links({labels[old]: labels[new] for old, new in clusters.merges().items()}, suggestions)


def _comparable(tracklets: pa.Table, ledger: pa.Table, focus: Collection[str] | None) -> tuple[pa.Table, int]:
    """The tracklets of every label that may match one in focus, and among how many faces the search was."""
    own = tracklets if focus is None else tracklets.filter(is_in(tracklets, "source_id", focus))
    if not len(embedders := pc.unique(own["embedder"].filter(pc.not_equal(own["embedder"], "")))):
        return own.slice(0, 0), 0
    comparable = pc.equal(tracklets["embedder"], embedders[-1])  # two models' vectors say nothing of each other
    if pc.unique(tracklets["embedder"]) != embedders[-1:]:
        tracklets = tracklets.filter(comparable)
        own = own.filter(pc.equal(own["embedder"], embedders[-1]))
    faces = len(pc.unique(tracklets["local_id"]))
    if focus is None:
        return tracklets, faces
    thresholds = Thresholds(own["same_person_cosine"][0].as_py())
    # A tracklet is less like a person than their mean is, so this first pass asks for less.
    least = thresholds.join(faces) - 2 * thresholds.likely_gap
    queries = Views(own, pa.chunked_array([np.zeros(own.num_rows, bool)])).vectors
    near = np.zeros(tracklets.num_rows, bool)
    for rows, vectors in vector_batches(tracklets):
        for start in range(0, len(queries), 256):
            near[rows] |= (queries[start : start + 256] @ unit(vectors).T).max(axis=0) >= least
    names = set(ledger["group"].filter(is_in(ledger, "source_id", focus)).to_pylist()) - {""}
    related = {*focus, *ledger["source_id"].filter(is_in(ledger, "group", names)).to_pylist()}
    labels = pc.unique(tracklets["identity_id"].filter(pc.or_(is_in(tracklets, "source_id", related), pa.array(near))))
    return tracklets.filter(pc.is_in(tracklets["identity_id"], labels)), faces


def _matches(
    views: Views,
    queries: npt.NDArray[np.bool_],
    names: Indices,
    strangers: npt.NDArray[np.floating],
    faces: int,
    thresholds: Thresholds,
) -> tuple[Indices, Indices, npt.NDArray[np.float32], npt.NDArray[np.floating]]:
    """Likely pairs of views, surest first, with their cosines and by how much those exceed what a join needs."""
    by_name, found = Members(names), list[tuple[Any, ...]]()
    searches: list[tuple[Indices, float]] = [(np.arange(len(views)), thresholds.join(faces))]
    for name in np.unique(names[queries]).tolist():
        if len(members := by_name.of(name)) > 1:
            searches.append((members, min(searches[0][1], thresholds.join(len(members), under_one_name=True))))
    for members, needed in searches:
        vectors = views.vectors if len(members) == len(views) else views.vectors[members]
        least = needed - thresholds.likely_gap
        a, b, cosines = similar_pairs(vectors, np.flatnonzero(queries[members]), views.label[members], least)
        if len(a) or not found:
            found.append((members[a], members[b], cosines, cosines - needed))
    first, second, cosines, margins = map(np.concatenate, zip(*found, strict=True))
    margins = margins - cosines + thresholds.calibrated(cosines, np.maximum(strangers[first], strangers[second]))
    margins = margins - thresholds.profile_margin(np.minimum(views.turn_deg[first], views.turn_deg[second]))
    order = np.argsort(-margins, kind="stable")
    order = order[margins[order] >= -thresholds.likely_gap]
    return first[order], second[order], cosines[order], margins[order]


def _nearest_to_fragments(
    views: Views, fragments: npt.NDArray[np.bool_], tracklets: pa.Table
) -> list[tuple[int, int, float, bool]]:
    """A fragment is probably someone else in its video, however little it looks like them."""
    placed, sources = views.having(tracklets["placed"]), views.tracklet_sources[views.first_tracklet]
    by_source, found = Members(sources), []
    for view in np.flatnonzero(fragments).tolist():
        others = by_source.of(sources[view])
        if len(others := others[placed[others]]):
            cosines = views.vectors[others] @ views.vectors[view]
            found.append((view, int(others[cosines.argmax()]), float(cosines.max()), False))
    return found


def _links_people(settings: str) -> bool:
    """A video that was built with a label for each tracklet keeps them."""
    return bool(json.loads(settings or "{}").get("video", {}).get("labels", "people") == "people")
