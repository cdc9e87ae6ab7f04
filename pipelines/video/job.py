"""One video, as a job."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.video.errors import BadVideoError, OverLimitError
from facemill.pipelines.video.fingerprint import fingerprint_fields
from facemill.pipelines.video.in_worker import call
from facemill.pipelines.video.people import People
from facemill.pipelines.video.plan import CHUNK_S, SURVEY_CHUNK_S, chunks, gop_at, is_worth_a_survey, plan
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import TOO_SMALL, Chunk, Scan, Trace
from facemill.pipelines.video.tracklets import TrackletJoiner
from facemill.storage.funnel import Funnel
from facemill.storage.records import Source
from facemill.storage.staging import Staged


@dataclass(frozen=True)
class VideoJob(Job):
    path: Path
    source: Source
    recipe: Recipe
    trace: Trace | None = None  # is filled in, for a preview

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
        recipe, source_id = self.recipe, self.source.source_id
        # While one worker reads the video's index, the others load the models, and then it does.
        probe, warm_up = (
            partial(call, "probe", self.path.absolute(), recipe.limits),
            partial(call, "warm_up", recipe.models),
        )
        opening = probe, warm_up, warm_up
        (video, gops), threshold, _ = context.workers.map(operator.call, opening)

        def scans(stage: str, work: list[Chunk], share: float) -> Iterator[tuple[Chunk, Scan]]:
            found = context.workers.map(partial(call, stage, video, recipe, source_id), work)
            for chunk, scan in zip(work, found, strict=True):
                joiner.note(scan)
                yield chunk, scan
                context.advance(share * chunk.duration_s / (sum(each.duration_s for each in work) or 1))

        joiner, chosen, surveys = TrackletJoiner(recipe.video, threshold, context.stage.keep), set(range(len(gops))), []
        if threshold and is_worth_a_survey(gops, recipe.video):
            surveys = [scan for _, scan in scans("survey", chunks(gops, chosen, SURVEY_CHUNK_S), 0.4)]
            chosen = plan(gops, surveys, recipe.video, threshold)
        for chunk, scan in scans("scan", chunks(gops, chosen, CHUNK_S), 0.6 if surveys else 1):
            joiner.add(chunk, scan)
            if self.trace:
                self.trace.scans.append(scan)
        skipped = {gop.start_s: gop.duration_s for index, gop in enumerate(gops) if index not in chosen}
        unseen = [face for scan in surveys for face in scan.surveyed if gop_at(gops, face.time_s) not in chosen]
        people = People(joiner.finish(), recipe.video, threshold, funnel := joiner.funnel)
        rows, tracklets = people.results(source_id, recipe.models.uses["embedder"].sha256, unseen)
        if self.trace:
            self.trace.tracklets, self.trace.undecoded = joiner.tracklets, skipped

        skipped_s, damaged_s = sum(skipped.values()), joiner.damaged_s
        funnel.drop("seconds", "not needed, and left undecoded", "video.enough_samples", math.ceil(skipped_s))
        outcome, reason = ("built", "") if rows else ("empty", _why_empty(funnel))
        if (readable_s := gops[-1].end_s - damaged_s) < video.duration_s - 1e-3:
            cause = "damaged" if damaged_s else "cut short"
            outcome = "partial"
            reason = f"it is {cause}: {readable_s:.1f} s of {video.duration_s:.1f} s could be decoded"
        facts = {
            "outcome": outcome,
            "reason": reason,
            "codec": video.codec,
            "width": video.width,
            "height": video.height,
            "fps": video.rate,
            "duration_s": round(video.duration_s, 3),
            "decoded_s": round(readable_s - skipped_s, 3),
            **fingerprint_fields(joiner.fingerprint),
            "funnel": funnel,
        }
        return context.stage.finish([self.source.model_copy(update=facts)], rows, tracklets=tracklets)


def _why_empty(funnel: Funnel) -> str:
    reasons = {drop.reason for drop in funnel.drops if drop.unit == "tracklets"} - {"too short"}
    small = any(drop.reason == TOO_SMALL for drop in funnel.drops) and reasons <= {TOO_SMALL}
    return "its faces are too small (see video.min_face_px)" if small else "it has no usable face"
