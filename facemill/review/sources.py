"""The ledger as the page lists it: searchable, with what needs attention first."""

from collections import Counter
from collections.abc import Collection
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot
from facemill.storage.schema import is_in
from facemill.storage.steward.checks import today

_SEARCHED = ["source_id", "title", "person", "searched_name", "origin", "author", "licence", "outcome"]
_OTHERS = ["kind", "reason", "samples", "consent_reference", "consent_scope", "consent_expires", "copy_of"]
_FILE = ["size_bytes", "width", "height"]


class SourceList:
    def __init__(self, snapshot: Snapshot) -> None:
        rows = snapshot.ledger(_SEARCHED + _OTHERS + _FILE)
        expired = pc.fill_null(pc.less(rows["consent_expires"], today()), False).to_numpy()
        licence, consent = (pc.not_equal(rows[name], "").to_numpy() for name in ("licence", "consent_reference"))
        terms = np.select([expired, consent, licence], [0, 1, 2], 3)
        held = rows["samples"].to_numpy() > 0
        troubled = is_in(rows, "outcome", ["failed", "partial", "gone"]).to_numpy()
        urgency = np.select([held & (terms % 3 == 0), troubled, held], [0, 1, 2], 3)
        rows = rows.append_column("terms", pa.array(["expired", "consent", "licence", "none"]).take(terms))
        self.rows = rows.take(np.argsort(urgency, kind="stable"))

    def matching(self, text: str) -> pa.Table:
        if not text:
            return self.rows
        found = (pc.match_substring(self.rows[name], text, ignore_case=True) for name in _SEARCHED)
        return self.rows.filter(reduce(pc.or_, found))

    def by_id(self, source_ids: Collection[str]) -> dict[str, dict[str, Any]]:
        rows = self.rows.filter(is_in(self.rows, "source_id", set(source_ids)))
        return {row["source_id"]: row for row in rows.to_pylist()}

    def terms(self) -> list[tuple[str, str, int]]:
        """Sources with samples, counted by what permits their use and by the licence or the consent's scope."""
        rows = self.rows.filter(pc.greater(self.rows["samples"], 0))
        named = pc.if_else(pc.equal(rows["terms"], "licence"), rows["licence"], rows["consent_scope"])
        counted = Counter(zip(rows["terms"].to_pylist(), named.to_pylist(), strict=True))
        return [(terms, name, count) for (terms, name), count in counted.most_common()]
