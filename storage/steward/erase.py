"""Carrying out an erasure: the order, a snapshot without the faces, the purge of every other copy, the receipt.

The order comes first. From then on every writer refuses what it names, and any run can finish the steps after it.
"""

import uuid
from datetime import UTC, datetime

import pyarrow.compute as pc

from facemill.common.progress import UNWATCHED, Progress
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.decided import forget
from facemill.storage.layout import DATA_FOLDERS, is_own, own_files
from facemill.storage.people.derive import of_present
from facemill.storage.steward.erased import (
    Erased,
    ErasureOrder,
    ErasureScope,
    load_erased,
    order_path,
    orders,
    receipt_path,
    unfinished,
)
from facemill.storage.steward.journal import Signed, encode, load, signature
from facemill.storage.steward.names import RECORD_FOLDERS, ErasedNames
from facemill.storage.steward.plan import ErasurePlan
from facemill.storage.steward.purge import purge_data, purge_downloads, purge_names, purge_returned, purge_staging
from facemill.storage.steward.scope import delete_mask, grow, live_entries, staged_sources
from facemill.storage.steward.seen import purge_seen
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


def erase(plan: ErasurePlan, who: str, why: str = "", progress: Progress = UNWATCHED) -> list[Receipt]:
    """Carry out `plan`, after any erasure that was interrupted."""
    dataset = plan.dataset
    due = {order.erasure_id: order for order in (*unfinished(dataset), *plan.earlier)}
    if plan.scope != ErasureScope():
        order = ErasureOrder(
            erasure_id=f"{datetime.now(UTC):%Y%m%d}-{uuid.uuid4().hex[:8]}",
            who=signature(who),
            why=why and ErasedNames(live_entries(dataset.head()), plan.samples.keys()).strike(why),
            basis=plan.basis,
            asked=plan.asked,
            scope=plan.scope,
            samples=sum(plan.samples.values()),
        )
        dataset.store.write(order_path(order.erasure_id), encode(order))
        due[order.erasure_id] = order
    return [_finish(dataset, erasure_id, progress) for erasure_id in due]


def finish_erasures(dataset: Dataset) -> list[Receipt]:
    """Finish those that were interrupted, and purge again after all the others."""
    purge_again(dataset)
    return [_finish(dataset, order.erasure_id, UNWATCHED) for order in unfinished(dataset)]


def purge_again(dataset: Dataset) -> None:
    """Remove what a writer put down after an erasure had passed, and was killed before it could take back."""
    if (scope := load_erased(dataset).scope) != ErasureScope():
        purge_returned(dataset.head(), scope)
    for receipt in receipts(dataset):
        purge_data(dataset.recorded(receipt.snapshot), frozenset(receipt.sources + receipt.trimmed))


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
    order = load(store, order_path(erasure_id), ErasureOrder)
    scope, ids = order.scope, order.scope.sources | order.scope.trimmed

    progress.start("Removing older copies", None)
    purge_data(clean, ids)
    purge_names(clean, scope)
    dataset.on_head(lambda head: purge_seen(head, scope))
    staged = purge_staging(dataset.head(), scope)
    purge_downloads(dataset, ids | scope.denylist | staged)
    store.delete(own_files(store, "cache"))
    for folder in (*RECORD_FOLDERS, *DATA_FOLDERS, "staging", "cache"):
        store.purge(folder, is_own)
    if receipt:
        return receipt
    receipt = Receipt(
        **order.model_dump(include={"erasure_id", "basis", "who", "when", "why", "samples"}),
        finished=datetime.now(UTC),
        snapshot=clean.number,
        sha256=clean.sha256,
        sources=sorted(scope.sources),
        trimmed=sorted(scope.trimmed),
        identities=sorted(scope.identities),
        uses=uses_of(dataset, ids),
    )
    store.create(receipt_path(erasure_id), encode(receipt))
    return load(store, receipt_path(erasure_id), Receipt)


def _commit_without(dataset: Dataset, erasure_id: str) -> Snapshot:
    def change(draft: Draft) -> None:
        order, live = load(draft.store, order_path(erasure_id), ErasureOrder), live_entries(draft.base)
        # A build that had not yet seen the order may have landed more of the same person since it was planned.
        scope, _ = grow(draft.base, live, order.scope)
        ids = scope.sources | scope.trimmed
        names = ErasedNames(live, ids)  # before the ledger forgets them, since a rerun could not know them
        licences = names.reworded_licences(live)
        scope |= ErasureScope(reworded=licences.keys() - ids)
        if scope != order.scope:
            draft.store.write(order_path(erasure_id), encode(order.model_copy(update={"scope": scope})))
        names.strike_from_records(draft.store, ids)
        draft.rewrite(ids, lambda rows: rows.filter(pc.invert(delete_mask(rows, scope))))
        forget(draft, ids)
        staged = [source for id_, source in staged_sources(draft.base).items() if id_ in scope.sources]
        draft.put_sources(map(Erased(scope).redact, [*draft.snapshot.sources(ids).values(), *staged]))
        draft.put_suggestions(of_present(draft.snapshot.suggestions(), draft.snapshot))
        draft.set_fields({id_: {"licence": licence} for id_, licence in licences.items()})

    # Always a snapshot: it sends back every writer that began before the order, and makes their files safe to delete.
    return commit(dataset, "erase", change, always=True)


def _receipt(dataset: Dataset, erasure_id: str) -> Receipt | None:
    try:
        return load(dataset.store, receipt_path(erasure_id), Receipt)
    except FileNotFoundError:
        return None
