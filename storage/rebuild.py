"""Carrying labels and stewards' decisions over to the new samples of sources that are built again."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.commit import Draft
from facemill.storage.decided import as_decided, having, mask_of, set_aside
from facemill.storage.kinds import KINDS
from facemill.storage.people.continuity import SAME_MOMENT_S, Match, TrackedSamples, carry_labels, face_ids, same_faces
from facemill.storage.records import Source
from facemill.storage.schema import DECIDED, TRACKLETS, is_in, mapped, with_column

_WHOLE_TRACKS = ("tracklet", "person", "source")
_MARKS = pa.schema([DECIDED.field(name) for name in ("key", "decision", "extent")])


@dataclass
class Carried:
    samples: pa.Table
    """All that arrive, with their labels."""
    marks: pa.Table = field(default_factory=_MARKS.empty_table)
    """The keys of those that are rejected, once for each decision."""
    placeholders: TrackedSamples = field(
        default_factory=lambda: TrackedSamples(DECIDED.empty_table(), TRACKLETS.empty_table())
    )
    source_ids: Collection[str] = ()
    """The sources whose decided faces are replaced."""
    misfiled: Collection[str] = ()
    """Photos that a steward has split off from the person whom they are filed under."""

    def kept(self, samples: pa.Table) -> pa.Table:
        return samples.filter(pc.invert(having(samples, "key", self.marks["key"]))) if len(self.marks) else samples

    def rejected_by_source(self) -> Counter[str]:
        return Counter(self.samples["source_id"].filter(having(self.samples, "key", self.marks["key"])).to_pylist())

    def store(self, draft: Draft, samples: pa.Table, placeholders: pa.Table, observed: pa.Table) -> None:
        """`samples` and `placeholders` are this object's, with their final labels."""
        marks = self.marks.filter(having(self.marks, "key", samples["key"]))
        rejected = samples.take(pc.index_in(marks["key"], samples["key"].combine_chunks()))
        rows = pa.concat_tables([as_decided(rejected, marks["decision"], marks["extent"]), placeholders])
        rows = set_aside(draft, rows, pc.not_equal(rows["file"], ""))
        draft.put_decided(self.source_ids, rows, pa.concat_tables([observed, self.placeholders.tracklets]))


def carry_over(
    draft: Draft,
    new: TrackedSamples,
    arriving: Mapping[str, Source],
    known: Mapping[str, Source],
    erased: Collection[str],
) -> Carried:
    """`known` are the stored rows of the `arriving` sources that are built again. `erased` labels are not reused."""
    snapshot, corrections, rows = draft.snapshot, draft.snapshot.manifest.corrections, new.samples
    stills = [id_ for id_, source in arriving.items() if KINDS[source.kind].stated_labels]
    merged = mapped(rows["identity_id"], corrections.merged, rows["identity_id"])
    rows = with_column(rows, "identity_id", pc.if_else(is_in(rows, "source_id", stills), merged, rows["identity_id"]))
    told_apart = {label for pair in corrections.distinct for label in pair}
    stated = told_apart.union(corrections.merged.values())
    decided = snapshot.decided(source_ids=known)
    labels = dict(zip(decided["source_id"].to_pylist(), decided["identity_id"].to_pylist(), strict=True))
    videos = {id_ for id_, source in known.items() if KINDS[source.kind].has_time}
    if not (ids := videos | labels.keys() | {id_ for id_, s in known.items() if told_apart.intersection(s.identities)}):
        return Carried(rows)

    live = snapshot.samples_of(ids)
    old = pa.concat_tables([as_decided(live, np.zeros(len(live), np.int64), pa.repeat("", len(live))), decided])
    tracklets = pa.concat_tables([snapshot.tracklets(None, ids), snapshot.decided_tracklets(ids)])
    again = is_in(rows, "source_id", ids)
    others, rows = rows.filter(pc.invert(again)), rows.filter(again)
    match = _matched(TrackedSamples(rows, new.tracklets), TrackedSamples(old, tracklets), videos)
    marks = _marks(rows, old, match)
    placeholders = _placeholders(TrackedSamples(old, tracklets), rows, match, stated, snapshot.number)

    timed = mask_of(is_in(rows, "source_id", videos))
    taken = set(pc.list_flatten(snapshot.ledger(["identities"])["identities"]).to_pylist()) if videos else set()
    taken = taken.union(erased, corrections.merged, stated, pc.unique(decided["identity_id"]).to_pylist())
    of_videos = Match(match.row[timed], match.gap_s[timed])
    carried = carry_labels(rows.filter(timed), old, of_videos, stated, taken, snapshot.number + 1)

    # A photo that has moved to another person's folder takes that label, as the newer statement.
    labels |= {id_: source.identities[0] for id_, source in known.items() if source.identities}
    own = {id_: labels[id_] for id_ in ids - videos if labels[id_] in told_apart and _filed(known[id_], arriving[id_])}
    photos = rows.filter(~timed)
    photos = with_column(photos, "identity_id", mapped(photos["source_id"], own, photos["identity_id"]))
    misfiled = [id_ for id_ in own if not known[id_].person]
    return Carried(pa.concat_tables([others, carried, photos]), marks, placeholders, ids, misfiled)


def _filed(old: Source, new: Source) -> bool:
    """Whether under the same person as before."""
    before, now = (json.loads(source.details or "{}").get("pseudonym") for source in (old, new))
    return before == now if before and now else old.group == new.group


