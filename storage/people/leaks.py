"""People in different splits who are probably one person."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot
from facemill.storage.people.derive import LEDGER_COLUMNS
from facemill.storage.people.linking import COLUMNS, find_links
from facemill.storage.people.splitting import is_closed_set
from facemill.storage.schema import is_in
from facemill.storage.tracklet_table import with_vectors


class Leak(NamedTuple):
    labels: tuple[str, str]
    splits: tuple[str, str]
    cosine: float
    sure: bool


class Leaks(NamedTuple):
    found: list[Leak]
    not_compared: int
    """People who have no vector, where there is more than one split."""


def likely_leaks(snapshot: Snapshot, unstored: pa.Table | None = None) -> Leaks:
    """From the stored suggestions, and from `unstored` vectors of people who have none."""
    if len({split for shard in snapshot.manifest.shards for split in shard.counts["split"]}) < 2:
        return Leaks([], 0)
    suggestions = snapshot.suggestions()
    if unstored is None or not unstored.num_rows:
        tracklets = snapshot.tracklets(["source_id", "identity_id", "split", "embedder"])
    else:
        tracklets = with_vectors(snapshot.tracklets([*COLUMNS, "tracklet_id", "split"]), unstored)
        focus = set(
            tracklets["source_id"]
            .filter(pc.is_in(tracklets["tracklet_id"], unstored["tracklet_id"].combine_chunks()))
            .to_pylist()
        )
        links = find_links(
            tracklets, snapshot.ledger(LEDGER_COLUMNS), focus, snapshot.manifest.corrections.distinct, join=False
        )
        suggestions = pa.concat_tables([suggestions, links.suggestions])
    details = snapshot.ledger(["source_id", "details"])
    marked = details.filter(pc.match_substring(details["details"], "closed-set")).to_pydict()
    closed = [id_ for id_, text in zip(*marked.values(), strict=True) if is_closed_set(text)]
    tracklets = tracklets.select(["source_id", "identity_id", "split", "embedder"])
    people = tracklets.filter(pc.invert(is_in(tracklets, "source_id", closed))).group_by("identity_id")
    people = people.aggregate([("split", "min"), ("embedder", "max")])
    labels = people["identity_id"].combine_chunks()
    for end in ("first", "second"):
        suggestions = suggestions.append_column(
            f"{end}_split", people["split_min"].take(pc.index_in(suggestions[end], labels))
        )
    rows = (
        suggestions.filter(pc.not_equal(suggestions["first_split"], suggestions["second_split"])).to_pydict().values()
    )
    found = {
        frozenset([a, b]): Leak((a, b), (x, y), cosine, sure) for a, b, cosine, sure, x, y in zip(*rows, strict=True)
    }
    return Leaks(list(found.values()), pc.sum(pc.equal(people["embedder_max"], "")).as_py() or 0)
