"""How far an erasure must go: from what was asked for to every source that shows the same faces."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot
from facemill.storage.steward.erased import Reach, has_scheme, hashes_of, name_hash, url_hash


class Entry(NamedTuple):
    """The columns of a ledger row that erasure looks at."""

    source_id: str
    kind: str
    origin: str
    outcome: str
    pinned: bool
    title: str
    searched_name: str
    person: str
    consent_reference: str
    consent_expires: date | None
    group: str
    copy_of: list[str]
    identities: list[str]


def live_entries(snapshot: Snapshot) -> dict[str, Entry]:
    """The sources that are not erased yet."""
    ledger = snapshot.ledger(Entry._fields)
    columns = ledger.filter(pc.not_equal(ledger["outcome"], "erased")).to_pydict()
    return {row[0]: Entry(*row) for row in zip(*(columns[name] for name in Entry._fields), strict=True)}


def labels_of(snapshot: Snapshot, identities: Iterable[str]) -> frozenset[str]:
    """Every label that these people have had, through merges."""
    merged = snapshot.manifest.corrections.merged
    people = {merged.get(identity, identity) for identity in identities}
    return frozenset(people | {old for old, new in merged.items() if new in people})


def grow(snapshot: Snapshot, live: dict[str, Entry], reach: Reach) -> Reach:
    """`reach` with all that follows from it in `snapshot`. It needs no name, so a later run can repeat it."""
    identities = labels_of(snapshot, reach.identities)
    holding = [e for e in live.values() if e.source_id in reach.trimmed or not identities.isdisjoint(e.identities)]
    whole = set(reach.sources) | {entry.source_id for entry in holding if identities.issuperset(entry.identities)}
    trimmed = (reach.trimmed | {entry.source_id for entry in holding}) - whole

    # A person's photos that gave no sample, or whose samples were rejected, still name them. Two folders may each
    # have a different person of one name, so the name alone is not enough.
    named = [entry for entry in holding if entry.person and entry.source_id in whole]
    folders = {(entry.kind, entry.person, group) for entry in named for group in (entry.group, "")}
    whole |= {e.source_id for e in live.values() if not e.identities and (e.kind, e.person, e.group) in folders}
    bars = set(reach.bars) | {name_hash(entry.kind, entry.person) for entry in named}

    neighbours: dict[str, list[str]] = defaultdict(list)
    for entry in live.values():
        if not reach.bars.isdisjoint(hashes_of(entry.kind, entry.origin, entry.searched_name, "")):
            whole.add(entry.source_id)
        for other in [*entry.copy_of, *filter(has_scheme, [entry.origin])]:
            neighbours[entry.source_id].append(other)
            neighbours[other].append(entry.source_id)
    # Nothing says which face of a re-upload is the erased one, so a re-upload goes whole.
    seen, frontier = whole | trimmed, whole | trimmed
    while (
        frontier := {other for id_ in frontier for other in neighbours[id_] if other in live or has_scheme(other)}
        - seen
    ):
        seen |= frontier
    whole |= (seen & live.keys()) - trimmed
    trimmed -= whole
    kept_urls = {live[id_].origin for id_ in trimmed & live.keys()}
    bars |= {url_hash(url) for url in seen - kept_urls if has_scheme(url)}
    return Reach(sources=frozenset(whole), trimmed=trimmed, identities=identities, bars=frozenset(bars))
