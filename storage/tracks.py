"""Tracks as users get them: a table with lists of boxes, or MOTChallenge text."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.records import Source
from facemill.storage.schema import TRACKLETS, is_in
from facemill.storage.tracklet import Trajectory, unpack_track

_SHOWN = ["tracklet_id", "identity_id", "source_id", "split", "shot", "start_s", "end_s", "tracked", "samples"]
_LISTS = {
    "times_s": pa.list_(pa.float64()),
    "boxes_xyxy": pa.list_(pa.list_(pa.float32())),
    "landmarks": pa.list_(pa.list_(pa.float32())),
}
TRACKS = pa.schema([*map(TRACKLETS.field, _SHOWN), *_LISTS.items()])

_ROWS_AT_ONCE = 5000
_INTERPOLATED_CONFIDENCE = 0.5


def packed_tracks(snapshot: Snapshot, permission: Permission, source_ids: Collection[str] | None = None) -> pa.Table:
    """The tracklets of videos that may be used, by video and time, with no vectors. `trajectories` unpacks them."""
    ledger = snapshot.ledger(["source_id", "kind"])
    timed = is_in(ledger, "kind", [name for name, kind in KINDS.items() if kind.has_time])
    videos = set(ledger["source_id"].filter(timed).to_pylist())
    rows = snapshot.tracklets([*_SHOWN, "track"], videos if source_ids is None else videos.intersection(source_ids))
    return permission.filter(rows).sort_by([(name, "ascending") for name in ("source_id", "start_s", "tracklet_id")])


def trajectories(snapshot: Snapshot, packed: pa.Table) -> list[Trajectory]:
    """A tracklet with no stored track, as in format 1, gives the frames of its samples."""
    tracks = packed["track"].to_pylist()
    untracked = pc.unique(packed["source_id"].filter(pa.array([not track for track in tracks], pa.bool_())))
    sampled: dict[str, dict[float, list[float]]] = {}
    samples = snapshot.samples_of(untracked.to_pylist())
    samples = samples.filter(pc.equal(samples["variant"], "original"))
    for row in samples.select(["tracklet_id", "time_s", "box_xyxy", "landmarks"]).to_pylist():
        sampled.setdefault(row["tracklet_id"], {})[row["time_s"]] = [row["time_s"], *row["box_xyxy"], *row["landmarks"]]
    return [
        unpack_track(track) if track else np.array(sorted(sampled[id_].values()))
        for id_, track in zip(packed["tracklet_id"].to_pylist(), tracks, strict=True)
    ]


def track_tables(snapshot: Snapshot, packed: pa.Table) -> Iterator[pa.Table]:
    """Rows of `TRACKS`, some thousands at a time."""
    for start in range(0, packed.num_rows, _ROWS_AT_ONCE):
        rows = packed.slice(start, _ROWS_AT_ONCE)
        tracks = trajectories(snapshot, rows)
        points, offsets = np.concatenate(tracks), pa.array(np.cumsum([0, *map(len, tracks)]), pa.int32())
        lists = pa.array(points[:, 0]), list_column(points[:, 1:5]), list_column(points[:, 5:])
        columns = [*rows.select(_SHOWN).columns, *(pa.ListArray.from_arrays(offsets, values) for values in lists)]
        yield pa.table(columns, TRACKS)


def list_column(rows: Trajectory) -> pa.Array:
    """A list of float32 for each row."""
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.astype(np.float32).ravel())


def interpolated(trajectory: Trajectory, times_s: Trajectory) -> Trajectory:
    """The track at other times: linear between its frames, and held beyond its ends."""
    return np.column_stack([times_s, *(np.interp(times_s, trajectory[:, 0], column) for column in trajectory.T[1:])])


def write_mot(snapshot: Snapshot, packed: pa.Table, videos: Mapping[str, Source], out: Path, fps: float | None) -> None:
    """One video to the file `out` if that ends in .txt, or else each to `out/SOURCE_ID.txt`."""
    single = out.suffix.lower() == ".txt"
    if single and len(videos) > 1:
        raise UsageError(f"A MOT file holds one video, and there are {len(videos):,}. Give --source, or a folder.")
    if not fps and (unknown := [id_ for id_, video in videos.items() if not video.fps]):
        raise UsageError(f"The frame rate of {unknown[0]} was not recorded. Give --fps, or build it with --rebuild.")
    (out.parent if single else out).mkdir(parents=True, exist_ok=True)
    for id_, video in videos.items():
        rows = packed.filter(pc.equal(packed["source_id"], id_))
        tracks = zip(rows.select(_SHOWN).to_pylist(), trajectories(snapshot, rows), strict=True)
        lines = np.concatenate([_mot_lines(row, trajectory, fps or video.fps) for row, trajectory in tracks])
        lines = lines[np.lexsort((lines[:, 1], lines[:, 0]))]
        np.savetxt(out if single else out / f"{id_}.txt", lines, "%d,%d,%.1f,%.1f,%.1f,%.1f,%g,-1,-1,-1")


def _mot_lines(row: dict[str, Any], trajectory: Trajectory, fps: float) -> Trajectory:
    """MOTChallenge counts frames, tracks and pixels from 1, and takes a frame with no line for a miss."""
    sampled = np.rint(trajectory[:, 0] * fps)
    frames = np.arange(sampled[0], sampled[-1] + 1) if row["tracked"] else np.unique(sampled)
    boxes = interpolated(np.c_[sampled, trajectory[:, 1:5]], frames)[:, 1:]
    confidence = np.where(np.isin(frames, sampled), 1, _INTERPOLATED_CONFIDENCE)
    number = np.full(len(frames), int(re.findall(r"\d+", row["tracklet_id"])[-1]) + 1)
    return np.column_stack([frames + 1, number, boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2], confidence])


def undecoded_note(videos: Collection[Source]) -> list[str]:
    """Says so, if the build passed over parts of these videos, where no face has a track."""
    skipped = [
        drop.count
        for video in videos
        for drop in video.funnel.drops
        if drop.setting == "video.enough_samples" and drop.unit == "seconds"
    ]
    if not skipped:
        return []
    return [
        f"The build left {sum(skipped):,} s of {len(skipped):,} of these videos undecoded, and has no tracks there. "
        "For every track, build them with --set video.enough_samples=0."
    ]


def untracked_note(packed: pa.Table) -> list[str]:
    if not (count := packed.filter(pc.invert(packed["tracked"])).num_rows):
        return []
    return [
        f"Tracklets from before tracks were stored, which span only their samples: {count:,}. "
        "Building their videos with --rebuild gives the whole tracks."
    ]
