"""Taking staged work into a draft. All is checked against the draft's base, since other writers may have landed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.commit import Draft
from facemill.storage.decided import each_once, having, rejected_keys, with_rejections
from facemill.storage.funnel import Funnel
from facemill.storage.kinds import KINDS
from facemill.storage.people.continuity import TrackedSamples
from facemill.storage.people.derive import derive
from facemill.storage.rebuild import carry_over
from facemill.storage.records import Source, is_frozen
from facemill.storage.schema import LOCATED, TRACKLETS, is_in, mapped, read_table, stack, with_column
from facemill.storage.settings import DatasetSettings
from facemill.storage.splits import link_copies, nearest_train
from facemill.storage.staging import Staged
from facemill.storage.steward.erased import has_scheme, load_erased
from facemill.storage.steward.repeats import screen
from facemill.storage.tracklet_table import tracklets_of

UNFINISHED = ("failed", "refused", "gone")
_PROVENANCE = ("title", "searched_name", "author", "licence", "published", "details", "group")


@dataclass
class Admission:
    sources: dict[str, Source] = field(default_factory=dict)
    """The sources taken, as the ledger now has them."""
    rebuilt: int = 0
    samples: int = 0
    removed: int = 0
    lost: list[Source] = field(default_factory=list)
    """Sources whose staged files an erasure or a clean-up removed first."""


def admit(draft: Draft, results: Sequence[Staged], settings: DatasetSettings) -> Admission:
    admission = Admission()
    known = draft.snapshot.sources([source.source_id for result in results for source in result.sources])
    present = draft.store.sizes("staging")
    erased = load_erased(draft.base.dataset)
    # An unfinished erasure still needs the names in its stored rows, to strike them from the records.
    left_to_erasure = erased.scope.trimmed | (erased.scope.sources & known.keys())
    arriving: dict[str, Source] = {}
    originals: list[pa.Table] = []
    variants: list[pa.Table] = []
    observed: list[pa.Table] = []
    for result in results:
        wanted = {
            s.source_id: erased.redact(_inherit(s, known.get(s.source_id)))
            for s in result.sources
            if _replaces(s, arriving.get(s.source_id) or known.get(s.source_id), result.provenance.rebuild)
            and s.source_id not in left_to_erasure
        }
        if not all(path in present for path in result.files):
            admission.lost += wanted.values()
            continue
        if again := wanted.keys() & arriving.keys():
            originals = [rows.filter(pc.invert(is_in(rows, "source_id", again))) for rows in originals]
        arriving |= wanted
        if wanted and result.tracklets in result.files:
            observed.insert(0, read_table(draft.store, result.tracklets))  # the latest is found first
        if result.samples and (wanted or not result.sources):
            rows = read_table(draft.store, result.table)
            originals.append(rows.filter(is_in(rows, "source_id", set(wanted))))
            variants.append(rows.filter(pc.invert(is_in(rows, "source_id", {s.source_id for s in result.sources}))))

    sources, repeated = screen(draft.snapshot, erased, link_copies(draft.snapshot, list(arriving.values())), observed)
    rows = stack(originals, LOCATED)
    rows = rows.filter(is_in(rows, "source_id", {s.source_id for s in sources if s.outcome != "erased"}))
    rows = rows.filter(pc.invert(is_in(rows, "tracklet_id", repeated)))
    seen = tracklets_of(rows, stack(observed, TRACKLETS))
    rebuilt = {id_: known[id_] for id_ in arriving.keys() & known.keys() if arriving[id_].outcome not in UNFINISHED}
    carried = carry_over(draft, TrackedSamples(rows, seen), arriving, rebuilt, erased.scope.identities)
    rows = carried.samples
    rows = rows.filter(pc.invert(is_in(rows, "identity_id", erased.scope.identities)))
    replaced = [id_ for id_ in arriving if id_ in known and known[id_].samples]
    draft.rewrite(replaced, lambda rows: rows.slice(0, 0))

    tracklets = tracklets_of(carried.kept(rows), seen)
    if sources:
        rejected = carried.rejected_by_source()
        sources = [_emptied(source, known.get(source.source_id), rejected[source.source_id]) for source in sources]
        derived = derive(draft, settings, arriving.keys(), sources, tracklets)
        updates = {id_: {"person": ""} for id_ in carried.misfiled}
        sources = [
            s.model_copy(update=derived.sources.get(s.source_id, {}) | updates.get(s.source_id, {})) for s in sources
        ]
        rows = derived.relabelled(rows)
        # Under the closed-set protocol a split is each source's own.
        by_source = mapped(rows["source_id"], {source.source_id: source.split for source in sources}, rows["split"])
        rows = with_column(rows, "split", pc.if_else(pc.equal(rows["split"], ""), by_source, rows["split"]))
        if carried.source_ids:
            carried.store(draft, rows, derived.relabelled(carried.placeholders.samples), seen)
        rows = carried.kept(rows)
    rows = pa.concat_tables([rows, _follow_parents(draft, stack(variants, LOCATED))])
    draft.append(rows, round(settings.shard_mb * 1e6), sources, tracklets)

    if draft.changed:
        for result in results:
            draft.record(result.provenance.settings | {"dataset": settings.model_dump()}, result.provenance.models)
    admission.sources = {id_: draft.sources[id_] for id_ in arriving}
    admission.rebuilt, admission.samples = len(replaced), len(rows)
    return admission


def _replaces(new: Source, old: Source | None, rebuild: bool) -> bool:
    if old is None:
        return True
    if new.outcome in UNFINISHED and old.samples:  # a failed attempt never costs the samples of an earlier one
        return False
    if is_frozen(old.pinned, old.outcome, old.reason) or old.outcome == "erased":
        return False
    return rebuild or old.retry or old.recipe != new.recipe


def _inherit(new: Source, old: Source | None) -> Source:
    """A video that is built again from a bare file keeps all that is known of where it came from."""
    if old is None or not KINDS[new.kind].has_time:
        return new
    first, second = (new, old) if has_scheme(new.origin) else (old, new)
    kept = {name: getattr(first, name) or getattr(second, name) for name in _PROVENANCE}
    return new.model_copy(update=kept | ({"origin": first.origin} if has_scheme(first.origin) else {}))


def retire(draft: Draft, successors: Mapping[str, str]) -> None:
    """Remove the samples of unfinished copies. Each row stays, so that erasing its successor reaches its old files."""
    rows = {id_: row for id_, row in draft.snapshot.sources(successors).items() if row.outcome != "erased"}
    draft.rewrite([id_ for id_, row in rows.items() if row.samples], lambda samples: samples.slice(0, 0))
    emptied = {"outcome": "replaced", "retry": False, "samples": 0, "identities": [], "funnel": Funnel()}
    draft.put_sources(
        row.model_copy(update=emptied | {"replaced_by": successors[id_], "reason": "its path now holds a whole copy"})
        for id_, row in rows.items()
    )


def _emptied(new: Source, old: Source | None, rejected: int) -> Source:
    """Ready for `Draft.append` to count its samples. A stored source keeps its split, unless it is given a lower."""
    split = nearest_train([new.split, old.split if old else ""])
    funnel = with_rejections(new.funnel, rejected) if rejected else new.funnel
    return new.model_copy(update={"split": split, "samples": 0, "identities": [], "funnel": funnel})


def _follow_parents(draft: Draft, variants: pa.Table) -> pa.Table:
    """The variants that are new and whose parent is still there, with the labels that it has now."""
    if not variants.num_rows:
        return variants
    stored = draft.snapshot.samples_of(pc.unique(variants["source_id"]).to_pylist())
    keys = stored["key"].combine_chunks()
    variants = each_once(variants)
    variants = variants.filter(pc.and_not(pc.is_in(variants["parent_key"], keys), pc.is_in(variants["key"], keys)))
    variants = variants.filter(pc.invert(having(variants, "key", rejected_keys(draft.snapshot))))
    parents = pc.index_in(variants["parent_key"], keys)
    for column in ("tracklet_id", "identity_id", "split"):
        variants = with_column(variants, column, stored[column].take(parents))
    return variants