def _matched(new: TrackedSamples, old: TrackedSamples, videos: Collection[str]) -> Match:
    """A still shows one face, wherever a detector puts its box."""
    timed = mask_of(is_in(new.samples, "source_id", videos))
    rows = pc.index_in(new.samples["source_id"], old.samples["source_id"].combine_chunks()).fill_null(-1)
    match = Match(np.array(rows, np.int64), np.zeros(len(timed)))
    if timed.any():
        match.row[timed], match.gap_s[timed] = same_faces(TrackedSamples(new.samples.filter(timed), new.tracklets), old)
    return match


def _marks(new: pa.Table, old: pa.Table, match: Match) -> pa.Table:
    """Which decisions reject each new sample."""
    rejected = old.filter(pc.greater(old["decision"], 0))
    if not rejected.num_rows:
        return _MARKS.empty_table()
    whole = pc.or_(is_in(rejected, "extent", _WHOLE_TRACKS), _has_lost_its_track(rejected, old))
    marks = rejected.select(["decision", "extent"]).append_column("face", face_ids(rejected))
    marks = marks.append_column("whole", whole).filter(pc.not_equal(marks["extent"], "sample"))
    faces = new.select(["key", "identity_id"]).append_column("near", pa.array(match.gap_s <= SAME_MOMENT_S))
    faces = faces.append_column("face", face_ids(old).take(pa.array(match.row, mask=match.row < 0)))
    found = faces.join(_distinct(marks), "face", join_type="inner")
    found = found.filter(pc.or_(found["near"], found["whole"]))

    # A build may find other tracks of a person who was rejected. They go too, if most of that person's known faces do.
    people = found.filter(is_in(found, "extent", ["person", "source"]))
    people = people.group_by(["identity_id", "decision", "extent"]).aggregate([("key", "count_distinct")])
    known = Counter(new["identity_id"].filter(match.row >= 0).to_pylist())
    most = [2 * row["key_count_distinct"] > known[row["identity_id"]] for row in people.to_pylist()]
    unseen = faces.filter(match.row < 0).join(
        people.filter(pa.array(most, pa.bool_())), "identity_id", join_type="inner"
    )

    named = rejected.select(_MARKS.names).filter(pc.equal(rejected["extent"], "sample"))
    keys = new.select(["key", "parent_key"])
    by_key = [keys.join(named, column, "key", join_type="inner") for column in ("key", "parent_key")]
    every = pa.concat_tables([table.select(_MARKS.names) for table in (found, unseen, *by_key)])
    return _distinct(every).sort_by([("key", "ascending"), ("decision", "ascending")])


def _placeholders(
    old: TrackedSamples, new: pa.Table, match: Match, stated: Collection[str], snapshot: int
) -> TrackedSamples:
    """The old faces that decisions are about, and that the new build has nothing in place of."""
    rows, hit = old.samples, match.row >= 0
    whole = pc.or_(is_in(rows, "extent", [*_WHOLE_TRACKS, "label", ""]), _has_lost_its_track(rows, rows))
    track_found = having(rows, "tracklet_id", rows["tracklet_id"].take(match.row[hit]))
    faces = face_ids(rows)
    face_found = pc.is_in(faces, pc.unique(faces.take(match.row[match.gap_s <= SAME_MOMENT_S].clip(0))))
    single = pc.equal(rows["extent"], "sample")
    found = pc.if_else(single, having(rows, "key", new["key"]), pc.if_else(whole, track_found, face_found))
    labelled = pc.and_(is_in(rows, "identity_id", stated), pc.is_null(rows["parent_key"]))
    wanted = pc.and_not(pc.or_(pc.greater(rows["decision"], 0), labelled), found)
    extents = pc.if_else(pc.and_(whole, pc.equal(rows["extent"], "face")), "tracklet", rows["extent"])
    rows = with_column(rows, "extent", pc.if_else(pc.equal(extents, ""), "label", extents)).filter(wanted)

    # A single face stands for its own moment, and so becomes a track by itself.
    tracks = old.tracklets.take(pc.index_in(rows["tracklet_id"], old.tracklets["tracklet_id"].combine_chunks()))
    alone, is_new = is_in(rows, "extent", ["face", "sample"]), pc.not_equal(rows["file"], "")
    ids = pc.binary_join_element_wise(pc.if_else(alone, face_ids(rows), rows["tracklet_id"]), str(snapshot), "@")
    rows = with_column(rows, "tracklet_id", pc.if_else(is_new, ids, rows["tracklet_id"]))
    tracks = with_column(tracks, "tracklet_id", rows["tracklet_id"])
    for name, shift_s in (("start_s", -SAME_MOMENT_S), ("end_s", SAME_MOMENT_S)):
        tracks = with_column(tracks, name, pc.if_else(alone, pc.add(rows["time_s"], shift_s), tracks[name]))
    return TrackedSamples(with_column(rows, "file", pa.repeat("", len(rows))), tracks)


def _has_lost_its_track(rows: pa.Table, old: pa.Table) -> pa.ChunkedArray:
    """A mask of the rejected samples whose tracklet has none left."""
    left = having(rows, "tracklet_id", old["tracklet_id"].filter(is_in(old, "extent", ["", "label"])))
    return pc.and_not(pc.not_equal(rows["file"], ""), left)


def _distinct(rows: pa.Table) -> pa.Table:
    return rows.group_by(rows.column_names, use_threads=False).aggregate([])
