"""The list of people: who is in it, in what order, and how far the stewards have come."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.plurals import counted
from facemill.review.index import Integers, Mask
from facemill.review.requests import PeopleFilter, PeopleRequest
from facemill.review.sheets import Row
from facemill.storage.selection.settings import SelectionSettings

if TYPE_CHECKING:
    from facemill.review.view import SnapshotView

_AROUND = 200


@dataclass(frozen=True)
class Matches:
    """The samples that a selection keeps."""

    keys: pa.ChunkedArray
    people: Integers
    """The number of each one's person."""
    counts: Integers
    """By person."""


class PeopleList:
    """`checked` is the digests that stewards have marked."""

    def __init__(self, view: "SnapshotView") -> None:
        self._view = view
        self._matches = lru_cache(2)(self._select)
        self._found = lru_cache(4)(self._search)
        self._ranked = lru_cache(4)(self._rank)
        self._is_checked = lru_cache(1)(self._mark)

    def page(self, wanted: PeopleRequest, checked: frozenset[int] = frozenset()) -> Row:
        order, is_checked, selection = self._order(wanted, checked), self._is_checked(checked), wanted.selection()
        matches = self._matches(selection) if selection else None
        numbers = order[wanted.start : wanted.start + wanted.count].tolist()
        keys = [matches.keys.filter(matches.people == number) if matches else None for number in numbers]
        people = self._view.outlines(numbers, keys)
        named = order == self._view.index().number_of(wanted.at) if wanted.at else np.zeros(0, bool)
        resumable = named if named.any() else ~is_checked[order]
        return {
            "total": len(order),
            "items": [person | {"checked": bool(is_checked[n])} for person, n in zip(people, numbers, strict=True)],
            "resume": int(resumable.argmax()) if len(order) else 0,
            "matching": int(matches.counts[order].sum()) if matches else None,
            "sources": self._view.matching(wanted.text).num_rows if wanted.text and not len(order) else 0,
            **self.progress(checked),
        }

    def progress(self, checked: frozenset[int]) -> Row:
        is_checked = self._is_checked(checked)
        return {"checked": int(is_checked.sum()), "people": len(is_checked)}

    def around(self, wanted: PeopleFilter, label: str, checked: frozenset[int]) -> list[str]:
        """The labels before and after one, which is itself listed whether or not it passes the filter."""
        person = self._view.number_of(label)
        order = self._order(wanted, checked, also=[person])
        place = int(np.flatnonzero(order == person)[0])
        return list(self._view.index().ids.take(order[max(0, place - _AROUND) : place + _AROUND + 1]).to_pylist())

    def matching_keys(self, wanted: PeopleFilter, checked: frozenset[int]) -> tuple[list[str], str]:
        """The selected samples of the people listed, and the words for them in the log. A search may be a name."""
        selection, order = wanted.selection(), self._order(wanted, checked)
        matches = self._matches(selection)
        some = len(order) < np.count_nonzero(matches.counts)
        words = f"{selection}, of {counted(len(order), 'people')}" if some else str(selection)
        return matches.keys.filter(np.isin(matches.people, order)).to_pylist(), words

    def _order(self, wanted: PeopleFilter, checked: frozenset[int], also: Collection[int] = ()) -> Integers:
        kept, selection = self._found(wanted.text, wanted.new).copy(), wanted.selection()
        if selection:
            kept &= self._matches(selection).counts > 0
        if wanted.progress:
            kept &= self._is_checked(checked) == (wanted.progress == "checked")
        kept[list(also)] = True
        order = self._ranked(wanted.sort, selection)
        return order[kept[order]]

    def _rank(self, sort: str, selection: SelectionSettings) -> Integers:
        index = self._view.index()
        samples = self._matches(selection).counts if selection else index.samples
        keys = {"doubt": -index.doubt, "most": -samples, "fewest": samples, "source": np.zeros(len(samples))}
        return np.argsort(keys[sort], kind="stable")

    def _search(self, text: str, new: bool) -> Mask:
        view, index = self._view, self._view.index()
        kept = np.ones(len(index.ids), bool)
        if text:
            part = text.lower()
            successors = [now for old, now in view.labels().successors.items() if part in old]
            kept = index.in_sources(view.matching(text)["source_id"]) | index.is_in(successors)
            kept |= np.asarray(pc.match_substring(index.ids, part))
        if new and (changes := view.changes()):
            kept &= index.is_in(changes.people.how)
        return kept

    def _select(self, selection: SelectionSettings) -> Matches:
        from facemill.storage.selection.select import select

        ids = self._view.index().ids
        rows = select(self._view.snapshot, selection, self._view.permission).samples(["key", "identity_id"])
        people = pc.index_in(rows["identity_id"], ids).to_numpy().astype(np.int64)
        return Matches(rows["key"], people, np.bincount(people, minlength=len(ids)))

    def _mark(self, checked: frozenset[int]) -> Mask:
        return np.isin(self._view.index().digests, np.fromiter(checked, np.uint64))
