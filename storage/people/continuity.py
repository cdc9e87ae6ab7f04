"""Keeping a video's labels when it is built again, though its tracklets and people are numbered afresh."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.schema import is_in, mapped, with_column
from facemill.storage.splits import nearest_train

Face = dict[str, Any]

_SAME_FACE_IOU = 0.3


def carry_labels(new: pa.Table, old: pa.Table, tracklets: pa.Table, taken: Collection[str], snapshot: int) -> pa.Table:
    """`new` samples, each person under the label and split that the same faces had among the `old`, of `tracklets`.

    A person who is new to the source gets a label that is not among those `taken`.
    """
    faces = _faces(new.filter(is_in(new, "source_id", pc.unique(old["source_id"]).to_pylist())))
    votes = Counter(
        (face["source_id"], face["identity_id"], earlier["identity_id"], earlier["split"])
        for face, earlier in same_faces(faces, _faces(old), tracklets)
    )
    labels: dict[str, str] = {}
    splits: dict[str, str] = {}
    inherited: set[tuple[str, str]] = set()
    for (source_id, label, earlier, split), _ in votes.most_common():
        if label not in labels and (source_id, earlier) not in inherited:
            labels[label] = earlier
            inherited.add((source_id, earlier))
        splits[label] = nearest_train([splits.get(label, ""), split])
    newcomers = {face["identity_id"] for face in faces} - labels.keys()
    labels |= {label: f"{label}r{snapshot}" for label in newcomers if label in taken}
    new = with_column(new, "split", mapped(new["identity_id"], splits, new["split"]))
    return with_column(new, "identity_id", mapped(new["identity_id"], labels, new["identity_id"]))


def same_faces(new: list[Face], old: list[Face], tracklets: pa.Table) -> Iterator[tuple[Face, Face]]:
    """Each new face that lies on an old tracklet, with that tracklet's nearest face in time."""
    members, spans = defaultdict(list), defaultdict(list)
    for face in old:
        members[face["tracklet_id"]].append(face)
    for row in tracklets.select(["source_id", "tracklet_id", "start_s", "end_s"]).to_pylist():
        spans[row["source_id"]].append((row["start_s"] - 1e-3, row["end_s"] + 1e-3, members[row["tracklet_id"]]))
    for face in new:
        for start_s, end_s, own in spans[face["source_id"]]:
            if own and start_s <= face["time_s"] <= end_s:
                nearest = min(own, key=lambda other: abs(other["time_s"] - face["time_s"]))
                if _overlap(face["box_xyxy"], nearest["box_xyxy"]):
                    yield face, nearest


def _faces(samples: pa.Table) -> list[Face]:
    columns = ["source_id", "tracklet_id", "time_s", "box_xyxy", "identity_id", "split"]
    return list(samples.select(columns).filter(pc.is_null(samples["parent_key"])).to_pylist())


def _overlap(a: list[float], b: list[float]) -> bool:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared >= _SAME_FACE_IOU * ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
