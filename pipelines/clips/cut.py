"""What workers run: one pass over a part of a video, which writes all the clips in it."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from av.audio.stream import AudioStream

from facemill.pipelines.clips.boundaries import Judged, Trimmer, window_of
from facemill.pipelines.clips.camera import CropFrame, CropPath, crop_yuv, moved, moved_boxes, only_face
from facemill.pipelines.clips.encode import ClipWriter
from facemill.pipelines.clips.frames import SpanDecoder, gops_of
from facemill.pipelines.clips.records import ClipSettings, ClipTask, Pass
from facemill.pipelines.clips.sound import Sound
from facemill.pipelines.video.container import open_media, open_video
from facemill.pipelines.video.frames import Frame
from facemill.pipelines.video.probe import probe
from facemill.pipelines.video.settings import LimitSettings
from facemill.storage.tracks import interpolated, list_column

NO_LIMITS = LimitSettings(max_megapixels=1e9, max_hours=1e9)
"""The build has already let the video in."""

pa.array([])  # pyarrow's first array imports pandas, if that is installed: once here, and not in each forked worker

_FASTEST_FPS = 60
_PASS_S = 20, 300
_PIXELS_AT_ONCE = 620_000
"""Of the clips that one worker has open. Each holds two seconds of frames and an encoder."""


def plan_passes(
    path: Path, sound: Path | None, tasks: Sequence[ClipTask], settings: ClipSettings, core_s: float = 0
) -> list[Pass]:
    """Clips that overlap in time share a pass. Long passes come first and short ones last, as in a build.

    `core_s` is one core's share of the whole export. Passes are as long as still balances the cores, since each
    decodes again from the keyframe before it.
    """
    longest_s = np.clip(core_s / 3, *_PASS_S)
    video, gops = probe(path, NO_LIMITS)
    groups: list[list[ClipTask]] = []
    for layer in _layers(tasks, max(_PIXELS_AT_ONCE // settings.size_px**2, 1)):
        end_s = None
        for task in layer:
            start_s = window_of(task.trajectory)[0]
            if end_s is None or gops_of(gops, start_s, start_s)[0].start_s > end_s + 1:
                groups.append([])
            elif task.trajectory[0, 0] > end_s:
                due_s = np.clip((layer[-1].trajectory[-1, 0] - end_s) / 3, _PASS_S[0], longest_s)
                groups += [[]] if end_s - groups[-1][0].trajectory[0, 0] >= due_s else []
            groups[-1].append(task)
            end_s = max(end_s or 0, task.trajectory[-1, 0])
    windows = [np.array([window_of(task.trajectory) for task in group]) for group in groups]
    return [
        Pass(video, gops_of(gops, spans.min(), spans.max()), gops[-1].end_s, sound, group, settings)
        for group, spans in sorted(zip(groups, windows, strict=True), key=lambda each: -np.ptp(each[1]))
    ]


def _layers(tasks: Sequence[ClipTask], most: int) -> list[list[ClipTask]]:
    """The tasks by start, in as few lists as leave no more than `most` on screen at once. That is nearly always one."""
    lanes: list[float] = []
    layers: dict[int, list[ClipTask]] = {}
    for task in sorted(tasks, key=lambda task: task.trajectory[0, 0]):
        lane = next((n for n, end_s in enumerate(lanes) if end_s < task.trajectory[0, 0]), len(lanes))
        lanes[lane : lane + 1] = [task.trajectory[-1, 0]]
        layers.setdefault(lane // most, []).append(task)
    return list(layers.values())


def run_pass(work: Pass) -> None:
    with _sound_of(work) as sound:
        windows = {task: window_of(task.trajectory) for task in work.tasks}
        waiting, active = sorted(windows, key=lambda task: -windows[task][0]), list[_Clip]()
        for time_s, picture, after_damage in SpanDecoder(
            work.video, work.gops, list(windows.values()), work.threads
        ).frames():
            while waiting and windows[waiting[-1]][0] <= time_s:
                active.append(_Clip(waiting.pop(), work, sound))
            for clip in list(active):
                if time_s > windows[clip.task][1]:
                    active.remove(clip)
                    clip.finish()
                else:
                    clip.add(time_s, picture, after_damage)
        for clip in [*active, *(_Clip(task, work, sound) for task in waiting)]:
            clip.finish()


@contextmanager
def _sound_of(work: Pass) -> Iterator[Sound | None]:
    with ExitStack() as stack:
        container = stack.enter_context(open_media(work.sound)) if work.sound else None
        stream = container.streams.best("audio") if container else None
        if not (container and isinstance(stream, AudioStream) and stream.codec_context):
            yield None
            return
        with open_video(work.video.path) as (_, picture):
            first_pts = picture.start_time if work.video.first_pts is None else work.video.first_pts
            zero_s = (first_pts or 0) * float(picture.time_base or 0)
        yield Sound(container, stream, zero_s)


class _Clip:
    """A cut that the build missed may lie inside a track. Then each side is written, and the longer is kept."""

    def __init__(self, task: ClipTask, work: Pass, sound: Sound | None) -> None:
        self.task, self._work, self._sound = task, work, sound
        self._path = CropPath(task.trajectory, work.settings.size_px, work.settings.margin)
        first_s, last_s = window_of(task.trajectory)
        start_s, end_s = task.trajectory[[0, -1], 0].tolist()
        self._trimmer = Trimmer(start_s, end_s, opens_video=first_s <= 0, closes_video=last_s >= work.end_s)
        own = work.video.rate / np.ceil(work.video.rate / (_FASTEST_FPS + 0.5))
        self._rate = Fraction(work.settings.fps or own).limit_denominator(1001)
        self._writer: ClipWriter | None = None
        self._longest: ClipWriter | None = None
        self._last_s = 0.0

    def add(self, time_s: float, picture: Frame, after_damage: bool) -> None:
        matrix = self._path.at(time_s)
        yuv = crop_yuv(picture, matrix, self._work.settings.size_px)
        self._write(self._trimmer.add(CropFrame(time_s, matrix, yuv, after_damage)))

    def finish(self) -> None:
        frames, next_s = self._trimmer.finish()
        self._write(frames)
        self._end_run(next_s)
        best = self._longest
        if best and best.times_s and best.duration_s >= self._work.settings.min_length_s - 1e-6:
            best.path.replace(self.task.clip)
            table = self._frames_of(best)
        else:
            table = pa.table({})
        if best:
            best.path.unlink(missing_ok=True)
        pq.write_table(table, partial := self._temporary(), compression="zstd")
        partial.replace(self.task.table)

    def _write(self, frames: list[Judged]) -> None:
        for each in frames:
            frame = each.frame
            if self.task.only_face:
                box_xyxy = interpolated(self.task.trajectory, np.array([frame.time_s]))[:, 1:5]
                frame.yuv = only_face(frame.yuv, moved_boxes(box_xyxy, frame.matrix[None])[0])
            if each.starts_shot:
                self._end_run(None if frame.after_damage else frame.time_s)
            if self._writer:
                self._writer.add(frame)
            else:
                self._writer = ClipWriter(self._temporary(), frame, self._rate, self._work.video.rate, self._sound)
            self._last_s = frame.time_s

    def _end_run(self, next_s: float | None) -> None:
        if run := self._writer:
            run.finish(self._last_s + 1 / self._work.video.rate if next_s is None else next_s)
            sampled_s = self.task.trajectory[:, 0]
            seen = np.any((sampled_s > run.start_s - 1e-4) & (sampled_s < self._last_s + 1e-4))  # or it is an insert
            if seen and not (self._longest and self._longest.duration_s >= run.duration_s):
                run, self._longest = self._longest, run
            if run:
                run.path.unlink(missing_ok=True)
            self._writer = None

    def _temporary(self) -> Path:
        return self.task.stem.with_suffix(f".{uuid.uuid4().hex[:8]}.tmp")

    def _frames_of(self, run: ClipWriter) -> pa.Table:
        times_s, matrices = np.array(run.times_s), np.array(run.matrices)
        track = interpolated(self.task.trajectory, times_s)
        columns = {
            "frame": np.arange(len(times_s), dtype=np.int32),
            "time_s": times_s,
            "box_xyxy": list_column(moved_boxes(track[:, 1:5], matrices)),
            "landmarks": list_column(moved(track[:, 5:], matrices)),
            "source_box_xyxy": list_column(track[:, 1:5]),
            "transform": list_column(matrices.reshape(-1, 6)),
        }
        return pa.table(columns, metadata={"fps": str(float(run.rate)), "sound": "1" * bool(self._sound)})
