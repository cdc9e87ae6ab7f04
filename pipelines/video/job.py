"""One video, as a job."""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.video.errors import BadVideoError, OverLimitError
from facemill.pipelines.video.fingerprint import fingerprint_fields
from facemill.pipelines.video.in_worker import call
from facemill.pipelines.video.people import People
from facemill.pipelines.video.plan import CHUNK_S, SURVEY_CHUNK_S, chunks, gop_at, is_worth_a_survey, plan
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import TOO_SMALL, Chunk, Scan
from facemill.storage.funnel import Funnel
from facemill.storage.records import Source
from facemill.storage.staging import Staged


@dataclass(frozen=True)
class VideoJob(Job):
    path: Path
    source: Source
    recipe: Recipe
    trace: Scan | None = None  # is filled in, for a preview

    @property
    def job_id(self) -> str:
        return self.source.source_id

    @property
    def label(self) -> str:
        return self.source.title or self.source.origin.replace("\\", "/").rpartition("/")[2]

    @property
    def weight(self) -> float:
        return self.source.size_bytes

    def sources(self) -> list[Source]:
        return [self.source]

    def run(self, context: JobContext) -> Staged:
        try:
            return self._build(context)
        except BadVideoError as error:
            # A limit may be raised and a file may come back; neither is part of the recipe.
            retry = isinstance(error, OverLimitError) or not self.path.exists()
            failure = {"outcome": "failed", "reason": str(error), "retry": retry}
            return context.stage.finish([self.source.model_copy(update=failure)])

    def _build(self, context: JobContext) -> Staged:
        recipe, source_id, found = self.recipe, self.source.source_id, self.trace or Scan()
        # While one worker reads the video's index, the others load the models, and then it does.
        probe = partial(call, "probe", self.path.absolute(), recipe.limits)
        warm_up = partial(call, "warm_up", recipe.models)
        (video, gops), threshold, _ = context.workers.map(operator.call, (probe, warm_up, warm_up))

        def run(stage: str, work: list[Chunk], share: float) -> None:
            scans = context.workers.map(partial(call, stage, video, recipe, source_id), work)
            for chunk, scan in zip(work, scans, strict=True):
                for frame in (frame for segment in scan.segments for frame in segment.frames):
                    frame.rows, frame.samples = context.stage.keep(frame.samples), []
                found.add(scan if self.trace else replace(scan, too_small=[]))
                context.advance(share * chunk.duration_s / (sum(each.duration_s for each in work) or 1))

        chosen = set(range(len(gops)))
        if surveyed := threshold and is_worth_a_survey(gops, recipe.video):
            run("survey", chunks(gops, chosen, SURVEY_CHUNK_S), 0.4)
            chosen = plan(gops, found, recipe.video, threshold)
        run("scan", chunks(gops, chosen, CHUNK_S), 0.6 if surveyed else 1)
        found.undecoded = [gop for index, gop in enumerate(gops) if index not in chosen]
        found.surveyed = [face for face in found.surveyed if gop_at(gops, face.time_s) not in chosen]
        shots_s = sorted([*found.cuts_s, *(gops[index].start_s for index in chosen if index - 1 not in chosen)])
        rows, tracklets = People(found, recipe, threshold).results(source_id, shots_s)

        skipped_s, funnel = sum(gop.duration_s for gop in found.undecoded), found.funnel
        funnel.drop("seconds", "not needed, and left undecoded", "video.enough_samples", math.ceil(skipped_s))
        outcome, reason = ("built", "") if rows else ("empty", _why_empty(funnel))
        if (readable_s := gops[-1].end_s - found.damaged_s) < video.duration_s - 1e-3:
            outcome, cause = "partial", "damaged" if found.damaged_s else "cut short"
            reason = f"it is {cause}: {readable_s:.1f} s of {video.duration_s:.1f} s could be decoded"
        facts = {"codec": video.codec, "width": video.width, "height": video.height, "fps": video.rate}
        facts |= {"duration_s": round(video.duration_s, 3), "decoded_s": round(readable_s - skipped_s, 3)}
        facts |= {"outcome": outcome, "reason": reason, "funnel": funnel, **fingerprint_fields(found.fingerprint)}
        return context.stage.finish([self.source.model_copy(update=facts)], rows, tracklets=tracklets)


def _why_empty(funnel: Funnel) -> str:
    reasons = {drop.reason for drop in funnel.drops if drop.unit == "tracklets"} - {"too short"}
    small = any(drop.reason == TOO_SMALL for drop in funnel.drops) and reasons <= {TOO_SMALL}
    return "its faces are too small (see video.min_face_px)" if small else "it has no usable face"
