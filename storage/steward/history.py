"""One timeline of a dataset's snapshots, decisions, approvals, uses and erasures."""

from collections.abc import Iterator
from datetime import datetime

from facemill.common.plurals import counted
from facemill.storage.dataset import Dataset
from facemill.storage.layout import DATA_FOLDERS, own_files
from facemill.storage.records import Record
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.decisions import Decision, entries, states
from facemill.storage.steward.erased import orders, unfinished
from facemill.storage.steward.uses import uses

_SHOWN_TARGETS = 3
_WORDS = {"restore": "restore from decision", "revert": "revert to snapshot"}


class Event(Record):
    when: datetime
    kind: str
    what: str
    who: str = ""
    why: str = ""


def history(dataset: Dataset, limit: int | None = None) -> list[Event]:
    """The latest `limit` events, oldest first."""
    latest = slice(-limit if limit else None, None)
    events = [*_snapshots(dataset, latest), *_decisions(dataset)]
    for approval in approvals(dataset):
        what = f"snapshot {approval.snapshot} ({approval.sha256[:12]}){', automatically' * approval.automatic}"
        events.append(Event(when=approval.when, kind="approval", what=what, who=approval.who, why=approval.why))
    for use in uses(dataset):
        what = f"{use.what} from snapshot {use.snapshot}, at {use.where}".strip()
        events.append(Event(when=use.when, kind=use.kind, what=what, who=use.who))
    interrupted = unfinished(dataset)
    for order in orders(dataset):
        what = f"{order.erasure_id}: {counted(order.samples, 'samples')}, by {order.basis}"
        what += ", UNFINISHED" * (order in interrupted)
        events.append(Event(when=order.when, kind="erasure", what=what, who=order.who, why=order.why))
    return sorted(events, key=lambda event: event.when)[latest]


def _snapshots(dataset: Dataset, which: slice) -> Iterator[Event]:
    present = {file.path for file in dataset.snapshot().manifest.files}
    present.update(own_files(dataset.store, *DATA_FOLDERS))
    for number in dataset.numbers()[which]:
        snapshot = dataset.recorded(number)
        manifest = snapshot.manifest
        closed = not present.issuperset(file.path for file in manifest.files)
        what = f"{number} ({snapshot.sha256[:12]}): {manifest.operation}, {counted(manifest.samples, 'samples')}"
        assert manifest.created
        yield Event(when=manifest.created, kind="snapshot", what=what + "; can no longer be opened" * closed)


def _decisions(dataset: Dataset) -> Iterator[Event]:
    log = entries(dataset)
    by_number = {status.decision.number: status for status in states(dataset, log)}
    for entry in log:
        what = f"{entry.number}: {describe(entry)}"
        if (status := by_number.get(entry.number)) and status.state != "applied":
            state = "pending" if status.state == "waiting" else status.state
            what += f" ({state}. {status.note})" if status.note else f" ({state})"
        elif entry.action == "apply" and any(by_number[int(n)].state == "waiting" for n in entry.targets):
            what += " (unfinished)"
        yield Event(when=entry.when, kind="decision", what=what, who=entry.who, why=entry.why)


def describe(entry: Decision) -> str:
    more = len(entry.targets) - _SHOWN_TARGETS
    targets = ", ".join(entry.targets[:_SHOWN_TARGETS]) + (f" and {more:,} more" if more > 0 else "")
    action = _WORDS.get(entry.action, entry.action.replace("_", " "))
    text = " ".join(filter(None, [action, entry.licence and f"'{entry.licence}' for", targets]))
    text += f" where {entry.where}" * bool(entry.where)
    return text + f", {counted(entry.samples, 'samples')}" * bool(entry.samples and entry.action != "licence")
