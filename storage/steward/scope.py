"""How far an erasure must go: from what was asked for to every source that shows the same faces."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.records import Source, is_frozen
from facemill.storage.schema import is_in
from facemill.storage.staging import waiting
from facemill.storage.steward.erased import WHOLE, ErasureScope, Span, has_scheme, hashes_of, name_hash, url_hash
from facemill.storage.steward.repeats import Repeat, find_repeat, hashes_of_footage


class Entry(NamedTuple):
    """The columns of a ledger row that erasure looks at."""

    source_id: str
    kind: str
    origin: str
    outcome: str
    reason: str
    pinned: bool
    title: str
    searched_name: str
    person: str
    licence: str
    consent_reference: str
    consent_expires: date | None
    consent_withdrawn: bool
    group: str
    copy_of: list[str]
    replaced_by: str
    identities: list[str]

    @property
    def is_frozen(self) -> bool:
        return is_frozen(self.pinned, self.outcome, self.reason)


def staged_sources(snapshot: Snapshot) -> dict[str, Source]:
    """Those whose work is sealed, and that the ledger does not have."""
    staged = {source.source_id: source for result in waiting(snapshot.dataset) for source in result.sources}
    stored = snapshot.sources(staged)
    return {id_: source for id_, source in staged.items() if id_ not in stored}


def live_entries(snapshot: Snapshot) -> dict[str, Entry]:
    """The sources that are not erased yet, committed or only staged."""
    columns = snapshot.ledger(Entry._fields).to_pydict()
    rows = [*map(Entry._make, zip(*columns.values(), strict=True))]
    rows += [Entry(*(getattr(source, name) for name in Entry._fields)) for source in staged_sources(snapshot).values()]
    return {row.source_id: row for row in rows if row.outcome != "erased"}


def labels_of(snapshot: Snapshot, identities: Iterable[str]) -> frozenset[str]:
    """Every label that these people have had, through merges."""
    merged = snapshot.manifest.corrections.merged
    people = {merged.get(identity, identity) for identity in identities}
    return frozenset(people | {old for old, new in merged.items() if new in people})


def delete_mask(rows: pa.Table, scope: ErasureScope) -> pa.ChunkedArray:
    """The samples that an erasure takes."""
    named = pc.or_(is_in(rows, "source_id", scope.sources), is_in(rows, "identity_id", scope.identities))
    return pc.or_(named, is_in(rows, "tracklet_id", scope.tracklets))


def grow(snapshot: Snapshot, live: dict[str, Entry], scope: ErasureScope) -> tuple[ErasureScope, dict[str, Repeat]]:
    """`scope` with all that follows from it in `snapshot`, and what of it other videos repeat.

    It needs no name, so a later run can repeat it.
    """
    identities = labels_of(snapshot, scope.identities)
    asked = scope.trimmed - scope.copies
    holding = [e for e in live.values() if e.source_id in asked or not identities.isdisjoint(e.identities)]
    whole = set(scope.sources - scope.copies) | {e.source_id for e in holding if identities.issuperset(e.identities)}

    # A person's photos that gave no sample, or whose samples were rejected, still name them. Two folders may each
    # have a different person of one name, so the name alone is not enough.
    named = [entry for entry in holding if entry.person and entry.source_id in whole]
    folders = {(entry.kind, entry.person, group) for entry in named for group in (entry.group, "")}
    whole |= {e.source_id for e in live.values() if not e.identities and (e.kind, e.person, e.group) in folders}
    denylist = set(scope.denylist) | {name_hash(entry.kind, entry.person) for entry in named}

    # A URL may have given several files, and a failure before them.
    urls = {live[id_].origin for id_ in whole & live.keys() if has_scheme(live[id_].origin)}
    for entry in live.values():
        listed = not scope.denylist.isdisjoint(hashes_of(entry.kind, entry.origin, entry.searched_name, ""))
        if (listed and entry.source_id not in scope.copies) or entry.origin in urls:
            whole.add(entry.source_id)
    trimmed = (asked | {entry.source_id for entry in holding}) - whole

    footage = _footage(snapshot, live, scope, whole, trimmed, identities)
    repeats = _repeats(snapshot, live, footage, whole, identities)
    copies = (scope.copies | repeats.keys()) - whole - trimmed
    whole |= (scope.sources & scope.copies) | {id_ for id_, repeat in repeats.items() if repeat.whole}
    trimmed = (trimmed | copies) - whole
    whole |= (unfinished := {e.source_id for e in live.values() if e.replaced_by in whole or e.replaced_by in trimmed})
    # A copy that was built again since the plan was made has other tracklets under the same ids.
    present = set(snapshot.tracklets(["tracklet_id"], scope.copies)["tracklet_id"].to_pylist())
    tracklets = (scope.tracklets - present).union(*(r.tracklets for r in repeats.values() if not r.whole))
    kept_urls = {live[id_].origin for id_ in trimmed & live.keys()}
    denylist |= {
        url_hash(url) for id_ in whole & live.keys() if has_scheme(url := live[id_].origin) and url not in kept_urls
    }
    grown = ErasureScope(
        sources=whole,
        trimmed=trimmed,
        identities=identities,
        footage=footage,
        copies=copies | (unfinished - (scope.sources - scope.copies)),
        tracklets=tracklets,
        reworded=scope.reworded,
        denylist=denylist,
    )
    return grown, repeats


def _footage(
    snapshot: Snapshot,
    live: dict[str, Entry],
    scope: ErasureScope,
    whole: set[str],
    trimmed: Iterable[str],
    identities: frozenset[str],
) -> set[Span]:
    """All of a video that goes whole, and of the others the times when the people are on screen, if that is known."""
    rows = snapshot.tracklets(["source_id", "start_s", "end_s", "identity_id"], set(trimmed))
    shown = rows.filter(is_in(rows, "identity_id", identities)).drop_columns("identity_id").to_pydict()
    footage: set[Span] = {*scope.footage, *zip(*shown.values(), strict=True)}
    entire = whole.union(trimmed) - ({span[0] for span in footage} - whole)
    return footage | {(id_, *WHOLE) for id_ in entire & live.keys() if KINDS[live[id_].kind].has_time}


def _repeats(
    snapshot: Snapshot, live: dict[str, Entry], footage: set[Span], whole: set[str], identities: frozenset[str]
) -> dict[str, Repeat]:
    """One step from the footage, never a chain: the other parts of a compilation are other people's."""
    ids = {span[0] for span in footage}
    originals = snapshot.sources(ids)
    related = defaultdict(set)
    for id_, original in originals.items():
        for other in original.copy_of:
            related[other].add(id_)
    for entry in live.values():
        if entry.copy_of:
            related[entry.source_id] |= originals.keys() & entry.copy_of
    found = {}
    for id_, video in snapshot.sources({id_ for id_, own in related.items() if own and id_ in live} - whole).items():
        repeated = [originals[other] for other in related[id_]]
        staying = {person for o in repeated if o.source_id not in whole for person in o.identities} - identities
        tracklets = snapshot.tracklets(source_ids=[id_])
        if repeat := find_repeat(video, tracklets, hashes_of_footage(repeated, footage), staying):
            found[id_] = repeat
    return found
