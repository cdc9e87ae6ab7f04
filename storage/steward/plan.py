"""From a request, in the user's words, to what an erasure would take. Nothing here changes the dataset."""

import hashlib
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError, UsageError
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.layout import own_files
from facemill.storage.purposes import today
from facemill.storage.schema import is_in, read_table
from facemill.storage.staging import waiting
from facemill.storage.steward.decisions import pending
from facemill.storage.steward.erased import (
    ErasureOrder,
    ErasureScope,
    load_erased,
    name_hash,
    orders,
    plain_name,
    url_hash,
)
from facemill.storage.steward.scope import Entry, delete_mask, grow, labels_of, live_entries, staged_sources


@dataclass(frozen=True)
class ErasurePlan:
    dataset: Dataset
    basis: str
    asked: frozenset[str] = frozenset()
    scope: ErasureScope = field(default_factory=ErasureScope)
    sources: Sequence[Entry] = ()
    """The ledger rows that it reaches, names and all."""
    samples: dict[str, int] = field(default_factory=dict)
    """How many samples of the newest snapshot would go, by source."""
    earlier: Sequence[ErasureOrder] = ()
    """Erasures that already cover a part of the request."""
    notes: Sequence[str] = ()

    def extent(self, source_id: str) -> str:
        """How much of a source goes."""
        if source_id in self.scope.trimmed:
            return "the stretch that it repeats" if source_id in self.scope.copies else "this person only"
        return "whole, as a copy" if source_id in self.scope.copies else "whole"


def plan_erasure(
    dataset: Dataset,
    *,
    sources: Sequence[str] = (),
    people: Sequence[str] = (),
    subjects: Sequence[str] = (),
    names: Sequence[str] = (),
) -> ErasurePlan:
    """Sources by id, path or URL; people by label or photo folder; capture subjects; searched names."""
    finder = _Finder(dataset.head() if waiting(dataset) else dataset.snapshot())
    kinds: list[tuple[str, Sequence[str], Callable[[str], ErasureScope]]] = [
        ("source", sources, finder.source),
        ("person", people, finder.person),
        ("capture subject", subjects, finder.subject),
        ("searched name", names, finder.searched),
    ]
    scope, asked, before = ErasureScope(), set(), orders(dataset)
    earlier: dict[str, ErasureOrder] = {}
    for basis, terms, find in kinds:
        for term in map(str.strip, terms):
            if not term:
                raise UsageError(f"The {basis} to erase is empty.")
            request = name_hash(basis, term)
            known_as = (basis == "source" and finder.content_id(term)) or term
            covering = [
                order
                for order in before
                if (known_as == term and request in order.asked) or _covers(order.scope, basis, known_as)
            ]
            earlier |= {order.erasure_id: order for order in covering}
            if (found := find(term)) != ErasureScope():
                scope |= found
                asked.add(request)
            elif not covering:
                raise UsageError(f"{dataset.location} has no {basis} '{term}'. {finder.hint(term)}")
    if not (asked or earlier):
        raise UsageError("Say what to erase, with --source, --person, --subject or --name.")
    basis = ", ".join(basis for basis, terms, _ in kinds if terms)
    return finder.plan(basis, scope, frozenset(asked), list(earlier.values()))


def plan_retention(dataset: Dataset) -> ErasurePlan:
    """The sources whose consent has ended. No name is denied, so the same people may consent again."""
    finder, day = _Finder(dataset.snapshot()), today()
    ended = [entry for entry in finder.open.values() if entry.consent_withdrawn or (entry.consent_expires or day) < day]
    # A capture that was refused at ingest left no faces, and may come again under a renewed consent.
    return finder.plan("expired consent", _whole(e for e in ended if e.outcome != "refused" or e.is_frozen))


def find_sources(snapshot: Snapshot, terms: Sequence[str]) -> list[str]:
    """The ids of sources that are named as for an erasure."""
    ledger, found = snapshot.ledger(["source_id", "outcome"]), list[str]()
    ids = ledger["source_id"].filter(is_in(ledger, "source_id", terms)).to_pylist()
    erased = load_erased(snapshot.dataset).scope.sources
    finder = cache(lambda: _Finder(snapshot))
    for term in terms:
        own = [term] if term in ids and term not in erased else sorted(finder().source(term).sources)
        if not own and (term in erased or _content_id(term) in erased):
            raise UsageError(f"The source '{term}' was erased, and nothing erased ever returns.")
        if not own:
            raise UsageError(f"{snapshot.dataset.location} has no source '{term}'. {finder().hint(term)}")
        found += own
    return found


