"""The one selection that every reader of a dataset applies."""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices
from facemill.storage.consent import Permission, Purpose
from facemill.storage.dataset import Snapshot
from facemill.storage.query import columns_in, mask_where
from facemill.storage.schema import is_in
from facemill.storage.selection.faces import Faces, combined
from facemill.storage.selection.selected import Removed, Selected, SelectionReport, digest
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.selection.variety import Hashes, Looks, Mask, most_varied, without_near_copies

_OF_VARIANTS, _OF_CROPS = {"variant", "parent_key"}, {"crop", "width", "height"}
_DEGREES_PER_BIT = 3
_BITS_APART = {"tracklet_id": 6, "source_id": 12, "spectrum": 24}
_MERIT = ("confidence", "sharpness", "face_px", "phash")
_READS = {
    "distinct": (*_MERIT, "lighting"),
    "max_per_person": (*_MERIT, "tracklet_id", "yaw_deg", "pitch_deg"),
}


def select(
    snapshot: Snapshot,
    selection: SelectionSettings,
    permission: Permission | None = None,
    within: Mapping[str, Collection[str]] | None = None,
) -> Selected:
    """Apply a selection to the samples that `permission` allows and whose columns hold the values of `within`.

    The result may be empty. Only a steward's command, which reads no picture, goes without a `permission`.
    """
    whole = Snapshot(snapshot.dataset, snapshot.manifest, snapshot.sha256)
    faces, options, within = Faces(whole), selection.options(), within or {}
    needed = [name for part in options for name in _READS.get(part, ())]
    needed += ["source_id", "identity_id", *within, *columns_in(selection.where)]
    faces.read_ahead(needed, grouping=bool(options.keys() - {"main_subject"}))
    kept = snapshot.kept.copy() if isinstance(snapshot, Selected) else np.ones(whole.manifest.samples, bool)
    if permission:
        kept &= ~np.asarray(permission.barred(faces.table(["source_id", "identity_id"])))
    for column, values in within.items():
        kept &= np.asarray(is_in(faces.table([column]), column, values))

    def count() -> tuple[int, int]:
        return int(kept.sum()), int(np.count_nonzero(np.bincount(faces.codes("identity_id")[kept])))

    removed, left = [], count()
    for part, option in options.items():
        if left[0]:
            kept &= _PARTS[part](faces, kept, selection)
        before, left = left, count()
        removed.append(Removed(option=option, samples=before[0] - left[0], people=before[1] - left[1]))
    report = SelectionReport(asked=selection, removed=removed, samples=left[0], people=left[1], sha256=digest(kept))
    return Selected(snapshot.dataset, snapshot.manifest, snapshot.sha256, kept, report)


def narrowed(snapshot: Snapshot, selection: SelectionSettings, purpose: Purpose = "") -> Snapshot:
    """For a reader that asks about consent itself: with no selection, this is the snapshot as it is."""
    if not selection:
        return snapshot
    return require_samples(select(snapshot, selection, Permission(snapshot.dataset, purpose)))


def require_samples(selected: Selected) -> Selected:
    """Refuse a selection that has removed everything, and say which part did."""
    report = selected.report
    if not report.samples and any(part.samples for part in report.removed):
        causes = " ".join(report.lines()[:-1])
        raise UsageError(f"The selection leaves no sample of snapshot {selected.number}. {causes}")
    return selected


def _main_subject(faces: Faces, kept: Mask, selection: SelectionSettings) -> Mask:
    """A photo or a capture shows its subject alone."""
    from facemill.storage.people.splitting import videos_in
    from facemill.storage.people.subjects import main_subjects

    snapshot = faces.snapshot
    videos = videos_in(snapshot.ledger(["source_id", "kind", "group", "main_subject"]))
    subjects = videos["main_subject"]
    if pc.any(pc.equal(subjects, "")).as_py():  # stored by format 1, or a video that shows only a presenter
        columns = ["source_id", "identity_id", "placed", "screen_s", "start_s", "end_s"]
        tracklets, unknown = snapshot.tracklets(columns), videos.filter(pc.equal(subjects, ""))
        labels = tracklets["identity_id"].filter(pc.is_in(tracklets["source_id"], unknown["source_id"]))
        found = main_subjects(tracklets, videos, pc.unique(labels).to_pylist())
        pairs = zip(videos["source_id"].to_pylist(), subjects.to_pylist(), strict=True)
        subjects = pa.array([subject or found.get(id_, "") for id_, subject in pairs], pa.string())
    sources, people = faces.coded("source_id"), faces.coded("identity_id")
    person = pc.index_in(subjects, people.dictionary).fill_null(-1)
    wanted = person.take(pc.index_in(sources.dictionary, videos["source_id"].combine_chunks())).fill_null(-2)
    of_sample = np.asarray(wanted)[faces.codes("source_id")]
    return np.asarray((of_sample == -2) | (of_sample == faces.codes("identity_id")))


