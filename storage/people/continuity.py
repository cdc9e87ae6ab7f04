"""Finding the same faces in two builds of a source, which number their tracklets afresh and may sample other frames."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.schema import mapped, with_column
from facemill.storage.splits import nearest_train
from facemill.storage.tracklet import VECTOR_TYPE

Floats = npt.NDArray[np.float64]

SAME_MOMENT_S = 0.2
"""Frames of one track that are this close show much the same picture."""
_SAME_TRACK_IOU = 0.3
_BOXES_COMPARED = 3
_SLACK_S = 1e-3
_TRACK_COLUMNS = ("tracklet_id", "start_s", "end_s", "vector", "embedder", "same_person_cosine")


class TrackedSamples(NamedTuple):
    """Samples, and a table with the span of each of their tracklets and perhaps its vector."""

    samples: pa.Table
    tracklets: pa.Table


class Match(NamedTuple):
    """For each new sample."""

    row: npt.NDArray[np.int64]
    """A row of the nearest old face on the same track, or -1."""
    gap_s: Floats
    """The time between the two."""


@dataclass(frozen=True)
class _Track:
    rows: npt.NDArray[np.int64]
    """In time order. A face has a row for each crop and variant."""
    times: Floats
    boxes: Floats
    facts: dict[str, Any]

    def nearest(self, times: Floats) -> npt.NDArray[np.intp]:
        return np.asarray(np.abs(times[:, None] - self.times).argmin(axis=1))

    def outside_s(self, times: Floats) -> Floats:
        return np.asarray(np.maximum(self.facts["start_s"] - times, times - self.facts["end_s"]).clip(_SLACK_S))

    def boxes_at(self, times: Floats) -> Floats:
        return np.stack([np.interp(times, self.times, side) for side in self.boxes.T], axis=1)


def same_faces(new: TrackedSamples, old: TrackedSamples) -> Match:
    """Tracks are matched by the IoU of their interpolated boxes, or by their vectors, where their times overlap."""
    match = Match(np.full(len(new.samples), -1), np.full(len(new.samples), np.inf))
    earlier = _tracks(old)
    for source_id, tracks in _tracks(new).items():
        others = earlier.get(source_id, [])
        starts, ends = (np.array([other.facts[name] for other in others]) for name in ("start_s", "end_s"))
        for track in tracks:
            near = (starts <= track.facts["end_s"] + _SLACK_S) & (ends >= track.facts["start_s"] - _SLACK_S)
            scored = [(_similarity(track, others[n]), others[n]) for n in np.flatnonzero(near)]
            least = max([_SAME_TRACK_IOU, *(score / 2 for score, _ in scored)])
            if same := [other for score, other in sorted(scored, key=lambda each: -each[0]) if score >= least]:
                places = [other.nearest(track.times) for other in same]
                gaps = np.array([np.abs(o.times[at] - track.times) for o, at in zip(same, places, strict=True)])
                best = np.lexsort((gaps, [other.outside_s(track.times) for other in same]), axis=0)[:1]
                rows = np.array([other.rows[at] for other, at in zip(same, places, strict=True)])
                match.row[track.rows] = np.take_along_axis(rows, best, 0)[0]
                match.gap_s[track.rows] = np.take_along_axis(gaps, best, 0)[0]
    return match


def carry_labels(
    new: pa.Table, old: pa.Table, match: Match, stated: Collection[str], taken: Collection[str], snapshot: int
) -> pa.Table:
    """`new` samples, each person under the label and split that the same faces had among the `old`.

    Faces keep a label that a steward has `stated`, however the new build groups them. A person who is new to the
    source gets a label that is not among those `taken`.
    """
    earlier = old.select(["identity_id", "split"]).take(pa.array(match.row, mask=match.row < 0)).to_pydict()
    source_ids, own = new["source_id"].to_pylist(), new["identity_id"].to_pylist()
    votes = Counter(zip(source_ids, own, earlier["identity_id"], earlier["split"], strict=True))
    labels: dict[str, str] = {}
    splits: dict[str, str] = {}
    inherited: set[tuple[str, str]] = set()
    for (source_id, label, before, _), _ in votes.most_common():
        if before and label not in labels and (before in stated or (source_id, before) not in inherited):
            labels[label] = before
            inherited.add((source_id, before))
    labels |= {label: f"{label}r{snapshot}" for label in set(own) - labels.keys() if label in taken}

    def carried(label: str, before: str | None) -> str:
        return before if before and before in stated else labels.get(label, label)

    for _, label, before, split in votes:
        now = carried(label, before)
        splits[now] = nearest_train([splits.get(now, ""), split or ""])
    new = with_column(new, "identity_id", list(map(carried, own, earlier["identity_id"])))
    new = with_column(new, "split", mapped(new["identity_id"], {k: v for k, v in splits.items() if v}, new["split"]))
    return with_column(new, "tracklet_id", one_label_each(new))


def face_ids(samples: pa.Table) -> pa.ChunkedArray:
    """Text that all the crops and variants of one face share."""
    return pc.binary_join_element_wise(samples["tracklet_id"], samples["time_s"].cast("string"), " ")


def one_label_each(samples: pa.Table) -> pa.ChunkedArray:
    """Tracklet ids, with a new one wherever a track runs on into someone whom a steward told apart."""
    ids, labels = samples["tracklet_id"], samples["identity_id"]
    first = labels.take(pc.index_in(ids, ids.combine_chunks()))
    number = pc.index_in(labels, pc.unique(labels)).cast("string")
    return pc.if_else(pc.equal(labels, first), ids, pc.binary_join_element_wise(ids, number, "-"))


def _tracks(faces: TrackedSamples) -> dict[str, list[_Track]]:
    """By source."""
    samples, found = faces.samples, defaultdict(list)
    if not samples.num_rows:
        return {}
    times = samples["time_s"].to_numpy()
    boxes = pc.list_flatten(samples["box_xyxy"]).to_numpy().reshape(-1, 4)
    ids = pc.unique(samples["tracklet_id"])
    numbers = pc.index_in(samples["tracklet_id"], ids).to_numpy()
    order = np.lexsort((pc.is_valid(samples["parent_key"]).to_numpy(), times, numbers))
    members = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    facts = faces.tracklets.select([name for name in _TRACK_COLUMNS if name in faces.tracklets.column_names])
    facts = facts.take(pc.index_in(ids, facts["tracklet_id"].combine_chunks()))
    sources = samples["source_id"].take([rows[0] for rows in members]).to_pylist()
    for rows, source_id, own in zip(members, sources, facts.to_pylist(), strict=True):
        if own["start_s"] is None:
            own |= {"start_s": times[rows[0]], "end_s": times[rows[-1]]}
        found[source_id].append(_Track(rows, times[rows], boxes[rows], own))
    return found


def _similarity(a: _Track, b: _Track) -> float:
    """The IoU where it is best known: at the samples of each that are within the other, and nearest to one of its."""
    gaps, overlaps = [], []
    for one, other in ((a, b), (b, a)):
        times, first = np.unique(one.times, return_index=True)
        within = other.outside_s(times) <= _SLACK_S
        gaps.append(np.abs(other.times[other.nearest(times)] - times)[within])
        overlaps.append(_iou(one.boxes[first], other.boxes_at(times))[within])
    if not len(closest := np.argsort(np.concatenate(gaps), kind="stable")[:_BOXES_COMPARED]):
        return 0
    iou = float(np.concatenate(overlaps)[closest].mean())
    return max(iou, _SAME_TRACK_IOU) if _look_alike(a.facts, b.facts) else iou


def _look_alike(a: dict[str, Any], b: dict[str, Any]) -> bool:
    if not a.get("embedder") or a["embedder"] != b.get("embedder"):
        return False
    u, v = (np.frombuffer(facts["vector"], VECTOR_TYPE).astype(float) for facts in (a, b))
    return bool(u @ v >= a["same_person_cosine"] * np.linalg.norm(u) * np.linalg.norm(v))


def _iou(a: Floats, b: Floats) -> Floats:
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    areas = (a[:, 2:] - a[:, :2]).prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1)
    return np.asarray(shared / (areas - shared).clip(1e-9))
