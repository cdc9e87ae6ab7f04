"""Which tracklets become clips. A selection is of samples, so one sample stands for each tracklet."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.export.request import Request
from facemill.storage.export.selection import ExportSelection as ExportSelection
from facemill.storage.schema import is_in
from facemill.storage.selection.select import select
from facemill.storage.selection.selected import Removed
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.tracks import packed_tracks

_OF_SAMPLES = {"where", "main_subject"}
"""A tracklet passes these if any of its samples does. The other parts count tracklets."""
_MOST_GAINED_S = 0.8
"""A shot can be this much longer than its track, by the frames that were not sampled at its ends."""


@dataclass(frozen=True)
class Chosen:
    tracklets: pa.Table
    """Rows of `packed_tracks`, each with the `key` of the sample that stands for it."""
    removed: list[Removed]
    """In tracklets."""
    too_short: int


def choose(snapshot: Snapshot, request: Request, permission: Permission, min_length_s: float) -> Chosen:
    every = packed_tracks(snapshot, permission)
    if not every.num_rows:
        raise UsageError(f"Snapshot {snapshot.number} has no tracklets of videos that may be exported, so no clips.")
    first = SelectionSettings(**request.selection.model_dump(include=_OF_SAMPLES))
    passing = ExportSelection(snapshot, request.filters, first, permission)
    samples = pa.concat_tables(passing.read(shard, ["tracklet_id", "key", "doubt"]) for shard in passing.shards)
    samples = samples.sort_by([("doubt", "ascending"), ("key", "ascending")])
    keys = samples["key"].take(pc.index_in(every["tracklet_id"], samples["tracklet_id"].combine_chunks()))
    rows = every.append_column("key", keys).filter(keys.is_valid())
    lost = len(every) - len(rows), len(every["identity_id"].unique()) - len(rows["identity_id"].unique())
    removed = [Removed(option=str(first), samples=lost[0], people=lost[1])] if first else []

    long_enough = (pc.subtract(rows["end_s"], rows["start_s"]).to_numpy() + _MOST_GAINED_S >= min_length_s).tolist()
    rows = rows.filter(pa.array(long_enough, pa.bool_()))
    if second := SelectionSettings(**request.selection.model_dump(exclude=_OF_SAMPLES)):
        selected = select(snapshot, second, permission, {"key": rows["key"].to_pylist()})
        rows = rows.filter(is_in(rows, "key", selected.samples(["key"])["key"].to_pylist()))
        removed += selected.report.removed
    if not rows.num_rows:
        raise UsageError(f"No tracklet passes the selection ({request.selection}) and lasts {min_length_s:g} s.")
    return Chosen(rows, removed, long_enough.count(False))
