"""Exporting face clips, in a folder that `datasets.load_dataset` opens."""

from collections.abc import Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.pipelines.clips.choose import Chosen, choose
from facemill.pipelines.clips.in_worker import call
from facemill.pipelines.clips.records import ClipSettings, ClipTask
from facemill.pipelines.clips.videos import MissingVideoError, VideoFinder
from facemill.pipelines.files import id_of
from facemill.pipelines.video.errors import BadVideoError
from facemill.pipelines.workers import Processes, WorkerCrashedError, in_order
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.export.attribution import write_attribution
from facemill.storage.export.datasheet import write_pages
from facemill.storage.export.export import export_notes, is_approved
from facemill.storage.export.folder import RESUME, export_folder
from facemill.storage.export.request import Exported, MissingVideo, Request
from facemill.storage.export.selection import ExportSelection as ExportSelection
from facemill.storage.records import Source
from facemill.storage.selection.select import select
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.steward.erased import ErasureScope, load_erased
from facemill.storage.steward.uses import record_use
from facemill.storage.tracks import trajectories, undecoded_note, untracked_note

VERSION = "clips 2"
FRAMES = "frames.parquet"

_CHANGES = "faces were cropped and resized, and short parts were encoded again with their sound"
_LABELS = ("tracklet_id", "identity_id", "source_id", "shot")
_FRAMES_IN_A_GROUP = 200_000
_MOST_THREADS = 4  # beyond them, cropping and encoding set the pace


@dataclass
class ExportedClips(Exported):
    settings: ClipSettings = field(default_factory=ClipSettings)
    seconds: float = 0
    with_sound: int = 0


def export_clips(
    snapshot: Snapshot,
    out: Path,
    request: Request,
    settings: ClipSettings,
    places: Collection[str],
    processes: Processes,
    progress: Progress,
) -> ExportedClips:
    dataset = snapshot.dataset
    finder = VideoFinder(dataset.store, places)
    with export_folder(out, last=FRAMES) as (folder, scratch):
        progress.start("Selecting", None)
        permission, erased = Permission(dataset), load_erased(dataset).scope
        chosen = choose(snapshot, request, permission, settings.min_length_s)
        videos = snapshot.sources(pc.unique(chosen.tracklets["source_id"]).to_pylist())
        record_use(snapshot, kind="export", where=str(out), what="clips", source_ids=videos)
        cutter = _Cutter(snapshot, settings, erased, finder, scratch.with_name(RESUME), processes, progress)
        missing, tasks = cutter.cut(chosen.tracklets, videos)

        progress.start("Writing tables and metadata", None)
        made = {key: task for key, task in tasks.items() if task.table.exists() and task.clip.exists()}
        if not made:
            raise _nothing_made(missing, settings)
        least = SelectionSettings(
            min_per_person=request.selection.min_per_person
        )  # some clips may have come out too short
        selection = ExportSelection(
            select(snapshot, SelectionSettings(), None, {"key": made}), request.filters, least, permission
        )
        exported = _publish(folder, selection, chosen, made, settings)
        exported.missing, approved = missing, is_approved(snapshot)
        terms = write_attribution(folder, selection, _CHANGES)
        write_pages(folder, out.name, selection, request, terms, exported, approved)

        # The use was recorded before any frame was read, so a later erasure names this export.
        now = load_erased(dataset).scope
        if now != erased and not (now.sources | now.trimmed).isdisjoint(videos):
            raise FacemillError("Someone was erased from a video during the export, so nothing was kept. Run it again.")
    short = chosen.too_short + len(tasks) - len(made) - sum(video.tracklets for video in missing)
    counts = {
        f"Tracklets shorter than {settings.min_length_s:g} s within their shot, which give no clip": short,
        "Clips with no sound": sum(exported.samples.values()) - exported.with_sound,
        "Videos whose clips are silent, as someone was erased from them": len(erased.trimmed & {*videos}),
    }
    exported.notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
    exported.notes += undecoded_note(videos.values()) + untracked_note(chosen.tracklets)
    exported.notes += export_notes(snapshot, request, exported, permission.without_consent, approved)
    return exported


