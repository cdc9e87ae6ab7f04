"""From a request, in the user's words, to what an erasure would take. Nothing here changes the dataset."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError, UsageError
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.layout import own_files
from facemill.storage.schema import is_in, read_table
from facemill.storage.steward.checks import today
from facemill.storage.steward.decisions import pending
from facemill.storage.steward.erased import Order, Reach, load_erased, name_hash, orders, plain_name, url_hash
from facemill.storage.steward.reach import Entry, grow, labels_of, live_entries


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    basis: str
    asked: frozenset[str] = frozenset()
    reach: Reach = field(default_factory=Reach)
    sources: Sequence[Entry] = ()
    """The ledger rows that it reaches, names and all."""
    samples: dict[str, int] = field(default_factory=dict)
    """How many samples of the newest snapshot would go, by source."""
    earlier: Sequence[Order] = ()
    """Erasures that already cover a part of the request."""
    notes: Sequence[str] = ()


def plan_erasure(
    dataset: Dataset,
    *,
    sources: Sequence[str] = (),
    people: Sequence[str] = (),
    subjects: Sequence[str] = (),
    names: Sequence[str] = (),
) -> Plan:
    """Sources by id, path or URL; people by label or photo folder; capture subjects; searched names."""
    finder = _Finder(dataset.snapshot())
    kinds: list[tuple[str, Sequence[str], Callable[[str], Reach]]] = [
        ("source", sources, finder.source),
        ("person", people, finder.person),
        ("capture subject", subjects, finder.subject),
        ("searched name", names, finder.searched),
    ]
    reach, asked, before = Reach(), set(), orders(dataset)
    earlier: dict[str, Order] = {}
    for basis, terms, find in kinds:
        for term in map(str.strip, terms):
            if not term:
                raise UsageError(f"The {basis} to erase is empty.")
            request = name_hash(basis, term)
            covering = [order for order in before if request in order.asked or _covers(order.reach, basis, term)]
            earlier |= {order.erasure_id: order for order in covering}
            if (found := find(term)) != Reach():
                reach |= found
                asked.add(request)
            elif not covering:
                raise UsageError(f"{dataset.location} has no {basis} '{term}'. {finder.hint(term)}")
    if not (asked or earlier):
        raise UsageError("Say what to erase, with --source, --person, --subject or --name.")
    basis = ", ".join(basis for basis, terms, _ in kinds if terms)
    return finder.plan(basis, reach, frozenset(asked), list(earlier.values()))


def plan_retention(dataset: Dataset) -> Plan:
    """The sources whose consent has ended. No name is barred, so the same people may consent again."""
    finder, day = _Finder(dataset.snapshot()), today()
    ended = [entry for entry in finder.open.values() if entry.consent_expires and entry.consent_expires < day]
    # A capture that was refused at the door left no faces, and may come again under a renewed consent.
    return finder.plan("expired consent", _whole(e for e in ended if e.outcome != "refused" or e.pinned))


def doomed(rows: pa.Table, reach: Reach) -> pa.ChunkedArray:
    """A mask of the samples that an erasure takes."""
    return pc.or_(is_in(rows, "source_id", reach.sources), is_in(rows, "identity_id", reach.identities))


class _Finder:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._live = snapshot, live_entries(snapshot)
        self._erased = load_erased(snapshot.dataset).reach
        self.open = {id_: entry for id_, entry in self._live.items() if id_ not in self._erased.sources}
        """The sources that no erasure has claimed."""

    def source(self, term: str) -> Reach:
        path = Path(term).expanduser()
        origins = {term, str(path.absolute()), str(path.resolve())}
        return _whole(e for e in self.open.values() if e.source_id == term.lower() or e.origin in origins)

    def person(self, term: str) -> Reach:
        if (found := self._named("photo", term)) != Reach() or term in self._erased.identities:
            return found
        held = any(term in entry.identities for entry in self.open.values())
        found = self._people([term])
        return found if held or found.trimmed or len(found.identities) > 1 else Reach()

    def subject(self, term: str) -> Reach:
        return self._named("capture", term)

    def searched(self, term: str) -> Reach:
        bar = name_hash("searched", term)  # also a crawled video's group, which outlasts the name in a trimmed row
        found = _whole(e for e in self.open.values() if e.group == bar or _same(e.searched_name, term))
        return found | Reach(bars=frozenset([bar])) if found.sources else found

    def hint(self, term: str) -> str:
        """Only names are guessed at: an id that is nearly right is somebody else's."""
        names = {entry.searched_name: "--name" for entry in self.open.values()}
        names |= {entry.person: "--subject" if entry.kind == "capture" else "--person" for entry in self.open.values()}
        if term in self.open:
            return f"Did you mean --source '{term}'?"
        if any(term in entry.identities for entry in self.open.values()):
            return f"Did you mean --person '{term}'?"
        if files := [entry.origin for entry in self.open.values() if Path(entry.origin).name == Path(term).name]:
            return f"Did you mean --source '{files[0]}'?"
        if nearest := get_close_matches(term, names, n=1):
            return f"Did you mean {names[nearest[0]]} '{nearest[0]}'?"
        return "`facemill sources DIR --out sources.csv` lists the ids and names."

    def plan(
        self, basis: str, reach: Reach, asked: frozenset[str] = frozenset(), earlier: Sequence[Order] = ()
    ) -> Plan:
        dataset = self._snapshot.dataset
        if reach == Reach():
            return Plan(dataset, basis, earlier=earlier)
        reach = grow(self._snapshot, self._live, reach)
        ids = reach.sources | reach.trimmed
        samples = dict.fromkeys(ids, 0)
        for shard in self._snapshot.shards_of(ids):
            rows = read_table(dataset.store, shard.table.path, ["source_id", "identity_id"])
            for count in pc.value_counts(rows["source_id"].filter(doomed(rows, reach))).to_pylist():
                samples[count["values"]] += count["counts"]
        sources = [entry for id_, entry in self._live.items() if id_ in ids]
        return Plan(dataset, basis, asked, reach, sources, samples, earlier, self._notes(reach, sources))

    def _named(self, kind: str, name: str) -> Reach:
        entries = [e for e in self.open.values() if e.kind == kind and _same(e.person, name)]
        labels = sorted({identity for entry in entries for identity in entry.identities})
        consents = {entry.consent_reference for entry in entries if entry.identities}
        if len(labels) > 1 and (len(consents) > 1 or consents == {""}):
            origins = {identity: entry.origin for entry in entries for identity in entry.identities}
            choices = "".join(f"\n  --person {label}   such as {origins[label]}" for label in labels)
            raise UsageError(f"'{name}' is the name of {len(labels)} people. Give the label of each to erase:{choices}")
        if not entries:
            return Reach()
        return _whole(entries) | self._people(labels) | Reach(bars=frozenset([name_hash(kind, name)]))

    def _people(self, identities: Sequence[str]) -> Reach:
        """With the sources that show them in older snapshots only, as after their samples there were rejected."""
        labels, store, found = labels_of(self._snapshot, identities), self._snapshot.dataset.store, set()
        current = {shard.table.path for shard in self._snapshot.manifest.shards}
        for path in own_files(store, "shards").keys() - current if labels else ():
            if path.endswith(".parquet"):
                with suppress(FileNotFoundError, DamagedError):  # such a shard is removed whatever it holds
                    rows = read_table(store, path, ["source_id", "identity_id"])
                    found.update(pc.unique(rows["source_id"].filter(is_in(rows, "identity_id", labels))).to_pylist())
        # A label starts with its video's id, which still leads to the download when those shards have been freed.
        merged = self._snapshot.manifest.corrections.merged
        starts = {label.partition("-")[0] for label in labels.intersection([*merged, *merged.values()])}
        found.update(id_ for id_ in starts & self.open.keys() if self.open[id_].kind == "video")
        return Reach(identities=labels, trimmed=frozenset(found & self.open.keys()))

    def _notes(self, reach: Reach, sources: Sequence[Entry]) -> list[str]:
        notes, reached = [], reach.sources | reach.trimmed
        if names := {plain_name(name) for entry in sources for name in (entry.person, entry.searched_name) if name}:
            mention = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
            others = [
                entry.source_id
                for entry in self.open.values()
                if entry.source_id not in reached
                and mention.search(plain_name(f"{entry.origin} {entry.title} {entry.searched_name} {entry.person}"))
            ]
            if others:
                listed = ", ".join(others[:5]) + (", ..." if others[5:] else "")
                notes.append(f"Other sources that have the same name in their record, and stay: {listed}")
        notes += [
            f"Decision {decision.number} would merge this person with another label. Apply it first to erase both."
            for decision in pending(self._snapshot.dataset)
            if decision.action == "merge" and not reach.identities.isdisjoint(decision.targets)
        ]
        return notes


def _covers(reach: Reach, basis: str, term: str) -> bool:
    if basis == "source":
        return term.lower() in reach.sources or url_hash(term) in reach.bars
    kind = {"person": "photo", "capture subject": "capture", "searched name": "searched"}[basis]
    return term in reach.identities or name_hash(kind, term) in reach.bars


def _whole(entries: Iterable[Entry]) -> Reach:
    return Reach(sources=frozenset(entry.source_id for entry in entries))


def _same(name: str, other: str) -> bool:
    return bool(name) and plain_name(name) == plain_name(other)
