"""Format 1 recorded a correction by ids, and pinned its source. The snapshot that its author saw has the faces."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.commit import Draft
from facemill.storage.dataset import Snapshot
from facemill.storage.decided import as_decided, having
from facemill.storage.kinds import KINDS
from facemill.storage.layout import own_files
from facemill.storage.records import Source
from facemill.storage.schema import DECIDED, is_in, stack
from facemill.storage.steward.decisions import Decision, entries, standing
from facemill.storage.steward.erased import load_erased
from facemill.storage.steward.seen import TARGETS, with_crops_and_variants

_SPLIT_OFF = re.compile(r"[0-9a-f]{16}-s\d+")


@dataclass
class Recovered:
    source_ids: Collection[str] = ()
    """They need no longer be pinned."""
    rejected: pa.Table = field(default_factory=DECIDED.empty_table)
    distinct: list[tuple[str, str]] = field(default_factory=list)


def recoverable(snapshot: Snapshot, pinned: Collection[str]) -> dict[str, list[Decision]]:
    """Those of these sources whose rejected faces can all be found, each with its rejections."""
    dataset, corrections = snapshot.dataset, snapshot.manifest.corrections
    if not pinned or not (ids := set(pinned) - load_erased(dataset).scope.trimmed):
        return {}
    present = own_files(dataset.store, "shards")
    is_whole = cache(lambda number: all(s.table.path in present for s in dataset.recorded(number).manifest.shards))
    found: dict[str, list[Decision]] = {id_: [] for id_ in ids}
    for decision in standing(entries(dataset)):
        if decision.action.startswith("reject") and not decision.samples and corrections.reflects(decision.number):
            for id_ in ids.intersection(decision.recipes):
                found[id_].append(decision)
    return {id_: own for id_, own in found.items() if all(is_whole(decision.snapshot) for decision in own)}


def recover(snapshot: Snapshot, sources: Mapping[str, Source]) -> Recovered:
    if not (found := recoverable(snapshot, [id_ for id_, source in sources.items() if source.pinned])):
        return Recovered()
    tables = []
    for decision in {d.number: d for own in found.values() for d in own}.values():
        # Format 1 skipped a decision about a video that had been built again.
        ids = [id_ for id_, recipe in decision.recipes.items() if id_ in found and sources[id_].recipe == recipe]
        rows = snapshot.dataset.recorded(decision.snapshot).samples_of(ids)
        named = is_in(rows, TARGETS.get(decision.action, "source_id"), decision.targets)
        extent = pa.repeat(decision.action.removeprefix("reject_"), len(rows))
        if decision.action == "reject_sample":
            named, extent = with_crops_and_variants(rows, named)
        tables.append(as_decided(rows, pa.repeat(decision.number, len(rows)), extent).filter(named))
    rejected = stack(tables, DECIDED)
    distinct = [
        (min(label, other), max(label, other))
        for source in map(sources.__getitem__, found)
        for label in filter(_SPLIT_OFF.fullmatch, source.identities)
        for other in (source.identities if KINDS[source.kind].has_time else [source.group])
        if other not in (label, "")
    ]
    is_live = having(rejected, "key", snapshot.samples_of(found)["key"])
    return Recovered(found.keys(), rejected.filter(pc.invert(is_live)), distinct)


def unpin(draft: Draft, source_ids: Collection[str]) -> None:
    """Record what was corrected in these sources, so that they can be built again."""
    if (found := recover(draft.snapshot, draft.snapshot.sources(source_ids))).source_ids:
        ids, corrections = found.source_ids, draft.snapshot.manifest.corrections
        draft.put_decided(ids, pa.concat_tables([draft.snapshot.decided(source_ids=ids), found.rejected]))
        draft.correct(corrections.model_copy(update={"distinct": sorted({*corrections.distinct, *found.distinct})}))
        draft.set_fields({id_: {"pinned": False} for id_ in ids})