def find_people(snapshot: Snapshot, terms: Sequence[str]) -> list[str]:
    """The present labels of people who are named by a label, a photo folder or a capture subject."""
    if not terms:
        return []
    columns, merged, found = ["source_id", "identity_id"], snapshot.manifest.corrections.merged, list[str]()
    rows = pa.concat_tables([snapshot.tracklets(columns), snapshot.decided(columns)])
    finder = cache(lambda: _Finder(snapshot))
    for term in terms:
        if not len(own := rows.filter(is_in(rows, "identity_id", [merged.get(term, term)]))):
            own = rows.filter(is_in(rows, "source_id", [i for i, e in finder().open.items() if _same(e.person, term)]))
        labels = sorted(pc.unique(own["identity_id"]).to_pylist())
        if len(labels) > 1:
            raise UsageError(
                f"'{term}' is the name of {len(labels)} people. Give the label of each: {', '.join(labels)}"
            )
        if not labels and _covers(load_erased(snapshot.dataset).scope, "person", term):
            raise UsageError(f"The person '{term}' was erased, and nothing erased ever returns.")
        if not labels:
            raise UsageError(f"{snapshot.dataset.location} has no person '{term}'. {finder().hint(term)}")
        found += labels
    return found


class _Finder:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._live = snapshot, live_entries(snapshot)
        self.content_id = cache(_content_id)
        self._erased = load_erased(snapshot.dataset).scope
        self.open = {id_: entry for id_, entry in self._live.items() if id_ not in self._erased.sources}
        """The sources that no erasure has claimed."""

    def source(self, term: str) -> ErasureScope:
        """A file that exists stands for its content, whatever name it had when it was built."""
        path = Path(term).expanduser()
        origins = {term, str(path.absolute()), str(path.resolve())}
        found = [e for e in self.open.values() if e.source_id == term.lower() or e.origin in origins]
        if not (id_ := self.content_id(term)):
            return _whole(found)
        if others := [entry for entry in found if entry.source_id != id_ and entry.outcome != "replaced"]:
            now = f"stored as {self.open[id_].origin or id_}" if id_ in self.open else "not in the dataset"
            raise UsageError(
                f"{term} now holds other content than the dataset has under that path. Erase either by its id:\n"
                f"  --source {id_}   the file as it is now, {now}"
                + "".join(f"\n  --source {entry.source_id}   what the path held when it was built" for entry in others)
            )
        return _whole([self.open[id_]] if id_ in self.open else [])

    def person(self, term: str) -> ErasureScope:
        if (found := self._named("photo", term)) != ErasureScope() or term in self._erased.identities:
            return found
        held = any(term in entry.identities for entry in self.open.values())
        if not held:  # it may have given way to an older label of the same person
            rows = self._snapshot.tracklets(["local_id", "identity_id"])
            if len(now := pc.unique(rows["identity_id"].filter(pc.equal(rows["local_id"], term)))) == 1:
                return self._people([now[0].as_py()])
        found = self._people([term])
        return found if held or found.trimmed or len(found.identities) > 1 else ErasureScope()

    def subject(self, term: str) -> ErasureScope:
        return self._named("capture", term)

    def searched(self, term: str) -> ErasureScope:
        denied = name_hash("searched", term)  # also a crawled video's group, which outlasts the name in a trimmed row
        found = _whole(e for e in self.open.values() if e.group == denied or _same(e.searched_name, term))
        return found | ErasureScope(denylist=frozenset([denied])) if found.sources else found

    def hint(self, term: str) -> str:
        """Only names are guessed at: an id that is nearly right is somebody else's."""
        names = {entry.searched_name: "--name" for entry in self.open.values()}
        names |= {entry.person: KINDS[entry.kind].erase_option for entry in self.open.values()}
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
        self, basis: str, scope: ErasureScope, asked: frozenset[str] = frozenset(), earlier: Sequence[ErasureOrder] = ()
    ) -> ErasurePlan:
        dataset = self._snapshot.dataset
        if scope == ErasureScope():
            return ErasurePlan(dataset, basis, earlier=earlier)
        scope, repeats = grow(self._snapshot, self._live, scope)
        ids = scope.sources | scope.trimmed
        samples = dict.fromkeys(ids, 0)
        uncommitted = ids.intersection(staged_sources(self._snapshot))
        staged = [r.table for r in waiting(dataset) if r.samples and any(s.source_id in uncommitted for s in r.sources)]
        for path in [shard.table.path for shard in self._snapshot.shards_of(ids)] + staged:
            rows = read_table(dataset.store, path, ["source_id", "identity_id", "tracklet_id"])
            for count in pc.value_counts(rows["source_id"].filter(delete_mask(rows, scope))).to_pylist():
                samples[count["values"]] += count["counts"]
        sources = [entry for id_, entry in self._live.items() if id_ in ids]
        notes = [
            f"{self._live[id_].origin or id_} was not named and is not a whole copy: {repeat.share:.0%} of it repeats "
            + (
                "what is erased. It goes whole, as no other part of it could be told apart."
                if repeat.whole
                else "what is erased. It loses that stretch, and keeps the rest."
            )
            for id_, repeat in repeats.items()
            if id_ in scope.copies and not repeat.is_whole_copy
        ]
        return ErasurePlan(dataset, basis, asked, scope, sources, samples, earlier, notes + self._notes(scope, sources))

    def _named(self, kind: str, name: str) -> ErasureScope:
        entries = [e for e in self.open.values() if e.kind == kind and _same(e.person, name)]
        labels = sorted({identity for entry in entries for identity in entry.identities})
        consents = {entry.consent_reference for entry in entries if entry.identities}
        if len(labels) > 1 and (len(consents) > 1 or consents == {""}):
            origins = {identity: entry.origin for entry in entries for identity in entry.identities}
            choices = "".join(f"\n  --person {label}   such as {origins[label]}" for label in labels)
            raise UsageError(f"'{name}' is the name of {len(labels)} people. Give the label of each to erase:{choices}")
        if not entries:
            return ErasureScope()
        return _whole(entries) | self._people(labels) | ErasureScope(denylist=frozenset([name_hash(kind, name)]))

    def _people(self, identities: Sequence[str]) -> ErasureScope:
        """With the sources that show them in older snapshots only, as after their samples there were rejected."""
        labels, store, found = labels_of(self._snapshot, identities), self._snapshot.dataset.store, set()
        current = {shard.table.path for shard in self._snapshot.manifest.shards}
        for path in own_files(store, "shards").keys() - current if labels else ():
            if path.endswith(".parquet"):
                with suppress(FileNotFoundError, DamagedError):  # such a shard is removed whatever it holds
                    rows = read_table(store, path, ["source_id", "identity_id"])
                    found.update(pc.unique(rows["source_id"].filter(is_in(rows, "identity_id", labels))).to_pylist())
        decided = self._snapshot.decided(["source_id", "identity_id"])
        found.update(pc.unique(decided["source_id"].filter(is_in(decided, "identity_id", labels))).to_pylist())
        # A label starts with its video's id, which still leads to the download when those shards have been freed.
        merged = self._snapshot.manifest.corrections.merged
        starts = {label.partition("-")[0] for label in labels.intersection([*merged, *merged.values()])}
        found.update(id_ for id_ in starts & self.open.keys() if KINDS[self.open[id_].kind].has_time)
        return ErasureScope(identities=labels, trimmed=frozenset(found & self.open.keys()))

    def _likely_matches(self, scope: ErasureScope) -> dict[str, float]:
        rows = self._snapshot.suggestions()
        rows = rows.filter(pc.xor(is_in(rows, "first", scope.identities), is_in(rows, "second", scope.identities)))
        likely = {
            row["second" if row["first"] in scope.identities else "first"]: row["cosine"] for row in rows.to_pylist()
        }
        staying = (entry.identities for entry in self.open.values() if likely and entry.source_id not in scope.sources)
        present = likely.keys() & {label for labels in staying for label in labels}
        return {label: cosine for label, cosine in likely.items() if label in present}

    def _notes(self, scope: ErasureScope, sources: Sequence[Entry]) -> list[str]:
        notes, reached = [], scope.sources | scope.trimmed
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
        if likely := self._likely_matches(scope):
            listed = ", ".join(f"{label} (cosine {cosine:.2f})" for label, cosine in likely.items())
            command = ["facemill", "erase", self._snapshot.dataset.location, *(f"--person={label}" for label in likely)]
            notes.append(f"These may be the same person, and stay: {listed}. To erase them too: {shlex.join(command)}")
        notes += [
            f"Decision {decision.number} would merge this person with another label. Apply it first to erase both."
            for decision in pending(self._snapshot.dataset)
            if decision.action == "merge" and not scope.identities.isdisjoint(decision.targets)
        ]
        return notes


def _content_id(term: str) -> str:
    """The source id of the file at a path, or nothing if there is no such file."""
    try:
        with Path(term).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""


def _covers(scope: ErasureScope, basis: str, term: str) -> bool:
    if basis == "source":
        return term.lower() in scope.sources or url_hash(term) in scope.denylist
    kind = {"person": "photo", "capture subject": "capture", "searched name": "searched"}[basis]
    return term in scope.identities or name_hash(kind, term) in scope.denylist


def _whole(entries: Iterable[Entry]) -> ErasureScope:
    return ErasureScope(sources=frozenset(entry.source_id for entry in entries))


def _same(name: str, other: str) -> bool:
    return bool(name) and plain_name(name) == plain_name(other)
