"""Turning the pending decisions into one new snapshot."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.funnel import Drop, Funnel, total
from facemill.storage.kinds import KINDS
from facemill.storage.people.derive import derive, recorded_settings_of
from facemill.storage.records import Corrections, Record, Source
from facemill.storage.schema import is_in, with_column
from facemill.storage.steward.decisions import Action, Decision, close, decide, entries, pending, standing

REJECTED = "rejected by a steward"
_OF_WHOLE_SOURCES = ("reject_source", "licence")


class Applied(Record):
    snapshot: int
    applied: list[Decision] = []
    stale: list[Decision] = []
    """Skipped, because what they are about was built again or erased since, so their ids may mean other faces."""


def apply_decisions(dataset: Dataset, who: str) -> Applied:
    if not pending(dataset):
        return Applied(snapshot=dataset.snapshot().number)
    last = close(dataset, who).number
    applied: list[Decision] = []
    due: list[Decision] = []

    def change(draft: Draft) -> None:
        log = entries(dataset, draft.base.manifest.corrections.applied)
        due[:] = standing([entry for entry in log if entry.number <= last])
        known = draft.base.sources({id_ for d in due if d.action not in _OF_WHOLE_SOURCES for id_ in d.recipes})
        applied[:] = [decision for decision in due if _is_current(decision, known, draft.base)]
        if due:
            _carry_out(draft, applied, last)

    number = commit(dataset, "review", change).number
    return Applied(snapshot=number, applied=applied, stale=[decision for decision in due if decision not in applied])


def decide_now(
    dataset: Dataset, decisions: Sequence[tuple[str, Sequence[str]]], who: str, why: str = "", licence: str = ""
) -> Applied:
    """Log decisions, each an action with its targets, and apply them at once."""
    if any(decision.action not in {action for action, _ in decisions} for decision in pending(dataset)):
        raise UsageError("Other decisions are pending. Apply or undo them first, in `facemill review`.")
    for action, targets in decisions:
        decide(dataset.snapshot(), cast(Action, action), targets, who, why, licence=licence)
    return apply_decisions(dataset, who)


def record_licence(dataset: Dataset, licence: str, source_ids: Sequence[str], who: str, why: str = "") -> Applied:
    return decide_now(dataset, [("licence", source_ids)], who, why, licence)


def holders(snapshot: Snapshot, identities: Collection[str]) -> set[str]:
    """The sources that have samples of any of these people."""
    found: set[str] = set()
    for page in snapshot.ledger(["source_id", "identities"]).to_batches():
        held = pc.is_in(pc.list_flatten(page["identities"]), pa.array(list(identities), pa.string()))
        found.update(page["source_id"].take(pc.list_parent_indices(page["identities"]).filter(held)).to_pylist())
    return found


def _is_current(decision: Decision, known: Mapping[str, Source], base: Snapshot) -> bool:
    if decision.action in _OF_WHOLE_SOURCES:
        return True
    # A video's tracklets and people are numbered afresh by each build. A photo's ids come from its content.
    if any(KINDS[known[id_].kind].has_time and known[id_].recipe != recipe for id_, recipe in decision.recipes.items()):
        return False
    if decision.action not in ("merge", "distinct"):
        return True
    present = {identity for id_ in decision.recipes for identity in known[id_].identities}
    return all(base.manifest.corrections.merged.get(target, target) in present for target in decision.targets)


def _carry_out(draft: Draft, decisions: Sequence[Decision], last: int) -> None:
    editor = _Editor(draft.base.manifest.corrections, decisions)
    touched = {id_ for d in decisions if d.action not in ("licence", "distinct") for id_ in d.recipes}
    people = {editor.label(target) for d in decisions if d.action == "merge" for target in d.targets}
    touched |= holders(draft.base, people) if people else set()
    before = draft.base.sources(touched)
    draft.rewrite(touched, editor.edit)

    refused = {id_ for decision in decisions if decision.action == "reject_source" for id_ in decision.targets}
    updated = []
    for id_, source in draft.snapshot.sources(touched).items():
        drop = Drop(unit="samples", reason=REJECTED, setting="", count=before[id_].samples - source.samples)
        update: dict[str, object] = {
            "pinned": True,
            "retry": False,
            "funnel": total([source.funnel, Funnel(drops=[drop])]),
        }
        if id_ in refused:
            update |= {"outcome": "refused", "reason": REJECTED}
        if source.identities and editor.split_off.issuperset(source.identities):
            update["person"] = ""  # it was filed under somebody else's name
        if source.outcome != "erased":
            updated.append(source.model_copy(update=update))
    draft.put_sources(updated)
    draft.set_fields({id_: {"licence": d.licence} for d in decisions if d.licence for id_ in d.targets})
    distinct = editor.distinct + [
        pair for d in decisions if d.action == "distinct" for pair in combinations(d.targets, 2)
    ]
    corrections = Corrections(
        applied=last, merged=editor.merged, distinct=distinct, rejected_variants=sorted(editor.rejected_variants)
    )
    draft.correct(corrections.renamed(editor.merged))
    derive(draft, recorded_settings_of(draft.base), touched, compare=False)


class _Editor:
    """Plays decisions over the samples that they concern, and notes what later builds must respect."""

    def __init__(self, corrections: Corrections, decisions: Sequence[Decision]) -> None:
        self._decisions = decisions
        self.merged = dict(corrections.merged)
        self.rejected_variants = set(corrections.rejected_variants)
        self.distinct = list(corrections.distinct)
        self.split_off: set[str] = set()

    def label(self, identity: str) -> str:
        return self.merged.get(identity, identity)

    def edit(self, rows: pa.Table) -> pa.Table:
        for decision in self._decisions:
            if decision.action == "split":
                rows = self._split(rows, decision)
            elif decision.action == "merge":
                rows = self._merge(rows, decision.targets)
        # Rejections name keys, tracklets and sources, which no relabelling changes, so they go in one pass.
        gone = pc.or_(
            is_in(rows, "source_id", self._targets("reject_source")),
            is_in(rows, "tracklet_id", self._targets("reject_tracklet")),
        )
        return rows.filter(pc.invert(pc.or_(gone, self._faces(rows, self._targets("reject_sample")))))

    def _targets(self, action: str) -> set[str]:
        return {target for decision in self._decisions if decision.action == action for target in decision.targets}

    def _faces(self, rows: pa.Table, keys: set[str]) -> pa.ChunkedArray:
        """A mask of the samples named, with every other crop of the originals among them, and all their variants."""
        named, original = is_in(rows, "key", keys), pc.equal(rows["variant"], "original")
        self.rejected_variants.update(rows["key"].filter(pc.and_not(named, original)).to_pylist())
        face = pc.binary_join_element_wise(rows["source_id"], rows["tracklet_id"], rows["time_s"].cast("string"), " ")
        same_face = pc.is_in(face, pc.unique(face.filter(pc.and_(named, original))))
        gone = pc.or_(named, pc.and_(same_face, original))
        return pc.or_(gone, pc.is_in(rows["parent_key"], pc.unique(rows["key"].filter(gone))))

    def _split(self, rows: pa.Table, decision: Decision) -> pa.Table:
        person = f"{min(decision.recipes)}-s{decision.number}"
        self.split_off.add(person)
        moved = is_in(rows, "tracklet_id", decision.targets)
        self.distinct += [(person, label) for label in pc.unique(rows["identity_id"].filter(moved)).to_pylist()]
        return with_column(rows, "identity_id", pc.if_else(moved, person, rows["identity_id"]))

    def _merge(self, rows: pa.Table, identities: Sequence[str]) -> pa.Table:
        person, labels = self.label(identities[0]), set(map(self.label, identities))
        self.merged = {old: person if new in labels else new for old, new in self.merged.items()}
        self.merged |= dict.fromkeys(sorted(labels - {person}), person)
        moved = is_in(rows, "identity_id", labels)
        return with_column(rows, "identity_id", pc.if_else(moved, person, rows["identity_id"]))
