"""What has been erased, and so stays refused. Every writer consults this; it holds ids and hashes, never names."""

import hashlib
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from facemill.storage.dataset import Dataset
from facemill.storage.layout import own_files
from facemill.storage.records import Record, Source
from facemill.storage.steward.journal import Signed, load


class Reach(Record):
    """What an erasure takes."""

    sources: frozenset[str] = frozenset()
    """Sources that go whole."""
    trimmed: frozenset[str] = frozenset()
    """Sources that lose some people and keep the others."""
    identities: frozenset[str] = frozenset()
    bars: frozenset[str] = frozenset()
    """Hashes of the names and URLs that are refused from now on."""

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(**{name: getattr(self, name) | getattr(other, name) for name in Reach.model_fields})


class Order(Signed):
    """An erasure that has begun. It is written before anything is removed, so any later run can finish it."""

    erasure_id: str
    basis: str
    """What was asked for, in kind only: a source, a person, a capture subject, a searched name, expired consent."""
    asked: frozenset[str]
    """Hashes of the words that it was asked for by, so that the same request finds it again."""
    reach: Reach
    samples: int


@dataclass(frozen=True)
class Erased:
    """All orders together."""

    reach: Reach

    def bars_name(self, kind: str, name: str) -> bool:
        return name_hash(kind, name) in self.reach.bars

    def bars_url(self, url: str) -> bool:
        return url_hash(url) in self.reach.bars

    def bars(self, source: Source) -> bool:
        reach = self.reach
        if source.source_id in reach.sources:
            return True
        if source.source_id not in reach.trimmed and any(
            i in reach.sources or i in reach.trimmed for i in source.copy_of
        ):
            return True
        return bool(reach.bars) and not reach.bars.isdisjoint(
            hashes_of(source.kind, source.origin, source.searched_name, source.person)
        )

    def bars_face(self, source_id: str, identity_id: str, parent_key: str | None) -> bool:
        """Building a trimmed source again would bring back those erased from it, perhaps under other labels."""
        reach = self.reach
        again = not parent_key and source_id in reach.trimmed
        return again or source_id in reach.sources or identity_id in reach.identities

    def redact(self, source: Source) -> Source:
        """The ledger row as it may be stored."""
        if source.source_id in self.reach.sources:
            kept = source.model_dump(include={"source_id", "kind", "split", "fingerprint", "copy_of"})
            return Source(**kept, origin="", outcome="erased", reason="it was erased, and stays refused")
        if self.bars(source):
            # With no fingerprint, or it would in turn bar videos that no steward has asked to erase.
            reason = "its name, URL or pictures were erased before"
            return Source(source_id=source.source_id, kind=source.kind, origin="", outcome="erased", reason=reason)
        if source.source_id in self.reach.trimmed:
            # Its address, author and licence stay if it is public: the faces that remain must still be credited.
            names = dict.fromkeys(["title", "searched_name", "person", "details", "reason"], "")
            origin = source.origin if has_scheme(source.origin) else ""
            return source.model_copy(update={**names, "origin": origin, "pinned": True, "retry": False})
        return source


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
    """The hashes by which a source can be barred. A path is not among them: another file may take its place."""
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


def unfinished(dataset: Dataset) -> list[Order]:
    present = dataset.store.sizes("erasures")
    return [order for order in orders(dataset) if receipt_path(order.erasure_id) not in present]


def orders(dataset: Dataset) -> list[Order]:
    found = [load(dataset.store, path, Order) for path, _ in _listing(dataset)]
    return sorted(found, key=lambda order: order.when)


def load_erased(dataset: Dataset) -> Erased:
    """Costs one listing, unless an order has been written or has grown since the last call."""
    listing = _listing(dataset)
    return _combined(dataset.location, listing) if listing else _NOTHING


_NOTHING = Erased(Reach.model_construct())


def _listing(dataset: Dataset) -> tuple[tuple[str, int], ...]:
    return tuple(item for item in own_files(dataset.store, "erasures").items() if item[0].endswith("/order.json"))


@lru_cache(maxsize=4)
def _combined(location: str, listing: tuple[tuple[str, int], ...]) -> Erased:
    reaches = [order.reach for order in orders(Dataset(location))]
    return Erased(Reach(**{n: frozenset().union(*(getattr(r, n) for r in reaches)) for n in Reach.model_fields}))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
