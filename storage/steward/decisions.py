"""The decision log. Entries are numbered by create-if-absent, so an undo and an apply always have one order."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.schema import LOCATED, is_in, stack
from facemill.storage.steward.journal import Signed, encode, load, signature

Action = Literal["reject_sample", "reject_tracklet", "reject_source", "split", "merge", "distinct", "licence"]

_ENTRY = re.compile(r"decisions/(\d{6,})\.json")
_TARGETS = {
    "reject_sample": "key",
    "reject_tracklet": "tracklet_id",
    "split": "tracklet_id",
    "merge": "identity_id",
    "distinct": "identity_id",
}
_NOUNS = {"key": "sample", "tracklet_id": "tracklet", "identity_id": "person", "source_id": "source"}


class Decision(Signed):
    number: int = 0
    action: Action | Literal["undo", "apply"]
    """An `undo` targets a decision's number. An `apply` closes the decisions before it to undoing."""
    targets: list[str] = []
    licence: str = ""
    snapshot: int = 0
    """The snapshot that was being looked at."""
    recipes: dict[str, str] = {}
    """The sources concerned, each with the recipe that had made its samples."""


def decide(
    snapshot: Snapshot, action: Action, targets: Sequence[str], who: str, why: str = "", *, licence: str = ""
) -> Decision:
    """Log a decision about things in `snapshot`. The dataset is unchanged until it is applied."""
    if action not in get_args(Action):
        raise UsageError(f"'{action}' is not a decision. The choices are {', '.join(get_args(Action))}.")
    targets = list(dict.fromkeys(targets))
    if len(targets) < 1 + (of_people := action in ("merge", "distinct")):
        raise UsageError("That decision needs two people or more." if of_people else "Nothing was chosen.")
    if action == "licence" and not licence.strip():
        raise UsageError("The licence is empty.")
    column = _TARGETS.get(action, "source_id")
    found = _find(snapshot, column, targets)
    known = set(pc.unique(found[column]).to_pylist())
    if unknown := [target for target in targets if target not in known]:
        raise UsageError(f"Snapshot {snapshot.number} has no {_NOUNS[column]} {unknown[0]}.")
    if action == "split" and len(pc.unique(found["identity_id"])) > 1:
        raise UsageError("The tracklets to split off must all belong to one person.")
    ledger = snapshot.ledger(["source_id", "recipe"])
    concerned = ledger.filter(pc.is_in(ledger["source_id"], pc.unique(found["source_id"]))).to_pydict()
    decision = Decision(
        action=action,
        targets=targets,
        who=signature(who),
        why=why,
        licence=licence.strip(),
        snapshot=snapshot.number,
        recipes=dict(zip(concerned["source_id"], concerned["recipe"], strict=True)),
    )
    return _append(snapshot.dataset, decision)


def undo(dataset: Dataset, number: int, who: str) -> Decision:
    def still_open(last: int) -> None:
        since = [entry for entry in entries(dataset, number - 1) if entry.number <= last]
        if number not in (decision.number for decision in standing(since)):
            raise UsageError(f"There is no decision {number}, or it has been undone already.")
        if any(entry.action == "apply" for entry in since):
            raise UsageError(f"Decision {number} has been applied, so it can no longer be undone.")

    return _append(dataset, Decision(action="undo", targets=[str(number)], who=signature(who)), still_open)


def close(dataset: Dataset, who: str) -> Decision:
    """Close every decision so far to undoing, before applying them."""
    return _append(dataset, Decision(action="apply", who=signature(who)))


def pending(dataset: Dataset) -> list[Decision]:
    """The decisions that stand and that the newest snapshot does not yet reflect, oldest first."""
    return standing(entries(dataset, dataset.head().manifest.corrections.applied))


def entries(dataset: Dataset, after: int = 0) -> list[Decision]:
    return [load(dataset.store, _path(number), Decision) for number in _numbers(dataset) if number > after]


def standing(log: Sequence[Decision]) -> list[Decision]:
    undone = {int(entry.targets[0]) for entry in log if entry.action == "undo"}
    return [entry for entry in log if entry.action not in ("undo", "apply") and entry.number not in undone]


def _find(snapshot: Snapshot, column: str, targets: Sequence[str]) -> pa.Table:
    if column == "source_id":
        ledger = snapshot.ledger(["source_id", "outcome"])
        return ledger.filter(pc.and_(is_in(ledger, column, targets), pc.not_equal(ledger["outcome"], "erased")))
    columns = sorted({column, "source_id", "identity_id"})
    return stack([rows.filter(is_in(rows, column, targets)) for rows in snapshot.tables(columns)], LOCATED, columns)


def _append(dataset: Dataset, entry: Decision, check: Callable[[int], None] = lambda _: None) -> Decision:
    """`check` is given the number of the entry that this one would follow."""
    while True:
        last = max(_numbers(dataset), default=0)
        check(last)
        entry = entry.model_copy(update={"number": last + 1})
        path = _path(entry.number)
        # A bucket may report a conflict on repeating a request whose first try landed.
        if dataset.store.create(path, encode(entry)) or dataset.store.read(path) == encode(entry):
            return entry


def _numbers(dataset: Dataset) -> list[int]:
    return sorted(int(match[1]) for match in map(_ENTRY.fullmatch, dataset.store.sizes("decisions")) if match)


def _path(number: int) -> str:
    return f"decisions/{number:06d}.json"
