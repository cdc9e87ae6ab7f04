"""The job that turns many still pictures into samples."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from facemill.pipelines.faces.plugins import suspect_plugins
from facemill.pipelines.files import id_of
from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.photos.plan import LabelledPhoto
from facemill.pipelines.photos.still import Still, TooLargeError, UnreadableError
from facemill.pipelines.workers import WorkerCrashedError
from facemill.storage.funnel import Funnel
from facemill.storage.records import Source
from facemill.storage.sample import Sample
from facemill.storage.staging import Staged

_OVERHEAD_BYTES = 200_000  # a photo costs about as much, whatever its size, as decoding this much more would
_PART_BYTES, _JOB_BYTES = 6_000_000, 48_000_000

Made = tuple[Source, list[Sample]]


class DroppedError(Exception):
    """A picture gives no samples. The arguments are the reason, and the setting responsible."""


class Cropper(Protocol):
    @property
    def max_megapixels(self) -> float: ...

    def samples(self, still: Still, item: LabelledPhoto) -> list[Sample]:
        """The crops of the picture's face, with no keys or labels yet. May raise `DroppedError`."""


@dataclass(frozen=True)
class StillsJob(Job):
    batch: Sequence[LabelledPhoto]
    cropper: Cropper

    @property
    def job_id(self) -> str:
        return id_of("".join(item.source.source_id for item in self.batch))

    @property
    def label(self) -> str:
        return f"{len(self.batch)} photos ({self.job_id})"

    @property
    def weight(self) -> float:
        return len(self.batch)

    def sources(self) -> list[Source]:
        return [item.source for item in self.batch]

    def run(self, context: JobContext) -> Staged:
        work = partial(_make_all, self.cropper)
        made: list[Made] = []
        try:
            for part in context.workers.map(work, _runs(self.batch, _PART_BYTES)):
                made += part
                context.advance(len(part) / len(self.batch))
        except WorkerCrashedError:
            for item in self.batch[len(made) :]:  # one at a time, so that only the photo at fault is lost
                try:
                    made += next(context.workers.map(work, [[item]]))
                except WorkerCrashedError:
                    suspect_plugins(context.provenance.models, item.source.origin)
                    failure = {"outcome": "failed", "reason": "it crashed its worker", "retry": True}
                    made.append((item.source.model_copy(update=failure), []))
        rows = context.stage.keep([sample for _, samples in made for sample in samples])
        return context.stage.finish([source for source, _ in made], rows)


def stills_jobs(batch: Sequence[LabelledPhoto], cropper: Cropper) -> list[StillsJob]:
    return [StillsJob(run, cropper) for run in _runs(batch, _JOB_BYTES)]


def _runs(batch: Sequence[LabelledPhoto], limit_bytes: int) -> Iterator[Sequence[LabelledPhoto]]:
    start = cost = 0
    for end, item in enumerate(batch, 1):
        cost += item.source.size_bytes + _OVERHEAD_BYTES
        if cost >= limit_bytes or end == len(batch):
            yield batch[start:end]
            start, cost = end, 0


def _make_all(cropper: Cropper, batch: Sequence[LabelledPhoto]) -> list[Made]:
    return [_make(cropper, item) for item in batch]


def _make(cropper: Cropper, item: LabelledPhoto) -> Made:
    funnel, samples = Funnel(counts={"photos": 1}), []
    facts: dict[str, object] = {"funnel": funnel}
    try:
        still = Still(item.photo.path, cropper.max_megapixels)
        facts |= {"codec": still.codec, "width": still.width, "height": still.height}
        samples = cropper.samples(still, item)
    except DroppedError as dropped:
        funnel.drop("photos", *dropped.args)
        facts |= {"outcome": "empty", "reason": dropped.args[0]}
    except TooLargeError as error:
        facts |= {"outcome": "refused", "reason": f"{error} (see photos.max_megapixels)", "retry": True}
    except UnreadableError as error:
        facts |= {"outcome": "failed", "reason": str(error), "retry": True}
    id_, labels = item.source.source_id, item.photo.labels
    for sample in samples:
        sample.key, sample.source_id = f"{id_}-{sample.crop}", id_
        sample.tracklet_id, sample.identity_id = f"{id_}-t0", item.identity_id
        sample.spectrum, sample.lighting = labels.get("spectrum", "visible"), labels.get("lighting", "")
        sample.pose = labels.get("pose", sample.pose)
        if item.photo.details:
            sample.details = json.dumps(json.loads(sample.details or "{}") | item.photo.details)
    return item.source.model_copy(update=facts), samples
