"""The one place where `identity_id`, `split` and `main_subject` are worked out from vectors and statements."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.commit import Draft
from facemill.storage.dataset import Snapshot
from facemill.storage.people import linking
from facemill.storage.people.linking import Links, candidates, find_links
from facemill.storage.people.splitting import Splitter, videos_in
from facemill.storage.people.subjects import main_subjects
from facemill.storage.records import Source
from facemill.storage.schema import SUGGESTIONS, TRACKLETS, is_in, mapped, with_column
from facemill.storage.settings import DatasetSettings

LEDGER_COLUMNS = ["source_id", "kind", "pinned", "settings", "details", "group", "split", "copy_of", "main_subject"]
SPLIT_COLUMNS = ["source_id", "identity_id", "split", "samples", "placed", "start_s", "end_s", "screen_s"]
SPLIT_COLUMNS += ["same_person_cosine"]
_REWRITTEN_AT_ONCE = 100_000


@dataclass(frozen=True)
class Derived:
    """What changes."""

    merges: dict[str, str]
    """Labels that gave way, each with the one that took its place."""
    splits: dict[str, str]
    """Of the people who are new or have moved."""
    sources: dict[str, dict[str, str]]
    """The `split` and `main_subject` of ledger rows."""

    def relabelled(self, rows: pa.Table) -> pa.Table:
        """Samples or tracklets."""
        labels = mapped(rows["identity_id"], self.merges, rows["identity_id"])
        return with_column(
            with_column(rows, "identity_id", labels), "split", mapped(labels, self.splits, rows["split"])
        )


def derive(
    draft: Draft,
    settings: DatasetSettings,
    focus: Collection[str] | None = None,
    arriving: Sequence[Source] = (),
    new_tracklets: pa.Table | None = None,
    compare: bool = True,
) -> Derived:
    """Settle the people of the sources in `focus`, or of all, and rewrite what is stored of those who change.

    `arriving` sources and their tracklets are not yet in the draft, so the caller stores them as the result says.
    """
    snapshot, ids = draft.snapshot, {source.source_id for source in arriving}
    new_tracklets = TRACKLETS.empty_table() if new_tracklets is None else new_tracklets
    ledger = snapshot.ledger(LEDGER_COLUMNS)
    added = pa.table({name: [getattr(s, name) for s in arriving] for name in LEDGER_COLUMNS}, ledger.schema)
    ledger = pa.concat_tables([ledger.filter(pc.invert(is_in(ledger, "source_id", ids))), added]).combine_chunks()

    corrections = snapshot.manifest.corrections
    links, distinct, join = Links(), corrections.distinct, settings.link_people
    if compare and focus is None:
        links = find_links(snapshot.tracklets(linking.COLUMNS), ledger, None, distinct, join)
    elif compare and any(pc.unique(new_tracklets["embedder"]).to_pylist()):
        near, faces = candidates(snapshot, ledger, new_tracklets)
        links = find_links(near, ledger, focus, distinct, join, faces)
    stored = snapshot.tracklets(SPLIT_COLUMNS)
    tracklets = pa.concat_tables([stored, new_tracklets.select(SPLIT_COLUMNS)])
    tracklets = with_column(
        tracklets, "identity_id", mapped(tracklets["identity_id"], links.merges, tracklets["identity_id"])
    )
    draft.correct(corrections := corrections.renamed(links.merges))
    earlier = [] if focus is None and compare else [snapshot.suggestions()]
    suggestions = _tidied(
        [*earlier, links.suggestions], links.merges | corrections.merged, corrections.distinct, tracklets
    )
    draft.put_suggestions(suggestions)

    labels = None
    if focus is not None:
        labels = set(pc.unique(tracklets["identity_id"].filter(is_in(tracklets, "source_id", focus))).to_pylist())
    splitter, videos = Splitter(tracklets, ledger, suggestions), videos_in(ledger)
    splits = splitter.assign(ids, labels, settings)
    sources = {id_: {"split": split} for id_, split in splitter.source_splits.items()}
    subjects = dict.fromkeys(videos["source_id"].filter(is_in(videos, "source_id", focus or ())).to_pylist(), "")
    subjects |= main_subjects(tracklets, videos, labels)
    for id_, subject in subjects.items():
        sources.setdefault(id_, {})["main_subject"] = subject
    derived = Derived(links.merges, splits, sources)

    rewrite_stored(draft, stored, derived)
    draft.set_fields(_differing(ledger, {id_: fields for id_, fields in sources.items() if id_ not in ids}))
    return derived


def rewrite_stored(draft: Draft, tracklets: pa.Table, derived: Derived) -> None:
    """Relabel the samples of those of these tracklets that change."""
    for batch in _changing(tracklets, derived):
        draft.rewrite(batch, derived.relabelled)
    relabel_decided(draft, derived)


def relabel_decided(draft: Draft, derived: Derived) -> None:
    """Rejected faces follow their person, so that they return under the right label and are erased with it."""
    if changing := derived.merges.keys() | derived.splits.keys():
        rows = draft.snapshot.decided(["source_id", "identity_id"])
        if ids := set(pc.unique(rows["source_id"].filter(is_in(rows, "identity_id", changing))).to_pylist()):
            draft.put_decided(ids, derived.relabelled(draft.snapshot.decided(source_ids=ids)))


def recorded_settings_of(snapshot: Snapshot) -> DatasetSettings:
    return DatasetSettings.model_validate(snapshot.manifest.settings.get("dataset", {}))


def of_present(suggestions: pa.Table, snapshot: Snapshot) -> pa.Table:
    """Those about two people who both have samples."""
    return (
        _about(suggestions, snapshot.tracklets(["identity_id"])["identity_id"]) if suggestions.num_rows else suggestions
    )


def _about(suggestions: pa.Table, labels: pa.ChunkedArray) -> pa.Table:
    named = pc.unique(pa.chunked_array([*suggestions["first"].chunks, *suggestions["second"].chunks], pa.string()))
    present = pc.unique(labels.filter(pc.is_in(labels, named)))
    return suggestions.filter(
        pc.and_(pc.is_in(suggestions["first"], present), pc.is_in(suggestions["second"], present))
    )


def _tidied(
    tables: Sequence[pa.Table], merges: Mapping[str, str], distinct: Sequence[tuple[str, str]], tracklets: pa.Table
) -> pa.Table:
    """Each pair of present labels once, by its best evidence, unless a steward has dismissed it."""
    rows = pa.concat_tables(tables)
    if not rows.num_rows:
        return rows
    a, b = (mapped(rows[name], merges, rows[name]) for name in ("first", "second"))
    rows = with_column(with_column(rows, "first", pc.min_element_wise(a, b)), "second", pc.max_element_wise(a, b))
    dismissed = pa.array([" ".join(sorted(pair)) for pair in distinct], pa.string())
    kept = pc.invert(pc.is_in(pc.binary_join_element_wise(rows["first"], rows["second"], " "), dismissed))
    rows = rows.filter(pc.and_(kept, pc.not_equal(rows["first"], rows["second"])))
    rows = rows.group_by(["first", "second"]).aggregate([("cosine", "max"), ("sure", "any")])
    rows = _about(pa.table(rows.columns, SUGGESTIONS), tracklets["identity_id"])
    return rows.sort_by(
        [("sure", "descending"), ("cosine", "descending"), ("first", "ascending"), ("second", "ascending")]
    )


def _changing(stored: pa.Table, derived: Derived) -> Iterator[list[str]]:
    """The stored sources that have a tracklet to relabel, in batches that fit in memory."""
    stored = stored.filter(is_in(stored, "identity_id", derived.merges.keys() | derived.splits.keys()))
    after = derived.relabelled(stored)
    differs = pc.or_(*(pc.not_equal(stored[name], after[name]) for name in ("identity_id", "split")))
    counts = stored.filter(differs).group_by("source_id", use_threads=False).aggregate([("samples", "sum")])
    batch, size = [], 0
    for id_, samples in zip(*counts.to_pydict().values(), strict=True):
        batch.append(id_)
        if (size := size + samples) >= _REWRITTEN_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def _differing(ledger: pa.Table, changes: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    rows = ledger.select(["source_id", "split", "main_subject"]).filter(is_in(ledger, "source_id", changes)).to_pylist()
    return {row["source_id"]: own for row in rows if not (own := changes[row["source_id"]]).items() <= row.items()}
