"""Which samples may be used. Export, training, evaluation, the review page and `facemill.open` all ask here."""

import re
from datetime import UTC, date, datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.schema import is_in
from facemill.storage.steward.erased import load_erased

Purpose = Literal["training", ""]

CONSENT_COLUMNS = ["consent_reference", "consent_scope", "consent_expires", "consent_withdrawn"]
_NEGATION = r"\b(?:no|not|non|never|nor|except|excluding|excluded|without|unless|forbidden|prohibited)\b"


def today() -> date:
    return datetime.now(UTC).date()


def scope_fault(scope: str, required: str) -> str:
    """Why a consent's scope does not state each of the `required` purposes, or nothing if it does."""
    if not (wanted := _purposes(required)):
        return ""
    if re.search(_NEGATION, scope.casefold()):
        return f"the consent's scope, '{scope}', is not understood: list only the purposes agreed to, with commas"
    if lacking := sorted(wanted - _purposes(scope)):
        return f"the consent's scope, '{scope}', does not list '{lacking[0]}' as a purpose of its own"
    return ""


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
        if scope and (scope_fault(scope, required) or (purpose and _rules_out_training(scope)))
    ]
    return set(ledger["source_id"].filter(pc.or_(ended(ledger), is_in(ledger, "consent_scope", outside))).to_pylist())


def usable(dataset: Dataset, rows: pa.Table, purpose: Purpose = "") -> pa.Table:
    """The samples or tracklets that may be used now, from whichever snapshot. `rows` needs `source_id`."""
    return Permission(dataset, purpose).filter(rows)


class Permission:
    """What the newest snapshot and the erasures allow at this moment, for a reader that filters many tables."""

    def __init__(self, dataset: Dataset, purpose: Purpose = "") -> None:
        self._scope = load_erased(dataset).reach
        self.erased = self._scope.sources
        self.without_consent = dataset.on_head(lambda head: without_consent(head, purpose)) - self.erased

    def filter(self, rows: pa.Table) -> pa.Table:
        barred = is_in(rows, "source_id", self.erased | self.without_consent)
        if "identity_id" in rows.column_names:  # an erasure that is under way has not yet removed their files
            barred = pc.or_(barred, is_in(rows, "identity_id", self._scope.identities))
        return rows.filter(pc.invert(barred)) if pc.any(barred).as_py() else rows


def _purposes(text: str) -> set[str]:
    parts = re.split(r"[,;/&+\n]|\band\b", text.casefold())
    return {" ".join(re.findall(r"\w+", part)) for part in parts} - {""}


def _rules_out_training(scope: str) -> bool:
    return bool(
        re.search(rf"{_NEGATION}[^.;]*\btrain|\btraining\W+(?:is\W+)?{_NEGATION}\W+(?:allow|permit)", scope.casefold())
    )
