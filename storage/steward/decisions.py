"""The decision log. Entries are numbered by create-if-absent, so an undo and an apply always have one order."""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple, get_args

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.records import Corrections, Record, Shortfall
from facemill.storage.schema import is_in
from facemill.storage.steward.journal import Signed, encode, load, signature
from facemill.storage.steward.seen import TARGETS, faces_seen, rebuilt_since, save_seen

Action = Literal[
    "reject_sample",
    "reject_tracklet",
    "reject_person",
    "reject_source",
    "split",
    "merge",
    "distinct",
    "licence",
    "restore",
]
State = Literal["waiting", "undone", "applied", "partly applied", "skipped", "taken back"]

_ENTRY = re.compile(r"decisions/(\d{6,})\.json")
_NOT_WHAT_IT_DOES = {"number", "when", "why", "snapshot"}


class Decision(Signed):
    number: int = 0
    action: Action | Literal["undo", "apply", "revert", "resplit"]
    """An `undo`, a `restore` and an `apply` target decisions' numbers. A `revert` or a `resplit` is only a record."""
    targets: list[str] = []
    """As they were called in `snapshot`. They may since have come to mean other faces."""
    where: str = ""
    """The selection that the faces were chosen by, in place of `targets`."""
    licence: str = ""
    snapshot: int = 0
    """The snapshot that was being looked at."""
    recipes: dict[str, str] = {}
    """The sources concerned, each with the recipe that had made its samples."""
    faces: str = ""
    """The path of its table of faces. One about whole sources has none, nor has one of format 1."""
    samples: int = 0
    """How many it was about."""


class Proposal(NamedTuple):
    """A decision that is not logged yet."""

    decision: Decision
    seen: pa.Table | None = None


class DecisionStatus(Record):
    decision: Decision
    state: State
    note: str = ""
    """What was not done and why, or what took it back."""

    @property
    def can_restore(self) -> bool:
        return self.state in ("applied", "partly applied") and self.decision.action not in ("licence", "restore")


def decide(
    snapshot: Snapshot,
    action: Action,
    targets: Sequence[str],
    who: str,
    why: str = "",
    *,
    licence: str = "",
    where: str = "",
) -> Decision:
    """Log a decision about things in `snapshot`. The dataset is unchanged until it is applied."""
    return record(snapshot.dataset, propose(snapshot, action, targets, who, why, licence=licence, where=where))


def propose(
    snapshot: Snapshot,
    action: Action,
    targets: Sequence[str],
    who: str,
    why: str = "",
    *,
    licence: str = "",
    where: str = "",
) -> Proposal:
    if action not in get_args(Action):
        raise UsageError(f"'{action}' is not a decision. The choices are {', '.join(get_args(Action))}.")
    targets = list(dict.fromkeys(targets))
    if len(targets) < 1 + (of_people := action in ("merge", "distinct")):
        raise UsageError("That decision needs two people or more." if of_people else "Nothing was chosen.")
    if action == "licence" and not licence.strip():
        raise UsageError("The licence is empty.")
    ledger, seen = snapshot.ledger(["source_id", "recipe", "outcome", "samples"]), None
    if action == "restore":
        earlier = [restorable(snapshot.dataset, target) for target in targets]
        concerned = ledger.filter(is_in(ledger, "source_id", {id_ for d in earlier for id_ in d.recipes}))
        samples = sum(decision.samples for decision in earlier)
    elif action in TARGETS:
        split_off = _split_off(snapshot, ledger, signature(who)) if TARGETS[action] == "identity_id" else ()
        seen = faces_seen(snapshot, action, targets, split_off, exact=bool(where))
        concerned = ledger.filter(pc.is_in(ledger["source_id"], pc.unique(seen["source_id"])))
        samples = len(seen.filter(pc.equal(seen["group"], 0) if action == "split" else pc.field("group") >= 0))
    else:
        concerned = ledger.filter(pc.and_not(is_in(ledger, "source_id", targets), is_in(ledger, "outcome", ["erased"])))
        if unknown := set(targets).difference(concerned["source_id"].to_pylist()):
            raise UsageError(f"Snapshot {snapshot.number} has no source {min(unknown)}.")
        samples = pc.sum(concerned["samples"]).as_py()
    decision = Decision(
        action=action,
        targets=[] if where and action == "reject_sample" else targets,
        where=where,
        who=signature(who),
        why=why,
        licence=licence.strip(),
        snapshot=snapshot.number,
        recipes=recipes_of(concerned),
        samples=samples,
    )
    return Proposal(decision, seen)


