"""The samples and the rejected faces of the sources that some decisions concern, while those are played over them."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import FacemillError
from facemill.storage.dataset import Snapshot
from facemill.storage.decided import as_decided, mask_of
from facemill.storage.kinds import KINDS
from facemill.storage.people.continuity import TrackedSamples
from facemill.storage.schema import LOCATED, is_in, read_table, with_column
from facemill.storage.steward.decisions import Decision
from facemill.storage.steward.erased import load_erased
from facemill.storage.steward.recovery import recover
from facemill.storage.steward.seen import TARGETS, Found, faces_seen, find_again, rebuilt_since

Mask = npt.NDArray[np.bool_]


class Pool:
    """A row is a sample of the next snapshot unless it has a mark, which says what decision keeps it out."""

    def __init__(self, snapshot: Snapshot, source_ids: Collection[str]) -> None:
        self.snapshot, self.sources = snapshot, snapshot.sources(source_ids)
        live, decided = snapshot.samples_of(source_ids), snapshot.decided(source_ids=source_ids)
        self.recovered = recover(snapshot, self.sources)
        decided = pa.concat_tables([decided, self.recovered.rejected])
        ids = pc.binary_join_element_wise(decided["key"], decided["tracklet_id"], " ").combine_chunks()
        first = pc.index_in(distinct := pc.unique(ids), ids)
        self.rows = pa.concat_tables([live, decided.select(LOCATED.names).take(first)])
        self.was_live = np.arange(len(self.rows)) < len(live)
        places = pc.index_in(ids, distinct).to_numpy().astype(np.int64) + len(live)
        self.marks = decided.select(["decision", "extent"]).append_column("row", pa.array(places))
        self.first_labels = self.rows["identity_id"]
        self.has_picture = ~self.where("file", [""])
        self.has_picture[places[mask_of(pc.equal(decided["extent"], "label"))]] = False
        self.lost = np.zeros(len(self.rows), bool)
        """No longer rejected, but without a picture to come back with."""

    @cached_property
    def tracklets(self) -> pa.Table:
        return pa.concat_tables(
            [self.snapshot.tracklets(None, self.sources), self.snapshot.decided_tracklets(self.sources)]
        )

    @property
    def stills(self) -> list[str]:
        return [id_ for id_, source in self.sources.items() if KINDS[source.kind].stated_labels]

    @property
    def marked(self) -> Mask:
        return np.bincount(self.marks["row"].to_numpy(), minlength=len(self.rows)) > 0

    @property
    def live(self) -> Mask:
        return ~(self.lost | self.marked)

    def where(self, column: str, values: Collection[str]) -> Mask:
        return mask_of(is_in(self.rows, column, values))

    def values(self, column: str, rows: Mask) -> list[str]:
        """The distinct ones, commonest first."""
        counts = pc.value_counts(self.rows[column].filter(rows)).to_pylist()
        return [entry["values"] for entry in sorted(counts, key=lambda entry: -entry["counts"])]

    def relabel(self, rows: Mask, label: str) -> None:
        self.rows = with_column(self.rows, "identity_id", pc.if_else(rows, label, self.rows["identity_id"]))

    def mark(self, rows: Mask, decision: int, extents: pa.ChunkedArray | pa.Array) -> None:
        places = np.flatnonzero(rows & ~self.lost)
        added = pa.table([np.full(len(places), decision), extents.take(places), places], schema=self.marks.schema)
        self.marks = pa.concat_tables([self.marks, added])

    def decided(self) -> pa.Table:
        """A face whose picture is lost keeps its label, for the build that makes it again."""
        lost = self.rows.filter(self.lost & self.has_picture & mask_of(pc.is_null(self.rows["parent_key"])))
        marked = as_decided(self.rows.take(self.marks["row"]), self.marks["decision"], self.marks["extent"])
        return pa.concat_tables(
            [marked, as_decided(lost, np.zeros(len(lost), np.int64), pa.repeat("label", len(lost)))]
        )

    def find(self, decision: Decision, seen: pa.Table | None = None) -> Found:
        """The rows that a decision is about. `seen` is its table of faces, if that is not stored yet."""
        if decision.action not in TARGETS and not decision.faces and seen is None:
            group = self.where("source_id", decision.recipes).astype(np.int64) - 1
            return Found(group, pa.repeat("source", len(group)), 0)
        rebuilt = rebuilt_since(decision.recipes, {id_: self.sources[id_].recipe for id_ in self._known(decision)})
        if seen is None and decision.faces:
            seen = read_table(self.snapshot.dataset.store, decision.faces)
        elif seen is None:
            seen = self._of_format_1(decision, rebuilt)
        # Only its own sources are searched, as the pool may be that of a thousand decisions.
        own, group = self.where("source_id", decision.recipes), np.full(len(self.rows), -1)
        if seen is None or not seen.num_rows or not own.any():
            return Found(group, pa.repeat("", len(group)), decision.samples)
        found = find_again(seen, TrackedSamples(self.rows.filter(own), self.tracklets), rebuilt)
        group[own] = found.group
        return Found(group, found.extent.take((own.cumsum() - 1).clip(0)), found.missing)

    def cause_of_loss(self, decision: Decision) -> str:
        """Why some faces of a decision are not in the pool, as the end of a sentence."""
        scope = load_erased(self.snapshot.dataset).scope
        if not decision.recipes.keys().isdisjoint(scope.sources | scope.trimmed):
            return "as an erasure has taken them"
        if any(id_ not in self.sources or self.sources[id_].outcome == "reverted" for id_ in decision.recipes):
            return "as the dataset was reverted to a snapshot without them"
        return "as their source has changed since"

    def _known(self, decision: Decision) -> Collection[str]:
        return decision.recipes.keys() & self.sources.keys()

    def _of_format_1(self, decision: Decision, rebuilt: Collection[str]) -> pa.Table | None:
        """It has ids alone, so its faces are looked up in the snapshot that its author saw, or in one like it."""
        dataset = self.snapshot.dataset
        with suppress(FacemillError, FileNotFoundError):
            return faces_seen(dataset.recorded(decision.snapshot), decision.action, decision.targets)
        corrections = dataset.recorded(decision.snapshot).manifest.corrections
        relabelled = corrections.applied != self.snapshot.manifest.corrections.applied
        if rebuilt or (relabelled and TARGETS[decision.action] == "identity_id"):
            return None
        with suppress(FacemillError):
            return faces_seen(self.snapshot, decision.action, decision.targets)
        return None


def holders(snapshot: Snapshot, identities: Collection[str]) -> set[str]:
    """The sources that have samples of any of these people."""
    found: set[str] = set()
    for page in snapshot.ledger(["source_id", "identities"]).to_batches() if identities else ():
        held = pc.is_in(pc.list_flatten(page["identities"]), pa.array(list(identities), pa.string()))
        found.update(page["source_id"].take(pc.list_parent_indices(page["identities"]).filter(held)).to_pylist())
    return found
