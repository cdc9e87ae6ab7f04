"""Joining labels across sources. A wrong join is worse than a missed one, so what is only likely is suggested."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.people.clusters import Clusters
from facemill.storage.people.neighbours import Indices, similar_pairs
from facemill.storage.people.thresholds import Thresholds
from facemill.storage.people.views import Members, Views, background, coded, folders_of, vector_batches
from facemill.storage.records import File
from facemill.storage.schema import SUGGESTIONS, is_in, read_table

COLUMNS = ["source_id", "local_id", "identity_id", "samples", "turn_deg", "placed", "start_s", "end_s"]
COLUMNS += ["vector", "embedder", "same_person_cosine"]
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
    faces: int = 0,
) -> Links:
    """Compare the labels of the sources in `focus`, or of all, with every other. Without `join`, only suggest."""
    if not (tracklets := _of_one_embedder(tracklets)).num_rows:
        return Links()
    faces = faces or len(pc.unique(tracklets["local_id"]))
    thresholds = Thresholds(tracklets["same_person_cosine"][0].as_py())
    sources = _traits(ledger).take(pc.index_in(tracklets["source_id"], ledger["source_id"].combine_chunks()))
    views = Views(tracklets, sources["stated"])
    tracklets = tracklets.drop_columns(["vector", "embedder", "local_id"])  # the largest, and no longer needed
    pa.default_memory_pool().release_unused()
    queries = np.ones(len(views), bool) if focus is None else views.having(is_in(tracklets, "source_id", focus))
    own = sources.take(views.first_tracklet)
    strangers = background(views.vectors, views.label, own["folder"].cast(pa.string()))
    first, second, cosines, margins = _matches(views, queries, own["name"].to_numpy(), strangers, faces, thresholds)

    fixed = views.having(sources["fixed"]) | (not join)
    clusters = Clusters(views, tracklets, sources["pinned"].to_numpy(), distinct)
    clusters.join(first, second, cosines, margins, fixed, thresholds)

    fragments = _nearest_to_fragments(views, queries & ~views.having(tracklets["placed"]), tracklets)
    unplaced = {fragment[0] for fragment in fragments}  # as a mirror image, one is on screen with its own person
    best: dict[tuple[int, int], tuple[float, bool]] = {}
    counts: dict[int, int] = defaultdict(int)
    matches = zip(first.tolist(), second.tolist(), cosines.tolist(), (margins >= 0).tolist(), strict=True)
    for a, b, cosine, sure in chain(fragments, matches):
        pair = clusters.of_view(a), clusters.of_view(b)
        key = min(pair), max(pair)
        if (
            pair[0] != pair[1]
            and key not in best
            and counts[pair[0]] < _SUGGESTED_A_LABEL
            and (a in unplaced or not clusters.differ(*pair))
        ):
            best[key] = round(cosine, 3), sure
            counts[pair[0]] += 1
    labels = views.labels.to_pylist()
    rows = [(labels[a], labels[b], *evidence) for (a, b), evidence in best.items()]
    suggestions = pa.table(list(map(list, zip(*rows, strict=True))), SUGGESTIONS) if rows else SUGGESTIONS.empty_table()
    return Links({labels[old]: labels[new] for old, new in clusters.merges().items()}, suggestions)


def _traits(ledger: pa.Table) -> pa.Table:
    """What linking needs of each ledger row, in few bytes, since every tracklet gets a copy."""
    stated = is_in(ledger, "kind", [name for name, kind in KINDS.items() if kind.stated_labels])
    unlinked = [text for text in pc.unique(ledger["settings"]).to_pylist() if not _links_people(text)]
    names = pc.if_else(pc.or_(stated, pc.equal(ledger["group"], "")), ledger["source_id"], ledger["group"])
    return pa.table(
        {
            "stated": stated,
            "fixed": pc.or_(stated, is_in(ledger, "settings", unlinked)),
            "pinned": ledger["pinned"],
            "name": coded(names)[0],
            "folder": pc.dictionary_encode(folders_of(ledger["details"]).combine_chunks()),
        }
    )


def candidates(snapshot: Snapshot, ledger: pa.Table, new: pa.Table) -> tuple[pa.Table, int]:
    """The stored tracklets of every label that `new` ones may match, then those; and how many faces were searched.

    It reads a page at a time, since a large dataset's vectors take more memory than all else in a build.
    """
    store, pages = snapshot.dataset.store, snapshot.manifest.tracklets
    own = _of_one_embedder(new)
    embedder, thresholds = own["embedder"][0], Thresholds(own["same_person_cosine"][0].as_py())
    queries = Views(own, pa.chunked_array([np.zeros(own.num_rows, bool)])).vectors
    # A tracklet is less like a person than their mean is, and a person has about ten, so this first pass asks for less.
    least = thresholds.join(sum(page.rows for page in pages) // 10) - 2 * thresholds.likely_gap
    names = set(ledger["group"].filter(is_in(ledger, "source_id", own["source_id"].to_pylist())).to_pylist()) - {""}
    related = ledger["source_id"].filter(is_in(ledger, "group", names)).combine_chunks()

    def search(page: File) -> tuple[list[str], int, pa.Array]:
        rows = read_table(store, page.path, ["source_id", "identity_id", "local_id", "embedder", "vector"])
        if not pc.all(comparable := pc.equal(rows["embedder"], embedder)).as_py():
            rows = rows.filter(comparable)
        near = pc.is_in(rows["source_id"], related).to_numpy().copy()
        for places, vectors in vector_batches(rows):
            needed = least * np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
            for start in range(0, len(queries), 256):
                near[places] |= (queries[start : start + 256] @ vectors.T).max(axis=0) >= needed
        return (
            rows["identity_id"].filter(near).to_pylist(),
            len(pc.unique(rows["local_id"])),
            pc.unique(rows["identity_id"]),
        )

    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(search, pages))
    labels = pa.array([*{*own["identity_id"].to_pylist(), *(label for near, _, _ in found for label in near)}])
    holding = [page for page, (_, _, held) in zip(pages, found, strict=True) if pc.any(pc.is_in(held, labels)).as_py()]
    tables = (read_table(store, page.path, COLUMNS) for page in holding)
    stored = [rows.filter(pc.is_in(rows["identity_id"], labels)) for rows in tables]
    faces = sum(count for _, count, _ in found) + len(pc.unique(own["local_id"]))
    return pa.concat_tables([*stored, own.select(COLUMNS)]), faces


def _of_one_embedder(tracklets: pa.Table) -> pa.Table:
    """Two models' vectors say nothing of each other, so this takes the latest's."""
    embedders = pc.unique(tracklets["embedder"]).to_pylist()
    latest = next(filter(None, reversed(embedders)), None)
    return tracklets if embedders == [latest] else tracklets.filter(pc.equal(tracklets["embedder"], latest or "none"))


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
