"""A video with what its build found and dropped drawn on it.

Kept tracks and samples are the dataset's. The rest is not stored, so the build's stages run again, with the video's
recorded settings, and write nothing.
"""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.compute as pc

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines import thresholds
from facemill.pipelines.clips.cut import NO_LIMITS
from facemill.pipelines.clips.draw import DROPPED, KEPT, SAMPLE, Mark, Overlay, PreviewPart, draw_part, join_parts
from facemill.pipelines.clips.frames import gops_of
from facemill.pipelines.clips.videos import MissingVideoError, VideoFinder
from facemill.pipelines.jobs import JobContext
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.errors import BadVideoError
from facemill.pipelines.video.job import VideoJob
from facemill.pipelines.video.plan import CHUNK_S, chunks
from facemill.pipelines.video.probe import probe
from facemill.pipelines.video.recipe import video_recipes
from facemill.pipelines.video.records import TOO_SMALL, Scan
from facemill.pipelines.workers import WorkerCrashedError, Workers
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.funnel import Funnel
from facemill.storage.records import Source
from facemill.storage.staging import DryStage
from facemill.storage.steward.erased import load_erased
from facemill.storage.steward.uses import record_use
from facemill.storage.tracks import packed_tracks, trajectories, undecoded_note

_MOMENT_S = 0.12
"""How long the mark of one frame stays, so that it can be seen at full speed."""


@dataclass(frozen=True)
class Previewed:
    out: Path
    source_id: str
    tracklets: int
    samples: int
    funnel: Funnel
    """What its build dropped."""
    notes: list[str]


def preview(
    snapshot: Snapshot,
    source: Source,
    out: Path,
    span_s: tuple[float, float],
    places: Collection[str],
    workers: Workers,
    progress: Progress,
) -> Previewed:
    dataset, id_ = snapshot.dataset, source.source_id
    permission, erased = Permission(dataset), load_erased(dataset).scope
    if id_ in permission.erased | permission.without_consent or source.outcome == "erased":
        raise UsageError(f"Video {id_} may not be shown: it was erased, or its consent has ended.")
    if not source.duration_s:
        raise UsageError(f"Video {id_} was not built ({source.outcome}): {source.reason}.")
    if not span_s[0] < min(span_s[1], source.duration_s):
        raise UsageError(f"The start must come before the end, and the video is {source.duration_s:g} s long.")
    overlay = Overlay(source.duration_s, only_faces=id_ in erased.trimmed)
    tracklets, samples = _add_stored(overlay, snapshot, permission, id_)
    notes = undecoded_note([source])
    try:
        with VideoFinder(dataset.store, places).media(source) as media:
            record_use(snapshot, kind="export", where=str(out), what="preview", source_ids=[id_])
            if overlay.only_faces:
                notes.append("Someone was erased from this video, so only the faces that remain are shown.")
            else:
                _add_trace(overlay, _trace(snapshot, source, media.video, workers, progress))
            out.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
                whole = _render(media.video, overlay, span_s, Path(scratch), workers, progress)
                now = load_erased(dataset).scope
                if now != erased and id_ in now.sources | now.trimmed:
                    raise FacemillError("Someone was erased from the video meanwhile. Run the preview again.")
                whole.replace(out)
    except MissingVideoError as error:
        raise FacemillError(f"Video {id_} cannot be shown: {error}. Name its folder with --videos.") from None
    except (BadVideoError, WorkerCrashedError) as error:
        raise FacemillError(f"Video {id_} cannot be shown: {str(error) or 'it crashed its worker'}.") from None
    return Previewed(out, id_, tracklets, samples, source.funnel, notes)