def record(dataset: Dataset, proposal: Proposal) -> Decision:
    """Log it, unless the same steward has the same decision waiting, which is then returned."""
    decision, seen = proposal
    if seen is not None:
        decision = decision.model_copy(update={"faces": save_seen(dataset, seen)})
    own = [other for other in pending(dataset) if other.who == decision.who]
    # A licence or a label may have been changed in between, and is then being changed back.
    for other in own if decision.action.startswith("reject") else own[-1:]:
        if other.model_dump(exclude=_NOT_WHAT_IT_DOES) == decision.model_dump(exclude=_NOT_WHAT_IT_DOES):
            return other
    return append(dataset, decision)


def undo(dataset: Dataset, number: int, who: str) -> Decision:
    """Withdraw a decision that has not been applied."""
    entry = Decision(action="undo", targets=[str(number)], who=signature(who))

    def withdraw(draft: Draft) -> None:
        corrections = draft.base.manifest.corrections
        if not corrections.reflects(number):
            note = Shortfall(state="undone", note="It was undone after an Apply that did not finish.")
            draft.correct(settled(dataset, corrections, [number], {number: note}))

    def still_open(last: int) -> None:
        since = [other for other in entries(dataset, number - 1) if other.number <= last]
        if number not in (decision.number for decision in standing(since)):
            raise UsageError(f"There is no decision {number}, or it has been undone already.")
        if any(other.action == "apply" and str(number) in (other.targets or entry.targets) for other in since):
            # That Apply may have failed, or may still be at work. Whichever commits first has its way.
            shortfall = commit(dataset, "undo", withdraw).manifest.corrections.shortfalls.get(number)
            if shortfall and shortfall.state == "skipped":
                raise UsageError(f"Decision {number} was skipped, so there is nothing to undo. {shortfall.note}")
            if not (shortfall and shortfall.state == "undone"):
                raise UsageError(f"Decision {number} has been applied, so it can no longer be undone. Restore it.")

    return append(dataset, entry, still_open)


def redo(dataset: Dataset, number: int, who: str) -> Decision:
    """Make an undone decision again, about the same faces and under a new number."""
    if (status := status_of(dataset, number)).state != "undone":
        raise UsageError(f"Decision {number} has not been undone.")
    again = status.decision.model_copy(update={"who": signature(who), "when": datetime.now(UTC)})
    return record(dataset, Proposal(again))


def pending(dataset: Dataset, snapshot: Snapshot | None = None) -> list[Decision]:
    """The decisions that stand and that a snapshot, by default the newest, does not reflect. Oldest first."""
    corrections = (snapshot or dataset.head()).manifest.corrections
    log = entries(dataset, min([corrections.applied + 1, *corrections.waiting]) - 1)
    return [decision for decision in standing(log) if not corrections.reflects(decision.number)]


