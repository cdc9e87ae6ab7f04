"""Carrying out an erasure: the order, a snapshot without the faces, the sweep of every other copy, the receipt.

The order comes first. From then on every writer refuses what it names, and any run can finish the steps after it.
"""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import PurePath

import pyarrow.compute as pc

from facemill.common.progress import UNWATCHED, Progress
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.layout import own_files
from facemill.storage.steward.erased import (
    Erased,
    Order,
    Reach,
    load_erased,
    order_path,
    orders,
    receipt_path,
    unfinished,
)
from facemill.storage.steward.journal import Signed, encode, load, signature, strike, strike_from_records
from facemill.storage.steward.plan import Plan, doomed
from facemill.storage.steward.reach import Entry, grow, live_entries
from facemill.storage.steward.sweep import sweep_data, sweep_downloads, sweep_names, sweep_returned, sweep_staging
from facemill.storage.steward.uses import Use, uses_of


class Receipt(Signed):
    """Proof of an erasure that can be passed on: it holds ids, and no name of anyone erased."""

    erasure_id: str
    basis: str
    finished: datetime
    snapshot: int
    """The first snapshot without the faces."""
    sha256: str
    samples: int
    sources: list[str]
    trimmed: list[str]
    identities: list[str]
    uses: list[Use]
    """Exports and training runs that read these sources. They are outside the dataset, and are not changed."""


def erase(plan: Plan, who: str, why: str = "", progress: Progress = UNWATCHED) -> list[Receipt]:
    """Carry out `plan`, after any erasure that was interrupted."""
    dataset = plan.dataset
    due = {order.erasure_id: order for order in (*unfinished(dataset), *plan.earlier)}
    if plan.reach != Reach():
        names = _names(plan.sources)
        order = Order(
            erasure_id=f"{datetime.now(UTC):%Y%m%d}-{uuid.uuid4().hex[:8]}",
            who=signature(who),
            why=strike(why, names),
            basis=plan.basis,
            asked=plan.asked,
            reach=plan.reach,
            samples=sum(plan.samples.values()),
        )
        dataset.store.write(order_path(order.erasure_id), encode(order))
        due[order.erasure_id] = order
    return [_finish(dataset, erasure_id, progress) for erasure_id in due]


def finish_erasures(dataset: Dataset) -> list[Receipt]:
    """Finish those that were interrupted, and sweep again after all the others."""
    sweep_again(dataset)
    return [_finish(dataset, order.erasure_id, UNWATCHED) for order in unfinished(dataset)]


def sweep_again(dataset: Dataset) -> None:
    """Remove what a writer put down after an erasure had passed, and was killed before it could take back."""
    if (reach := load_erased(dataset).reach) != Reach():
        sweep_returned(dataset.head(), reach)
    for receipt in receipts(dataset):
        sweep_data(dataset.recorded(receipt.snapshot), frozenset(receipt.sources + receipt.trimmed))


def receipts(dataset: Dataset) -> list[Receipt]:
    found = [_receipt(dataset, order.erasure_id) for order in orders(dataset)]
    return [receipt for receipt in found if receipt]


def _finish(dataset: Dataset, erasure_id: str, progress: Progress) -> Receipt:
    store = dataset.store
    if receipt := _receipt(dataset, erasure_id):
        clean = dataset.recorded(receipt.snapshot)
    else:
        progress.start("Rewriting shards", None)
        clean = _commit_without(dataset, erasure_id)
    order = load(store, order_path(erasure_id), Order)
    reach, ids = order.reach, order.reach.sources | order.reach.trimmed

    progress.start("Removing older copies", None)
    sweep_data(clean, ids)
    sweep_names(clean, reach.bars)
    staged = sweep_staging(dataset.head(), reach)
    sweep_downloads(dataset, ids | reach.bars | staged)
    store.delete(own_files(store, "cache"))
    if receipt:
        return receipt
    receipt = Receipt(
        **order.model_dump(include={"erasure_id", "basis", "who", "when", "why", "samples"}),
        finished=datetime.now(UTC),
        snapshot=clean.number,
        sha256=clean.sha256,
        sources=sorted(reach.sources),
        trimmed=sorted(reach.trimmed),
        identities=sorted(reach.identities),
        uses=uses_of(dataset, ids),
    )
    store.create(receipt_path(erasure_id), encode(receipt))
    return load(store, receipt_path(erasure_id), Receipt)


def _commit_without(dataset: Dataset, erasure_id: str) -> Snapshot:
    def change(draft: Draft) -> None:
        order, live = load(draft.store, order_path(erasure_id), Order), live_entries(draft.base)
        # A build that had not yet seen the order may have landed more of the same person since it was planned.
        reach = grow(draft.base, live, order.reach)
        if reach != order.reach:
            draft.store.write(order_path(erasure_id), encode(order.model_copy(update={"reach": reach})))
        ids = reach.sources | reach.trimmed
        # Before the ledger forgets the names, since a rerun could not know them.
        strike_from_records(draft.store, _names([live[id_] for id_ in ids & live.keys()]), ids)
        draft.rewrite(ids, lambda rows: rows.filter(pc.invert(doomed(rows, reach))))
        draft.put_sources(map(Erased(reach).redact, draft.snapshot.sources(ids).values()))

    # Always a snapshot: it sends back every writer that began before the order, and makes their files safe to delete.
    return commit(dataset, "erase", change, always=True)


def _names(entries: Sequence[Entry]) -> set[str]:
    """All that a steward may have called these sources and people in a note."""
    people = {name for entry in entries for name in (entry.person, entry.searched_name)}
    parts = {part for name in people for part in name.replace("_", " ").split() if len(part) > 2}
    videos = [entry for entry in entries if entry.kind == "video"]
    titles = {text for entry in videos for text in (entry.title, entry.origin, PurePath(entry.origin).stem)}
    return people | parts | {title for title in titles if len(title) > 2 and not title.isdigit()}


def _receipt(dataset: Dataset, erasure_id: str) -> Receipt | None:
    try:
        return load(dataset.store, receipt_path(erasure_id), Receipt)
    except FileNotFoundError:
        return None
