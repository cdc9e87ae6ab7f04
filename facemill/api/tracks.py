"""Tracklets as video: the table of tracks, and previews."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from facemill.api.options import (
    DatasetArgument,
    Location,
    Option,
    Several,
    SnapshotOption,
    WorkersOption,
    check_options,
    listed,
)
from facemill.api.running import watching
from facemill.common.errors import UsageError
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.pipelines.clips.preview import Previewed

VideosOption = Annotated[Several, Option("Where to look for videos that have moved. May be repeated.", "DIR")]


@dataclass(frozen=True)
class TracksWritten:
    tracklets: int
    notes: list[str]


def tracks(
    dataset: DatasetArgument,
    *,
    out: Annotated[
        Location, Option("A .parquet or .csv file. For mot, a folder, or a .txt file for one video.", "FILE")
    ],
    format: Annotated[Literal["table", "mot"], Option("mot is MOTChallenge text, a file for each video.")] = "table",
    source: Annotated[Several, Option("Only this video: its id, path or URL. May be repeated.", "VIDEO")] = None,
    fps: Annotated[
        float | None, Option("For mot's frame numbers. Default: each video's own.", "N", min=1, max=1000)
    ] = None,
    snapshot: SnapshotOption = None,
) -> TracksWritten:
    """Write each tracklet's person, times, boxes and landmarks."""
    check_options(tracks, locals())
    if fps and format != "mot":
        raise UsageError("--fps is an option of --format mot.")

    from facemill.pipelines.clips.videos import video_named
    from facemill.storage.consent import Permission
    from facemill.storage.dataset import Dataset
    from facemill.storage.export.folder import outside
    from facemill.storage.steward.uses import record_use
    from facemill.storage.tables import save_table
    from facemill.storage.tracks import TRACKS, packed_tracks, track_tables, undecoded_note, untracked_note, write_mot

    chosen = Dataset(dataset).snapshot(snapshot)
    target = outside(chosen.dataset.location, out)
    if format == "table" and target.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"{out} must end in .parquet or .csv. For MOTChallenge text, give --format mot.")
    named = [video_named(chosen, term).source_id for term in listed(source)]
    packed = packed_tracks(chosen, Permission(chosen.dataset), named or None)
    videos = chosen.sources(packed["source_id"].unique().to_pylist())
    if format == "mot":
        write_mot(chosen, packed, videos, target, fps)
    else:
        save_table(track_tables(chosen, packed), TRACKS, target)
    record_use(chosen, kind="export", where=str(target), what="tracks", source_ids=videos)
    return TracksWritten(packed.num_rows, undecoded_note(videos.values()) + untracked_note(packed))


def preview(
    dataset: DatasetArgument,
    *,
    source: Annotated[Location, Option("The video: its id, path, URL or file name.", "VIDEO")],
    out: Annotated[Location, Option("A new .mp4 file.", "FILE")],
    start: Annotated[float, Option("From this second of the video.", "S", min=0)] = 0,
    end: Annotated[float | None, Option("To this second. Default: its end.", "S", min=0)] = None,
    videos: VideosOption = None,
    workers: WorkersOption = None,
    snapshot: SnapshotOption = None,
    progress: Progress | bool = False,
) -> "Previewed":
    """Draw on a video its tracks, samples and cuts, and what the build dropped or left undecoded, with the reasons."""
    check_options(preview, locals())

    from facemill.pipelines.video.in_worker import PRELOAD
    from facemill.pipelines.workers import Processes

    with Processes(workers, [*PRELOAD, "facemill.pipelines.clips.draw"]) as processes, watching(progress) as progress:
        from facemill.pipelines.clips.preview import preview as draw
        from facemill.pipelines.clips.videos import video_named
        from facemill.storage.dataset import Dataset
        from facemill.storage.export.folder import outside

        chosen = Dataset(dataset).snapshot(snapshot)
        target = outside(chosen.dataset.location, out)
        if target.suffix.lower() != ".mp4":
            raise UsageError(f"{out} must end in .mp4.")
        if target.exists():
            raise UsageError(f"{out} exists. Name a new file; no video is overwritten.")
        places = listed(videos) + ([str(source)] if Path(source).expanduser().is_file() else [])
        span_s = start, math.inf if end is None else end
        return draw(chosen, video_named(chosen, str(source)), target, span_s, places, processes, progress)