def _where(faces: Faces, kept: Mask, selection: SelectionSettings) -> Mask:
    """The condition sees only the samples that answer for those still kept, so a window counts each face once."""
    named = columns_in(selection.where)
    judges = _judges(faces, set(named), re.findall(r"'([^']*)'", selection.where))
    passed = _marked(judges[kept], len(kept))
    passed[passed] = mask_where(faces.table(named or ["source_id"]).filter(passed), selection.where)
    return passed[judges]


def _judges(faces: Faces, named: set[str], quoted: list[str]) -> Indices:
    """The sample that answers for each: its face's lead, unless the condition names what tells them apart."""
    itself = np.arange(faces.snapshot.manifest.samples)
    if named & _OF_VARIANTS:
        return itself
    judges = faces.parents if named & _OF_CROPS else faces.leads
    if "key" not in named:
        return judges
    by_key = np.asarray(is_in(faces.table(["key"]), "key", quoted))
    return np.where(by_key, itself, np.where(by_key[faces.parents], faces.parents, judges))


def _distinct(faces: Faces, kept: Mask, selection: SelectionSettings) -> Mask:
    """One pose under two filters or lights is two pictures, though their hashes agree."""
    leads, hashes = _best_first(faces, _leads(faces, kept))
    groups = combined(*(faces.codes(name)[leads] for name in ("identity_id", "spectrum", "lighting")))
    return _followed(faces, leads[without_near_copies(groups, hashes)])


def _min_per_person(faces: Faces, kept: Mask, selection: SelectionSettings) -> Mask:
    people = faces.codes("identity_id")
    counts = np.bincount(people[_leads(faces, kept)], minlength=people.max() + 1)
    return np.asarray(counts[people] >= (selection.min_per_person or 0))


def _max_per_person(faces: Faces, kept: Mask, selection: SelectionSettings) -> Mask:
    people, leads, most = faces.codes("identity_id"), _leads(faces, kept), selection.max_per_person or 0
    has_more = np.bincount(people[leads])[people[leads]] > most
    rivals, hashes = _best_first(faces, leads[has_more])
    looks = Looks(
        hashes,
        [np.divide(faces.numbers(name)[rivals], _DEGREES_PER_BIT) for name in ("yaw_deg", "pitch_deg")],
        [(faces.codes(name)[rivals], bits) for name, bits in _BITS_APART.items() if not faces.is_uniform(name)],
        np.sqrt(faces.merit[rivals]),
    )
    return _followed(faces, np.r_[leads[~has_more], rivals[most_varied(people[rivals].astype(np.int64), looks, most)]])


def _leads(faces: Faces, kept: Mask) -> Indices:
    """The sample that stands for each face that still has one."""
    return np.flatnonzero(_marked(faces.leads[kept], len(kept)))


def _best_first(faces: Faces, leads: Indices) -> tuple[Indices, Hashes]:
    """With their hashes, which also break ties, so that the order of the shards decides nothing."""
    hashes = faces.hashes(leads)
    order = np.argsort(~(faces.merit[leads].view(np.uint32).astype(np.uint64) << 32 | hashes >> 32))
    return leads[order], hashes[order]


def _followed(faces: Faces, leads: Indices) -> Mask:
    """All the samples of these faces."""
    return _marked(leads, len(faces.leads))[faces.leads]


def _marked(places: Indices, count: int) -> Mask:
    mask = np.zeros(count, bool)
    mask[places] = True
    return mask


_PARTS: dict[str, Callable[[Faces, Mask, SelectionSettings], Mask]] = {
    "main_subject": _main_subject,
    "where": _where,
    "distinct": _distinct,
    "min_per_person": _min_per_person,
    "max_per_person": _max_per_person,
}
