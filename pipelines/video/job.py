"""One video, as a job."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.video import in_worker
from facemill.pipelines.video.errors import BadVideoError, OverLimitError
from facemill.pipelines.video.fingerprint import fingerprint_fields
from facemill.pipelines.video.people import add_undecoded, identify, results
from facemill.pipelines.video.plan import CHUNK_S, SURVEY_CHUNK_S, chunks, is_worth_a_survey, plan, undecoded_faces
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import TOO_SMALL, Chunk
from facemill.pipelines.video.tracklets import TrackletJoiner
from facemill.storage.funnel import Funnel, total
from facemill.storage.records import Source
from facemill.storage.staging import Staged

_SURVEY_SHARE = 0.4


@dataclass(frozen=True)
class VideoJob(Job):
    path: Path
    source: Source
    recipe: Recipe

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
        recipe, source_id, workers = self.recipe, self.source.source_id, context.workers
        # While one worker reads the video's index, another loads the models.
        opening: list[Callable[[], Any]] = [
            partial(in_worker.probe, self.path.absolute(), recipe.limits),
            partial(in_worker.same_person_cosine, recipe.models),
        ]
        (video, gops), threshold = workers.map(operator.call, opening)
        chosen, surveys = set(range(len(gops))), []
        if threshold and is_worth_a_survey(gops, recipe.video):
            survey = partial(in_worker.survey, video, recipe)
            everything = chunks(gops, chosen, SURVEY_CHUNK_S)
            surveys = [found for _, found in _advancing(context, survey, everything, _SURVEY_SHARE)]
            chosen = plan(gops, surveys, recipe.video, threshold)
        fingerprint = [each for found in surveys for each in found.fingerprint]

        joiner, damaged_s = TrackletJoiner(recipe.video, threshold, context.stage.keep), 0.0
        joiner.funnel = total(found.funnel for found in surveys)
        scan = partial(in_worker.scan, video, recipe, source_id)
        for chunk, found in _advancing(context, scan, chunks(gops, chosen, CHUNK_S), 1 - _SURVEY_SHARE * bool(surveys)):
            joiner.add(chunk, found)
            fingerprint += found.fingerprint
            damaged_s += found.damaged_s
        labels, funnel = identify(joiner.finish(), recipe.video, threshold, joiner.funnel), joiner.funnel
        add_undecoded(labels, undecoded_faces(gops, surveys, chosen), threshold)
        embedder = recipe.models.uses["embedder"].sha256, threshold
        rows, tracklets = results(labels, source_id, recipe.video, embedder, funnel)

        skipped_s = sum(gop.duration_s for index, gop in enumerate(gops) if index not in chosen)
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
            "duration_s": round(video.duration_s, 3),
            "decoded_s": round(readable_s - skipped_s, 3),
            **fingerprint_fields(fingerprint),
            "funnel": funnel,
        }
        return context.stage.finish([self.source.model_copy(update=facts)], rows, tracklets=tracklets)


def _advancing(
    context: JobContext, work: Callable[[Chunk], Any], all_chunks: list[Chunk], share: float
) -> Iterator[tuple[Chunk, Any]]:
    """Each chunk with the result of the work on it, which together is `share` of the job."""
    whole_s = sum(chunk.duration_s for chunk in all_chunks)
    for chunk, result in zip(all_chunks, context.workers.map(work, all_chunks), strict=True):
        yield chunk, result
        context.advance(share * chunk.duration_s / whole_s if whole_s else share)


def _why_empty(funnel: Funnel) -> str:
    reasons = {drop.reason for drop in funnel.drops if drop.unit == "tracklets"} - {"too short"}
    small = any(drop.reason == TOO_SMALL for drop in funnel.drops) and reasons <= {TOO_SMALL}
    return "its faces are too small (see video.min_face_px)" if small else "it has no usable face"
