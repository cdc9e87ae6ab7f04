"""The job that makes variants of stored samples."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.crops import encode_jpeg
from facemill.pipelines.faces.quality import measure
from facemill.pipelines.faces.stored import realigned, stored_picture
from facemill.pipelines.files import id_of
from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.variants.kinds import VariantKind
from facemill.pipelines.workers import WorkerCrashedError, Workers
from facemill.storage.dataset import Dataset
from facemill.storage.funnel import Funnel
from facemill.storage.records import Source
from facemill.storage.sample import Sample
from facemill.storage.schema import SAMPLES, is_in, read_table
from facemill.storage.shards import read_images
from facemill.storage.staging import Row, Staged

_PART_PARENTS = 64

Work = Sequence[tuple[dict[str, Any], bytes, Sequence[VariantKind]]]
"""Parents' columns and pictures, each with the kinds to make of it."""


@dataclass(frozen=True)
class VariantJob(Job):
    table: str
    """The path of the shard's table that holds the parents."""
    wanted: dict[str, Sequence[VariantKind]]
    """The kinds that each parent lacks, by its key."""
    jpeg_quality: int

    @property
    def job_id(self) -> str:
        return id_of("".join(key + kind.suffix for key, kinds in self.wanted.items() for kind in kinds))

    @property
    def label(self) -> str:
        return f"variants of {len(self.wanted)} samples ({self.job_id})"

    @property
    def weight(self) -> float:
        return len(self.wanted)

    def sources(self) -> list[Source]:
        return []

    def run(self, context: JobContext) -> Staged:
        work = [(row, image, self.wanted[row["key"]]) for row, image in self._read(context.dataset)]
        rows: list[Row] = []
        try:
            for made in make_variants(work, self.jpeg_quality, context.workers):
                rows += context.stage.keep(made)
                context.advance(_PART_PARENTS / len(work))
        except WorkerCrashedError as error:  # there is no source to mark as failed
            raise FacemillError("A worker crashed or ran out of memory. Run again to make the rest.") from error
        return context.stage.finish([], rows, Funnel(counts={"originals": len(work)}))

    def _read(self, dataset: Dataset) -> list[tuple[dict[str, Any], bytes]]:
        with suppress(FileNotFoundError):  # an erasure or a clean-up has moved them to another shard
            return self._read_from(dataset, [self.table])
        return dataset.on_head(lambda head: self._read_from(dataset, [s.table.path for s in head.manifest.shards]))

    def _read_from(self, dataset: Dataset, tables: Sequence[str]) -> list[tuple[dict[str, Any], bytes]]:
        found: list[tuple[dict[str, Any], bytes]] = []
        for path in tables:
            rows = read_table(dataset.store, path)
            rows = rows.filter(is_in(rows, "key", self.wanted))
            found += zip(rows.select(SAMPLES.names).to_pylist(), read_images(dataset.store, rows), strict=True)
        return found


def make_variants(work: Work, jpeg_quality: int, workers: Workers) -> Iterator[list[Sample]]:
    parts = [work[start : start + _PART_PARENTS] for start in range(0, len(work), _PART_PARENTS)]
    return workers.map(partial(_vary_all, jpeg_quality), parts)


def _vary_all(jpeg_quality: int, work: Work) -> list[Sample]:
    samples = []
    for row, data, kinds in work:
        parent = stored_picture(data, row)
        details = json.loads(row["details"] or "{}")
        for kind in kinds:
            image, parameters = kind.render(parent, row["key"])
            quality = measure(realigned(image, row))
            own = {
                "key": row["key"] + kind.suffix,
                "parent_key": row["key"],
                "variant": kind.name,
                "sharpness": round(quality.sharpness, 4),
                "exposure": round(quality.exposure, 3),
                "dynamic_range": round(quality.dynamic_range, 3),
                "details": json.dumps(details | {"variant": parameters}),
            }
            samples.append(Sample(image=encode_jpeg(image, jpeg_quality), **row | own))
    return samples