@dataclass
class _Cutter:
    snapshot: Snapshot
    settings: ClipSettings
    erased: ErasureScope
    finder: VideoFinder
    folder: Path
    """A clip's name there is a hash of all that decides it, so what a stopped run has finished is not made again."""
    processes: Processes
    progress: Progress
    _whole_s: float = 0

    def cut(self, tracklets: pa.Table, videos: dict[str, Source]) -> tuple[list[MissingVideo], dict[str, ClipTask]]:
        """Returns the videos that could not be read, and each tracklet's task by its `key`."""
        self.folder.mkdir(exist_ok=True)
        tasks: dict[str, ClipTask] = {}
        by_video: dict[str, list[ClipTask]] = {}
        for row, trajectory in zip(tracklets.to_pylist(), trajectories(self.snapshot, tracklets), strict=True):
            source, only_face = videos[row["source_id"]], self._shares_screen_with_erased(row)
            facts = (
                VERSION,
                self.settings,
                row["tracklet_id"],
                only_face,
                self._sound_state(source),
                trajectory.tobytes(),
            )
            tasks[row["key"]] = task = ClipTask(self.folder / id_of(repr(facts)), trajectory, only_face)
            if not (task.table.exists() and (task.clip.exists() or not pq.read_metadata(task.table).num_rows)):
                by_video.setdefault(source.source_id, []).append(task)
        wanted = {path for task in tasks.values() for path in (task.clip, task.table)}
        for path in set(self.folder.iterdir()) - wanted:
            path.unlink(missing_ok=True)
        if done := len(tasks) - sum(map(len, by_video.values())):
            self.progress.note(f"Tracklets that an earlier run had finished: {done:,}.")

        self._whole_s = sum(map(_seconds, by_video.values()))
        self.progress.start("Cutting clips", self._whole_s)
        longest_first = sorted(by_video, key=lambda id_: -_seconds(by_video[id_]) * videos[id_].height)
        with closing(self._each([(videos[id_], by_video[id_]) for id_ in longest_first])) as faults:
            return list(filter(None, faults)), tasks

    def _each(self, work: list[tuple[Source, list[ClipTask]]]) -> Generator[MissingVideo | None]:
        """Several videos at once on the same processes, so that one long video and many short ones fill the cores."""
        threads = ThreadPoolExecutor(count := 2 * self.processes.count)
        try:
            yield from in_order(lambda each: threads.submit(self._cut_video, *each), work, 8 * count)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            self.processes.stop()

    def _cut_video(self, source: Source, tasks: list[ClipTask]) -> MissingVideo | None:
        try:
            with self.finder.media(source) as media:
                sound = None if self._sound_state(source) == "silent" else media.sound
                plan = partial(call, "plan_passes", media.video, sound, tasks, self.settings)
                (passes,) = self.processes.map(plan, [self._whole_s / self.processes.count])
                if source.outcome != "partial":  # threads report damage some frames late
                    passes = [replace(work, threads=self._share_of_cores(work.tasks)) for work in passes]
                for work, _ in zip(passes, self.processes.map(partial(call, "run_pass"), passes), strict=True):
                    self.progress.advance(_seconds(work.tasks))
        except (MissingVideoError, BadVideoError, WorkerCrashedError) as error:
            lost = sum(not task.table.exists() for task in tasks)
            return MissingVideo(source.source_id, source.origin, str(error) or "it crashed its worker", lost)
        return None

    def _share_of_cores(self, tasks: list[ClipTask]) -> int:
        share = _seconds(tasks) / (self._whole_s or 1)
        return min(max(round(self.processes.count * share), 1), _MOST_THREADS)

    def _sound_state(self, source: Source) -> str:
        """Nothing tells whose voice is heard when, so a video that someone was erased from gives no sound."""
        if source.source_id in self.erased.trimmed:
            return "silent"
        return "kept" if self.finder.has_kept_sound(source) else "own"

    def _shares_screen_with_erased(self, row: dict[str, Any]) -> bool:
        """Of a copy of erased footage, the times are not recorded."""
        if (id_ := row["source_id"]) not in self.erased.trimmed:
            return False
        spans = [span[1:] for span in self.erased.footage if span[0] == id_]
        overlaps = any(start_s <= row["end_s"] and row["start_s"] <= end_s for start_s, end_s in spans)
        return overlaps or not spans or id_ in self.erased.copies


