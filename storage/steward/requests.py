"""From a request to reject or restore, in the user's words, to decisions and what they would do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import FacemillError, UsageError
from facemill.storage.dataset import Snapshot
from facemill.storage.decided import each_once, having
from facemill.storage.query import rows_where
from facemill.storage.schema import SAMPLES, is_in
from facemill.storage.selection.select import select
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.steward.decisions import (
    Action,
    Decision,
    Proposal,
    propose,
    recipes_of,
    states,
    status_of,
)
from facemill.storage.steward.editor import Editor
from facemill.storage.steward.history import describe
from facemill.storage.steward.journal import signature
from facemill.storage.steward.plan import find_people, find_sources
from facemill.storage.steward.recovery import recover
from facemill.storage.steward.seen import described


@dataclass(frozen=True)
class NamedFaces:
    sources: Sequence[str] = ()
    """By id, path or URL."""
    people: Sequence[str] = ()
    """By label, photo folder or capture subject."""
    tracklets: Sequence[str] = ()
    where: str = ""

    def __bool__(self) -> bool:
        return bool(self.sources or self.people or self.tracklets or self.where)


@dataclass(frozen=True)
class DecisionPlan:
    snapshot: int
    proposals: list[Proposal] = field(default_factory=list)
    undone: list[Decision] = field(default_factory=list)
    """Decisions that were never applied, and so only need to be undone."""
    decisions: list[str] = field(default_factory=list)
    """Those that would be taken back, in words."""
    rows: list[tuple[str, str, int, str]] = field(default_factory=list)
    """The person, source, number of samples and origin of all that would go, return or change label."""
    notes: list[str] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(row[2] for row in self.rows)


def plan_rejection(head: Snapshot, request: NamedFaces, who: str, why: str = "") -> DecisionPlan:
    """What is rejected already is left out, so that the same request can be made twice."""
    if not request:
        raise UsageError("Say what to reject, with --source, --person, --tracklet or --where.")
    ids = find_sources(head, request.sources)
    asked: dict[Action, list[str]] = {
        "reject_source": [id_ for id_, row in head.sources(ids).items() if not row.is_rejected],
        "reject_person": _not_rejected(head, "identity_id", find_people(head, request.people)),
        "reject_tracklet": _not_rejected(head, "tracklet_id", request.tracklets),
    }
    proposals = [propose(head, action, targets, who, why) for action, targets in asked.items() if targets]
    if request.where:
        keys = select(head, SelectionSettings(where=request.where)).samples(["key"])["key"].to_pylist()
        proposals += [propose(head, "reject_sample", keys, who, why, where=request.where)] if keys else []
    return _planned(head, proposals)


def plan_restoring(
    head: Snapshot, request: NamedFaces, numbers: Sequence[str], who: str, why: str = ""
) -> DecisionPlan:
    if not (request or numbers):
        raise UsageError("Say what to restore, with --source, --person, --tracklet, --where or --decision.")
    if wrong := [number for number in numbers if not number.isdecimal()]:
        raise UsageError(f"'{wrong[0]}' is not the number of a decision. `facemill log` lists them.")
    named = [status_of(head.dataset, int(number)) for number in dict.fromkeys(numbers)]
    undone = [status.decision for status in named if status.state == "waiting"]
    whole = [status.decision for status in named if status.state not in ("waiting", "undone", "taken back")]
    proposals = [propose(head, "restore", [str(decision.number)], who, why) for decision in whole]
    if request:
        proposals += _restoring(head, request, who, why)
    return _planned(head, proposals, undone)


def _restoring(head: Snapshot, request: NamedFaces, who: str, why: str) -> list[Proposal]:
    """A source, person or tracklet that was rejected as such gets back what that took. If not, all that it has lost."""
    sources, people = find_sources(head, request.sources), find_people(head, request.people)
    pinned = head.ledger(["source_id", "pinned"]).filter(pc.field("pinned"))["source_id"].to_pylist()
    rows = pa.concat_tables([head.decided(), recover(head, head.sources(pinned)).rejected])
    rows, log = rows.filter(pc.greater(rows["decision"], 0)), states(head.dataset)
    known = head.tracklets(["tracklet_id"])["tracklet_id"] if request.tracklets else rows["tracklet_id"]
    if unknown := set(request.tracklets).difference(known.to_pylist(), rows["tracklet_id"].to_pylist()):
        raise UsageError(f"Snapshot {head.number} has no tracklet {min(unknown)}, nor is one rejected.")

    chosen = []
    for column, extent, terms in (
        ("source_id", "source", sources),
        ("identity_id", "person", people),
        ("tracklet_id", "tracklet", request.tracklets),
    ):
        own = rows.filter(is_in(rows, column, terms))
        as_such = pc.equal(own["extent"], extent)
        chosen.append(own.filter(pc.or_(as_such, pc.invert(having(own, column, own[column].filter(as_such))))))
    if request.where:
        keys = rows_where(each_once(rows).select(SAMPLES.names), request.where)["key"]
        chosen.append(rows.filter(pc.or_(having(rows, "key", keys), having(rows, "parent_key", keys))))
    marks, proposals = pa.concat_tables(chosen), []
    ledger = head.ledger(["source_id", "recipe"])
    for decision in (status.decision for status in log if status.can_restore):
        own = marks.filter(pc.equal(marks["decision"], decision.number))
        ids = set(own["source_id"].to_pylist())
        if decision.action == "reject_source":  # also one that had no samples, or whose files are gone
            ids |= {id_ for id_, row in head.sources(set(sources) & set(decision.targets)).items() if row.is_rejected}
        if ids:
            others = pa.concat_tables(
                [
                    rows.filter(is_in(rows, "source_id", ids)).select(SAMPLES.names),
                    head.samples_of(ids).select(SAMPLES.names),
                ]
            )
            others = each_once(pa.concat_tables([own.select(SAMPLES.names), others]))
            group = pc.if_else(having(others, "key", own["key"]), 0, -1)
            restore = Decision(
                action="restore",
                targets=[str(decision.number)],
                where=request.where,
                who=signature(who),
                why=why,
                snapshot=head.number,
                recipes=recipes_of(ledger.filter(is_in(ledger, "source_id", ids))),
                samples=len(each_once(own)),
            )
            proposals.append(Proposal(restore, described(head, others, group, pa.repeat("sample", len(others)))))
    return proposals


def _not_rejected(head: Snapshot, column: str, targets: Sequence[str]) -> list[str]:
    """Those that have samples, or that are unknown and so an error."""
    rejected = set(targets).intersection(pc.unique(head.decided([column])[column]).to_pylist()) if targets else set()
    if rejected:
        rejected -= set(pc.unique(head.tracklets([column])[column]).to_pylist())
    return [target for target in targets if target not in rejected]


def _planned(head: Snapshot, proposals: list[Proposal], undone: Sequence[Decision] = ()) -> DecisionPlan:
    first = max((status.decision.number for status in states(head.dataset)), default=0) + 1 if proposals else 0
    numbered = [
        p._replace(decision=p.decision.model_copy(update={"number": first + n})) for n, p in enumerate(proposals)
    ]
    editor = Editor(head, numbered)
    pool, short = editor.pool, editor.shortfalls
    rows = pool.rows.filter(editor.removed | editor.restored | editor.relabelled)
    rows = rows.group_by(["identity_id", "source_id"], use_threads=False).aggregate([([], "count_all")])
    possible = [p for n, p in enumerate(proposals) if first + n not in short or short[first + n].state != "skipped"]
    notes = list(dict.fromkeys(shortfall.note for shortfall in short.values()))
    if proposals and not (possible or undone):
        raise FacemillError(" ".join(["Nothing can be restored.", *notes]))
    return DecisionPlan(
        snapshot=head.number,
        proposals=possible,
        undone=list(undone),
        decisions=[f"{d.number}: {describe(d)}" for d in (*undone, *editor.earlier.values())],
        rows=[
            (label, id_, n, pool.sources[id_].origin) for label, id_, n in zip(*rows.to_pydict().values(), strict=True)
        ],
        notes=notes,
    )