def _add_stored(overlay: Overlay, snapshot: Snapshot, permission: Permission, source_id: str) -> tuple[int, int]:
    packed = packed_tracks(snapshot, permission, [source_id])
    for row, trajectory in zip(packed.to_pylist(), trajectories(snapshot, packed), strict=True):
        lines = row["identity_id"], f"{row['tracklet_id'].removeprefix(source_id + '-')}, shot {row['shot']}"
        overlay.marks.append(Mark(trajectory, row["start_s"], row["end_s"], KEPT, lines))
    rows = permission.filter(snapshot.samples_of([source_id]))
    rows = rows.filter(pc.equal(rows["variant"], "original")).select(["time_s", "box_xyxy"]).to_pylist()
    faces = sorted({(row["time_s"], *row["box_xyxy"]) for row in rows})
    overlay.marks += [Mark(np.array([face]), face[0], face[0] + _MOMENT_S, SAMPLE, ("sample",)) for face in faces]
    overlay.samples_s = [face[0] for face in faces]
    return packed.num_rows, len(faces)


def _trace(snapshot: Snapshot, source: Source, path: Path, workers: Workers, progress: Progress) -> Scan:
    recipes, trace = video_recipes(BuildSettings(limits=NO_LIMITS), snapshot.manifest), Scan()
    provenance = recipes.provenance("preview")
    stage = DryStage(snapshot.dataset, source.source_id, provenance)
    progress.start("Finding faces again", 1)
    context = JobContext(snapshot.dataset, provenance, stage, workers, progress.advance)
    VideoJob(path, source, recipes.of(source.settings).maker, trace).run(context)
    return trace


def _add_trace(overlay: Overlay, trace: Scan) -> None:
    overlay.cuts_s = cuts_s = trace.cuts_s
    overlay.undecoded = [(gop.start_s, gop.end_s) for gop in trace.undecoded]
    for tracklet in trace.segments:
        start_s, end_s = tracklet.span_s
        end_s = max(end_s, start_s + _MOMENT_S) if tracklet.dropped else end_s
        lines = tuple(filter(None, tracklet.dropped or ["rejected, or not in this snapshot"]))
        overlay.marks.append(Mark(tracklet.trajectory, start_s, end_s, DROPPED, lines))
    for time_s, face in trace.too_small:
        later_s = cuts_s[bisect_right(cuts_s, time_s) :][:1]
        end_s = min([time_s + thresholds.SEARCH_EVERY_S, *(at_s - _MOMENT_S for at_s in later_s)])
        lines = f"{TOO_SMALL}: {face.size_px:.0f} px", "video.min_face_px"
        overlay.marks.append(Mark(np.r_[time_s, face.box_xyxy][None], time_s, max(end_s, time_s), DROPPED, lines))


def _render(
    path: Path, overlay: Overlay, span_s: tuple[float, float], scratch: Path, workers: Workers, progress: Progress
) -> Path:
    ((video, gops),) = workers.map(partial(probe, limits=NO_LIMITS), [path])
    start_s, end_s = span_s[0], min(span_s[1], gops[-1].end_s + 1)
    wanted = [index for index, gop in enumerate(gops) if gop.end_s > start_s and gop.start_s < end_s]
    edges = [start_s, *(chunk.gops[0].start_s for chunk in chunks(gops, wanted, CHUNK_S)[1:]), end_s]
    parts = [
        PreviewPart(video, gops_of(gops, *span), *span, _within(overlay, span), scratch / f"{number}.mp4")
        for number, span in enumerate(pairwise(edges))
    ]
    progress.start("Drawing", end_s - start_s)
    drawn = []
    for part, has_frames in zip(parts, workers.map(draw_part, parts), strict=True):
        drawn += [part.path] if has_frames else []
        progress.advance(part.end_s - part.start_s)
    if not drawn:
        raise BadVideoError("it has no frame between those times")
    join_parts(drawn, whole := scratch / "whole.mp4")
    return whole


def _within(overlay: Overlay, span_s: Sequence[float]) -> Overlay:
    return replace(overlay, marks=[m for m in overlay.marks if m.start_s <= span_s[1] and m.end_s >= span_s[0]])
