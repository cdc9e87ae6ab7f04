"""Which samples may be used. Export, training, evaluation, the review page and `facemill.open` all ask here."""

from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.purposes import rules_out_training, scope_fault, today
from facemill.storage.schema import is_in
from facemill.storage.steward.erased import load_erased

Purpose = Literal["training", ""]

CONSENT_COLUMNS = ["consent_reference", "consent_scope", "consent_expires", "consent_withdrawn"]


def ended(ledger: pa.Table) -> pa.ChunkedArray:
    """A mask of the ledger rows whose consent was withdrawn or has expired. It holds through its last day, in UTC."""
    return pc.or_(pc.less(ledger["consent_expires"], today()).fill_null(False), ledger["consent_withdrawn"])


def without_consent(snapshot: Snapshot, purpose: Purpose = "") -> set[str]:
    """The sources whose consent has ended, or does not cover the dataset's required scope or this `purpose`."""
    ledger = snapshot.ledger(["source_id", *CONSENT_COLUMNS])
    required = snapshot.manifest.settings.get("capture", {}).get("required_scope", "")
    outside = [
        scope
        for scope in pc.unique(ledger["consent_scope"]).to_pylist()
        if scope and (scope_fault(scope, required) or (purpose and rules_out_training(scope)))
    ]
    return set(ledger["source_id"].filter(pc.or_(ended(ledger), is_in(ledger, "consent_scope", outside))).to_pylist())


def usable(dataset: Dataset, rows: pa.Table, purpose: Purpose = "") -> pa.Table:
    """The samples or tracklets that may be used now, from whichever snapshot. `rows` needs `source_id`."""
    return Permission(dataset, purpose).filter(rows)


class Permission:
    """What the newest snapshot and the erasures allow at this moment, for a reader that filters many tables."""

    def __init__(self, dataset: Dataset, purpose: Purpose = "") -> None:
        self._scope = load_erased(dataset).scope
        self.erased = self._scope.sources
        self.without_consent = dataset.on_head(lambda head: without_consent(head, purpose)) - self.erased

    def barred(self, rows: pa.Table) -> pa.ChunkedArray:
        barred = is_in(rows, "source_id", self.erased | self.without_consent)
        if "identity_id" in rows.column_names:  # an erasure that is under way has not yet removed their files
            barred = pc.or_(barred, is_in(rows, "identity_id", self._scope.identities))
        return barred

    def filter(self, rows: pa.Table) -> pa.Table:
        barred = self.barred(rows)
        return rows.filter(pc.invert(barred)) if pc.any(barred).as_py() else rows
