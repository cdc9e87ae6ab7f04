"""The ledger as the page lists it: searchable, with what needs attention first."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.review.lazy import Lazy
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.schema import is_in
from facemill.storage.steward.erased import plain_name

_SEARCHED = ["source_id", "title", "person", "searched_name", "origin", "author", "licence", "outcome"]
_OTHERS = ["kind", "reason", "samples", "consent_reference", "consent_scope", "consent_expires", "copy_of"]
_FILE = ["size_bytes", "width", "height"]
_WELL_KNOWN = re.compile(
    r"(cc0|cc[ -]by([ -]nc)?([ -](sa|nd))?)([ -]\d\.\d( [a-z]{2})?)?|public[ -]domain"
    r"|creative commons attribution license \(reuse allowed\)",
    re.IGNORECASE,
)


def shown_terms(text: str, terms: str, names: bool) -> str:
    """Without `names`, only well-known licences are quoted: what a user typed may say who signed it."""
    if names or (terms == "licence" and _WELL_KNOWN.fullmatch(text)):
        return text
    return "Own terms" if terms == "licence" else ""


class SourceList:
    def __init__(self, snapshot: Snapshot, permission: Permission) -> None:
        rows = snapshot.ledger(_SEARCHED + _OTHERS + _FILE)
        timed = [name for name, kind in KINDS.items() if kind.has_time]
        rows = rows.append_column("has_time", is_in(rows, "kind", timed))
        expired = is_in(rows, "source_id", permission.without_consent).to_numpy()
        licence, consent = (pc.not_equal(rows[name], "").to_numpy() for name in ("licence", "consent_reference"))
        terms = np.select([expired, consent, licence], [0, 1, 2], 3)
        held = rows["samples"].to_numpy() > 0
        troubled = is_in(rows, "outcome", ["failed", "partial", "gone"]).to_numpy()
        urgency = np.select([held & (terms % 3 == 0), troubled, held], [0, 1, 2], 3)
        rows = rows.append_column("terms", pa.array(["expired", "consent", "licence", "none"]).take(terms))
        self.rows = rows.take(np.argsort(urgency, kind="stable"))
        self._searched = Lazy(self._plain_text)

    def matching(self, text: str) -> pa.Table:
        """Names are compared as `facemill erase` compares them."""
        return self.rows.filter(pc.match_substring(self._searched(), plain_name(text))) if text else self.rows

    def by_id(self, source_ids: Collection[str]) -> dict[str, dict[str, Any]]:
        rows = self.rows.filter(is_in(self.rows, "source_id", set(source_ids)))
        return {row["source_id"]: row for row in self.named(rows)}

    @staticmethod
    def named(rows: pa.Table) -> list[dict[str, Any]]:
        """With the `name` that each goes by."""
        return [
            row | {"name": row["person"] or row["title"] or PureWindowsPath(row["origin"]).name or row["source_id"]}
            for row in rows.to_pylist()
        ]

    def terms(self, names: bool) -> list[tuple[str, str, int]]:
        """Sources with samples, counted by what permits their use and by the licence or the consent's scope."""
        rows = self.rows.filter(pc.greater(self.rows["samples"], 0))
        named = pc.if_else(pc.equal(rows["terms"], "licence"), rows["licence"], rows["consent_scope"])
        found = Counter(zip(rows["terms"].to_pylist(), named.to_pylist(), strict=True))
        counted: Counter[tuple[str, str]] = Counter()
        for (terms, text), count in found.items():
            counted[terms, shown_terms(text, terms, names)] += count
        return [(terms, name, count) for (terms, name), count in counted.most_common()]

    def _plain_text(self) -> pa.Array:
        joined = pc.binary_join_element_wise(*(self.rows[name] for name in _SEARCHED), "\0")
        return pa.array(map(plain_name, joined.to_pylist()), pa.large_string())
