"""Turning waiting decisions into one new snapshot."""

from collections.abc import Collection, Sequence
from typing import cast

from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import Record
from facemill.storage.steward.decisions import (
    Action,
    Decision,
    Proposal,
    append,
    entries,
    pending,
    propose,
    record,
    settled,
    standing,
)
from facemill.storage.steward.editor import Editor
from facemill.storage.steward.journal import signature


class Applied(Record):
    snapshot: int
    applied: list[Decision] = []
    """Wholly or in part."""
    stale: list[Decision] = []
    """Skipped, as nothing of them could be done."""
    notes: dict[int, str] = {}
    """What was not done of a decision and why, by its number."""
    removed: int = 0
    restored: int = 0
    """Samples."""


def apply_decisions(dataset: Dataset, who: str, numbers: Collection[int] | None = None) -> Applied:
    """Apply the waiting decisions, or only those with these `numbers`."""
    if not (asked := [d for d in pending(dataset) if numbers is None or d.number in numbers]):
        return Applied(snapshot=dataset.snapshot().number)
    targets = [str(decision.number) for decision in asked]
    append(dataset, Decision(action="apply", targets=targets, who=signature(who)))
    counts: dict[str, int] = {}

    def change(draft: Draft) -> None:
        counts.clear()
        if due := [d for d in pending(dataset, draft.base) if str(d.number) in targets]:
            editor = Editor(draft.base, [Proposal(decision) for decision in due])
            counts.update(removed=int(editor.removed.sum()), restored=int(editor.restored.sum()))
            editor.store(draft)
            corrections = draft.snapshot.manifest.corrections
            draft.correct(settled(dataset, corrections, {decision.number for decision in due}, editor.shortfalls))

    head = commit(dataset, "review", change)
    # From the snapshot, since a colleague's Apply may have got to some of them first.
    stands = {decision.number for decision in standing(entries(dataset, asked[0].number - 1))}
    short = {d.number: found for d in asked if (found := head.manifest.corrections.shortfalls.get(d.number))}
    state = {number: short[number].state if number in short else "applied" for number in stands}
    return Applied(
        snapshot=head.number,
        applied=[d for d in asked if state.get(d.number) in ("applied", "partly applied")],
        stale=[d for d in asked if state.get(d.number) == "skipped"],
        notes={number: shortfall.note for number, shortfall in short.items()},
        **counts,
    )


def apply_now(dataset: Dataset, proposals: Sequence[Proposal]) -> Applied:
    """Log some decisions and apply them. Any others go on waiting."""
    numbers = [record(dataset, proposal).number for proposal in proposals]
    return apply_decisions(dataset, proposals[0].decision.who, numbers)


def decide_now(
    dataset: Dataset, decisions: Sequence[tuple[str, Sequence[str]]], who: str, why: str = "", licence: str = ""
) -> Applied:
    """`decisions` are each an action with its targets."""
    head = dataset.snapshot()
    return apply_now(dataset, [propose(head, cast(Action, a), own, who, why, licence=licence) for a, own in decisions])


def record_licence(dataset: Dataset, licence: str, source_ids: Sequence[str], who: str, why: str = "") -> Applied:
    return decide_now(dataset, [("licence", source_ids)], who, why, licence)