def _seconds(tasks: Collection[ClipTask]) -> float:
    return sum(float(np.ptp(task.trajectory[:, 0])) for task in tasks)


def _nothing_made(missing: list[MissingVideo], settings: ClipSettings) -> FacemillError:
    if not missing:
        return FacemillError(f"No tracklet lasts {settings.min_length_s:g} s within its shot, so there are no clips.")
    listed = "".join(f"\n  {video.origin or video.source_id}: {video.reason}" for video in missing)
    return FacemillError(f"No clip could be made. Clips need the videos; name their folder with --videos.{listed}")


def _publish(
    folder: Path, selection: ExportSelection, chosen: Chosen, made: dict[str, ClipTask], settings: ClipSettings
) -> ExportedClips:
    """Move the clips to `SPLIT/PERSON/`, and write a row for each clip and a row for each frame."""
    keys = [key for shard in selection.shards for key in selection.read(shard, ["key"])["key"].to_pylist()]
    labels = dict(zip(keys, selection.labels.tolist(), strict=True))
    rows = [row for row in chosen.tracklets.drop_columns("track").to_pylist() if row["key"] in labels]
    clips: dict[str, list[dict[str, Any]]] = {split: [] for split, _ in selection.splits()}
    waiting: list[pa.Table] = []
    writer, frames_waiting = None, 0
    for row in rows:
        frames = pq.ParquetFile(made[row["key"]].table).read(use_threads=False)
        fps, start_s = float(frames.schema.metadata[b"fps"]), frames["time_s"][0].as_py()
        clips[row["split"]].append(
            {
                "file_name": f"{row['identity_id']}/{row['tracklet_id']}.mp4",
                "label": labels[row["key"]],
                **{name: row[name] for name in _LABELS},
                "start_s": start_s,
                "end_s": round(start_s + len(frames) / fps, 6),
                "frames": len(frames),
                "fps": fps,
                "has_sound": bool(frames.schema.metadata[b"sound"]),
            }
        )
        frames = frames.replace_schema_metadata().add_column(
            0, "tracklet_id", pa.repeat(row["tracklet_id"], len(frames))
        )
        writer = writer or pq.ParquetWriter(folder / FRAMES, frames.schema, compression="zstd")
        waiting.append(frames)
        if (frames_waiting := frames_waiting + len(frames)) >= _FRAMES_IN_A_GROUP or row is rows[-1]:
            writer.write_table(pa.concat_tables(waiting))
            waiting, frames_waiting = [], 0
    assert writer  # a selection is never empty
    writer.close()
    for row in rows:
        (person := folder / row["split"] / row["identity_id"]).mkdir(parents=True, exist_ok=True)
        made[row["key"]].clip.rename(person / f"{row['tracklet_id']}.mp4")
    for split, listed in clips.items():
        pq.write_table(pa.Table.from_pylist(listed), folder / split / "metadata.parquet")
    every = [clip for listed in clips.values() for clip in listed]
    later = [part for part in selection.report.removed if part.samples]
    return ExportedClips(
        samples={split: len(listed) for split, listed in clips.items()},
        people={split: len({clip["label"] for clip in listed}) for split, listed in clips.items()},
        selection=selection.report.model_copy(update={"removed": chosen.removed + later}),
        settings=settings,
        seconds=sum(clip["frames"] / clip["fps"] for clip in every),
        with_sound=sum(clip["has_sound"] for clip in every),
    )