def states(dataset: Dataset, log: Sequence[Decision] | None = None) -> list[DecisionStatus]:
    """What has become of each decision, or of those in the end of the `log`. Oldest first."""
    corrections = dataset.head().manifest.corrections
    log = entries(dataset) if log is None else log
    stands, found = {decision.number for decision in standing(log)}, []
    for decision in (entry for entry in log if entry.action in get_args(Action)):
        if (number := decision.number) not in stands:
            found.append(DecisionStatus(decision=decision, state="undone"))
        elif number in corrections.taken_back:
            found.append(DecisionStatus(decision=decision, state="taken back", note=corrections.taken_back[number]))
        elif shortfall := corrections.shortfalls.get(number):
            found.append(DecisionStatus(decision=decision, state=shortfall.state, note=shortfall.note))
        else:
            found.append(
                DecisionStatus(decision=decision, state="applied" if corrections.reflects(number) else "waiting")
            )
    return found


def status_of(dataset: Dataset, number: int) -> DecisionStatus:
    found = states(dataset, entries(dataset, number - 1))
    if not found or found[0].decision.number != number:
        raise UsageError(f"There is no decision {number}. `facemill log` lists them.")
    return found[0]


def restorable(dataset: Dataset, target: str) -> Decision:
    if not target.isdecimal():
        raise UsageError(f"'{target}' is not the number of a decision.")
    if not (status := status_of(dataset, int(target))).can_restore:
        reasons = {"licence": "Record the earlier licence instead.", "restore": "Make the first decision again."}
        reason = reasons.get(status.decision.action, f"Its state is: {status.state}. {status.note}")
        raise UsageError(f"Decision {target} cannot be restored. {reason}".strip())
    return status.decision


def settled(
    dataset: Dataset, corrections: Corrections, numbers: Collection[int], shortfalls: dict[int, Shortfall]
) -> Corrections:
    """Once these decisions have been dealt with. Others before them go on waiting."""
    last = max([corrections.applied, *numbers])
    log = entries(dataset, min([corrections.applied + 1, *corrections.waiting]) - 1)
    left = [d.number for d in standing(log) if d.number < last and not corrections.reflects(d.number)]
    update = {"applied": last, "waiting": [number for number in left if number not in numbers]}
    return corrections.model_copy(update=update | {"shortfalls": corrections.shortfalls | shortfalls})


def entries(dataset: Dataset, after: int = 0) -> list[Decision]:
    return [entry_of(dataset, number) for number in _numbers(dataset) if number > after]


def entry_of(dataset: Dataset, number: int) -> Decision:
    return load(dataset.store, _path(number), Decision)


def standing(log: Sequence[Decision]) -> list[Decision]:
    undone = {int(entry.targets[0]) for entry in log if entry.action == "undo"}
    return [entry for entry in log if entry.action in get_args(Action) and entry.number not in undone]


def recipes_of(ledger: pa.Table) -> dict[str, str]:
    return dict(zip(ledger["source_id"].to_pylist(), ledger["recipe"].to_pylist(), strict=True))


def append(dataset: Dataset, entry: Decision, check: Callable[[int], None] = lambda _: None) -> Decision:
    """`check` is given the number of the entry that this one would follow."""
    while True:
        last = max(_numbers(dataset), default=0)
        check(last)
        entry = entry.model_copy(update={"number": last + 1})
        path = _path(entry.number)
        # A bucket may report a conflict on repeating a request whose first try landed.
        if dataset.store.create(path, encode(entry)) or dataset.store.read(path) == encode(entry):
            return entry


def _split_off(snapshot: Snapshot, ledger: pa.Table, who: str) -> set[str]:
    """The tracklets that a steward no longer takes for part of their person, though that is not applied yet."""
    splits = [d for d in pending(snapshot.dataset, snapshot) if d.action == "split" and d.who == who]
    recipes = recipes_of(ledger.filter(is_in(ledger, "source_id", {id_ for d in splits for id_ in d.recipes})))
    return {target for d in splits if not rebuilt_since(d.recipes, recipes) for target in d.targets}


def _numbers(dataset: Dataset) -> list[int]:
    return sorted(int(match[1]) for match in map(_ENTRY.fullmatch, dataset.store.sizes("decisions")) if match)


def _path(number: int) -> str:
    return f"decisions/{number:06d}.json"
