"""What has been erased, and so stays refused. Every writer consults this; it holds ids and hashes, never names."""

import hashlib
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import AliasChoices, Field, model_validator

from facemill.storage.dataset import Dataset
from facemill.storage.layout import own_files
from facemill.storage.records import Record, Source
from facemill.storage.steward.journal import Signed, load

Span = tuple[str, float, float]
"""A source's id, and the seconds from and to."""
WHOLE = (0.0, 1e9)


class ErasureScope(Record):
    """What an erasure takes."""

    sources: frozenset[str] = frozenset()
    """Sources that go whole."""
    trimmed: frozenset[str] = frozenset()
    """Sources that lose some tracklets and keep the others."""
    identities: frozenset[str] = frozenset()
    footage: frozenset[Span] = frozenset()
    """The stretches of video that were asked for. They go from every other video that repeats them."""
    copies: frozenset[str] = frozenset()
    """The sources that are reached only because they repeat that footage. Nothing further follows from them."""
    tracklets: frozenset[str] = frozenset()
    """The tracklets that repeat it, in the copies that are trimmed."""
    reworded: frozenset[str] = frozenset()
    """Sources that stay, but whose licence named someone who is erased."""
    denylist: frozenset[str] = frozenset()
    """Hashes of the names and URLs that are refused from now on."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        if not (isinstance(stored, dict) and "bars" in stored):
            return stored
        footage = [(id_, *WHOLE) for id_ in stored["sources"] + stored["trimmed"]]
        return stored | {"denylist": stored["bars"], "footage": footage}

    def __or__(self, other: "ErasureScope") -> "ErasureScope":
        return ErasureScope(**{name: getattr(self, name) | getattr(other, name) for name in ErasureScope.model_fields})


class ErasureOrder(Signed):
    """An erasure that has begun. It is written before anything is removed, so any later run can finish it."""

    erasure_id: str
    basis: str
    """What was asked for, in kind only: a source, a person, a capture subject, a searched name, ended consent."""
    asked: frozenset[str]
    """Hashes of the words that it was asked for by, so that the same request finds it again."""
    scope: ErasureScope = Field(validation_alias=AliasChoices("scope", "reach"))  # format 1 has the second
    samples: int


@dataclass(frozen=True)
class Erased:
    """All orders together."""

    scope: ErasureScope

    @property
    def version(self) -> str:
        """Six hexadecimal digits that change whenever more is erased."""
        return f"{sum(len(members) for _, members in self.scope) % 16**6:06x}"

    def denies_name(self, kind: str, name: str) -> bool:
        return name_hash(kind, name) in self.scope.denylist

    def denies_url(self, url: str) -> bool:
        return url_hash(url) in self.scope.denylist

    def denies(self, source: Source) -> bool:
        """By its content, URL or name. `repeats` knows a copy by its pictures."""
        scope = self.scope
        return source.source_id in scope.sources or (
            bool(scope.denylist)
            and not scope.denylist.isdisjoint(
                hashes_of(source.kind, source.origin, source.searched_name, source.person)
            )
        )

    def denies_face(self, row: Mapping[str, Any]) -> bool:
        """Building a trimmed source again would bring back those erased from it, perhaps under other labels."""
        scope, id_ = self.scope, row["source_id"]
        if id_ in scope.sources or (id_ in scope.trimmed and not row["parent_key"]):
            return True
        return row["identity_id"] in scope.identities or row["tracklet_id"] in scope.tracklets

    def redact(self, source: Source) -> Source:
        """The ledger row as it may be stored."""
        if source.source_id in self.scope.sources:
            kept = source.model_dump(
                include={"source_id", "kind", "split", "fingerprint", "fingerprint_times", "copy_of"}
            )
            return Source(**kept, origin="", outcome="erased", reason="it was erased, and stays refused")
        if self.denies(source):
            return refusal(source, "its name or URL was erased before")
        if source.source_id in self.scope.trimmed:
            # Its address, author and licence stay if it is public: the faces that remain must still be credited.
            names = dict.fromkeys(["title", "searched_name", "person", "details", "reason"], "")
            names |= {"main_subject": ""} if source.main_subject in self.scope.identities else {}
            origin = source.origin if has_scheme(source.origin) else ""
            return source.model_copy(update={**names, "origin": origin, "pinned": True, "retry": False})
        return source


def refusal(source: Source, reason: str) -> Source:
    """The row of a source that is kept out. It has no fingerprint, since nobody asked to erase its other copies."""
    return Source(source_id=source.source_id, kind=source.kind, origin="", outcome="erased", reason=reason)


def plain_name(name: str) -> str:
    """A name without the differences of case, spacing and underscores that its spellings have."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def name_hash(kind: str, name: str) -> str:
    """`kind` is `searched`, or the kind of source whose `person` the name is."""
    return _hash(f"{kind}:{plain_name(name)}")


def url_hash(url: str) -> str:
    return _hash(url)


def has_scheme(origin: str) -> bool:
    return "://" in origin


def hashes_of(kind: str, origin: str, searched_name: str, person: str) -> Iterator[str]:
    """The hashes by which a source can be denied. A path is not among them: another file may take its place."""
    if has_scheme(origin):
        yield url_hash(origin)
    if searched_name:
        yield name_hash("searched", searched_name)
    if person:
        yield name_hash(kind, person)


def order_path(erasure_id: str) -> str:
    return f"erasures/{erasure_id}/order.json"


def receipt_path(erasure_id: str) -> str:
    return f"erasures/{erasure_id}/receipt.json"


def unfinished(dataset: Dataset) -> list[ErasureOrder]:
    present = dataset.store.sizes("erasures")
    return [order for order in orders(dataset) if receipt_path(order.erasure_id) not in present]


def orders(dataset: Dataset) -> list[ErasureOrder]:
    found = [load(dataset.store, path, ErasureOrder) for path, _ in _listing(dataset)]
    return sorted(found, key=lambda order: order.when)


def load_erased(dataset: Dataset) -> Erased:
    """Costs one listing, unless an order has been written or has grown since the last call."""
    listing = _listing(dataset)
    return _combined(dataset.location, listing) if listing else _NOTHING


_NOTHING = Erased(ErasureScope.model_construct())


def _listing(dataset: Dataset) -> tuple[tuple[str, int], ...]:
    return tuple(item for item in own_files(dataset.store, "erasures").items() if item[0].endswith("/order.json"))


@lru_cache(maxsize=4)
def _combined(location: str, listing: tuple[tuple[str, int], ...]) -> Erased:
    scopes = [order.scope for order in orders(Dataset(location))]
    return Erased(
        ErasureScope(**{n: frozenset().union(*(getattr(r, n) for r in scopes)) for n in ErasureScope.model_fields})
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
