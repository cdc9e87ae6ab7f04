"""One video, as a job."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.video import in_worker
from facemill.pipelines.video.errors import BadVideoError, OverLimitError
from facemill.pipelines.video.fingerprint import fingerprint_fields
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.tracklets import Assembly
from facemill.storage.records import Source
from facemill.storage.staging import Staged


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
        # While one worker reads the video's index, another loads the models.
        opening: list[Callable[[], Any]] = [
            partial(in_worker.probe, self.path.absolute(), self.recipe.limits),
            partial(in_worker.warm_up, self.recipe),
        ]
        (video, parts), _ = context.workers.map(operator.call, opening)
        assembly = Assembly(self.source.source_id, self.recipe.video, context.stage.keep)
        held_s = decoded_s = sum(part.duration_s for part in parts)
        fingerprint = []
        scans = context.workers.map(partial(in_worker.scan, video, recipe=self.recipe), parts)
        for part, scan in zip(parts, scans, strict=True):
            assembly.add(scan)
            fingerprint += scan.fingerprint
            decoded_s -= scan.damaged_s
            context.advance(part.duration_s / held_s if held_s else 1)
        rows = assembly.finish(self.recipe.models.uses["embedder"].sha256)
        outcome, reason = ("built", "") if rows else ("empty", "it has no usable face")
        if decoded_s < video.duration_s - 1e-3:
            cause = "damaged" if decoded_s < held_s else "cut short"
            outcome, reason = (
                "partial",
                f"it is {cause}: {decoded_s:.1f} s of {video.duration_s:.1f} s could be decoded",
            )
        facts = {
            "outcome": outcome,
            "reason": reason,
            "codec": video.codec,
            "width": video.width,
            "height": video.height,
            "duration_s": round(video.duration_s, 3),
            "decoded_s": round(decoded_s, 3),
            **fingerprint_fields(fingerprint),
            "funnel": assembly.funnel,
        }
        return context.stage.finish([self.source.model_copy(update=facts)], rows, tracklets=assembly.records)
