"""Giving the people of a folder their pseudonyms, and knowing them again in later runs."""

import hashlib
import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.records import Source

TERMS = ("licence", "consent_reference", "consent_scope", "consent_expires", "consent_withdrawn")
_COLUMNS = (
    "source_id",
    "kind",
    "origin",
    "outcome",
    "person",
    "details",
    "group",
    "split",
    "identities",
    "settings",
    *TERMS,
)


@dataclass(frozen=True)
class KnownPerson:
    pseudonym: str
    """Given once, and kept in the `details` of each of the person's ledger rows."""
    identity_id: str
    """The pseudonym, unless a steward has since merged the person with another."""
    group: str
    known: bool


class FolderPeople:
    """The people that a ledger knows from photos and captures."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.rows: dict[str, dict[str, Any]] = {}
        """Ledger rows by id, with `details` parsed."""
        self.erased: set[str] = set()
        self._rows_of: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._by_name: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        for row in snapshot.ledger(_COLUMNS).to_pylist():
            if row["outcome"] == "erased":
                self.erased.add(row["source_id"])
            if not KINDS[row["kind"]].stated_labels or row["outcome"] == "erased":
                continue
            row["details"] = details = json.loads(row["details"] or "{}")
            if pseudonym := details.get("pseudonym"):
                if "stated" not in details:
                    details["stated"] = _was_stated(row)
                self.rows[row["source_id"]] = row
                self._rows_of[pseudonym].append(row)
                for key in _keys(row["person"], details, row["consent_reference"]):
                    self._by_name[key][pseudonym] = None

    def recognise(self, sources: Mapping[str, Sequence[Source]], place: Mapping[str, str]) -> dict[str, KnownPerson]:
        """Who each name stands for, given its sources and the `folder` and `collection` that they are in.

        The photos decide first, so that folders may be moved, renamed or swapped. A name with only new photos is known
        again in the same folder or collection, or under the same consent reference. Otherwise it is someone new.
        """
        pseudonyms = {name: found for name, own in sources.items() if (found := self._by_photos(own, name=name))}
        taken = set(pseudonyms.values())
        for name, own in sources.items():
            if name not in pseudonyms and (renamed := self._by_photos(own)) and renamed not in taken:
                pseudonyms[name] = renamed
                taken.add(renamed)
        for name, own in sources.items():
            if name not in pseudonyms:
                known = [p for key in _keys(name, place, own[0].consent_reference) for p in self._by_name.get(key, ())]
                pseudonyms[name] = next((p for p in known if p not in taken), None) or _new_pseudonym(name, own)
                taken.add(pseudonyms[name])
        return {name: self._as_now(pseudonym) for name, pseudonym in pseudonyms.items()}

    def rows_named(self, name: str, place: Mapping[str, str], consent_reference: str) -> list[dict[str, Any]]:
        """All the rows of whoever has this name here."""
        known = {p for key in _keys(name, place, consent_reference) for p in self._by_name.get(key, ())}
        return [row for pseudonym in sorted(known) for row in self.rows_of(pseudonym)]

    def rows_of(self, pseudonym: str) -> list[dict[str, Any]]:
        return self._rows_of.get(pseudonym, [])

    def _by_photos(self, sources: Sequence[Source], name: str | None = None) -> str | None:
        """Under the same name, one shared photo will do. Under another, it takes most of them."""
        ids = {source.source_id for source in sources}
        rows = [self.rows[id_] for id_ in sorted(ids) if id_ in self.rows]
        shared = Counter(row["details"]["pseudonym"] for row in rows if name in (None, row["person"]))
        for pseudonym, count in shared.most_common(1):
            fewer, more = sorted((len(ids), len(self._rows_of[pseudonym])))
            if name or (2 * count > fewer and (count > 1 or more <= 2)):
                return str(pseudonym)
        return None

    def _as_now(self, pseudonym: str) -> KnownPerson:
        rows = self.rows_of(pseudonym)
        identity = _commonest(id_ for row in rows for id_ in row["identities"]) or pseudonym
        group = _commonest(row["group"] for row in rows if identity in row["identities"])
        return KnownPerson(pseudonym, identity, group or pseudonym, bool(rows))


def _keys(name: str, place: Mapping[str, str], consent_reference: str) -> list[tuple[str, ...]]:
    within = {"collection": place.get("collection"), "folder": place.get("folder"), "consent": consent_reference}
    return [(kind, value, name) for kind, value in within.items() if value]


def name_in_folder(row: Mapping[str, Any]) -> str:
    """A stored photo's path from the folder that it was imported with."""
    name: str = row["origin"].removeprefix(row["details"].get("folder", "")).replace("\\", "/").lstrip("/")
    return unicodedata.normalize("NFC", name)


def _was_stated(row: Mapping[str, Any]) -> bool:
    """Format 1 did not record whether a sheet or a pattern named the person. It did if the path gives another name."""
    return row["person"] not in ("", name_in_folder(row).partition("/")[0])


def _new_pseudonym(name: str, sources: Sequence[Source]) -> str:
    """Salted with a photo's whole hash, of which shards show only a quarter, so a list of names does not undo it."""
    salt = min(source.content_sha256 for source in sources)
    return "p" + hashlib.sha256(f"{salt}:{name}".encode()).hexdigest()[:15]


def _commonest(values: Iterable[str]) -> str:
    counts = Counter(values)
    return min(counts, key=lambda value: (-counts[value], value), default="")
