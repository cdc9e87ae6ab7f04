"""Finished work that waits for its commit, in `staging/JOB-TOKEN/`. It outlives a kill, so it is not done twice."""

import re
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from storage.dataset import Dataset
from storage.funnel import Funnel
from storage.records import ModelUse, Record, Source
from storage.sample import Sample
from storage.schema import LOCATED, SAMPLES, write_table
from storage.shards import packed_size

STAGED_FILE = re.compile(r"(staging/([0-9a-z_]+)-[0-9a-f]{12})/(?:\d+\.bin|samples\.parquet|result\.json)(?:\..+)?")

Row = dict[str, Any]
"""A sample's columns with `file`, `offset` and `size` in place of its image."""


class Provenance(Record):
    """What the manifest says of the run that made some work."""

    operation: str
    settings: dict[str, Any] = {}
    models: dict[str, ModelUse] = {}


class Staged(Record):
    """A job's result. It is small, because the samples stay in the store."""

    job_id: str
    folder: str
    provenance: Provenance
    sources: list[Source]
    funnel: Funnel
    """Counts that belong to no one source."""
    samples: int
    size_bytes: int
    files: list[str]

    @property
    def table(self) -> str:
        return f"{self.folder}/samples.parquet"


class Stage:
    """Where one job puts its samples as it makes them."""

    def __init__(self, dataset: Dataset, job_id: str, provenance: Provenance) -> None:
        self._store, self._job_id, self._provenance = dataset.store, job_id, provenance
        self._folder = f"staging/{job_id}-{uuid.uuid4().hex[:12]}"
        self._files: list[str] = []

    def keep(self, samples: Sequence[Sample]) -> list[Row]:
        """Move the images out of memory. The rows may still be relabelled or left out before `finish`."""
        if not samples:
            return []
        path = f"{self._folder}/{len(self._files)}.bin"
        self._store.write(path, b"".join(sample.image for sample in samples))
        self._files.append(path)
        rows, offset, names = [], 0, SAMPLES.names
        for sample in samples:
            row = {name: getattr(sample, name) for name in names}
            rows.append(row | {"file": path, "offset": offset, "size": len(sample.image)})
            offset += len(sample.image)
        return rows

    def finish(self, sources: Sequence[Source], rows: Sequence[Row] = (), funnel: Funnel | None = None) -> Staged:
        """Seal the work. Rows of a source that is not in `sources` are variants of samples already committed."""
        if rows:
            table = pa.Table.from_pylist(list(rows), LOCATED)
            self._files.append(write_table(self._store, f"{self._folder}/samples.parquet", table).path)
        staged = Staged(
            job_id=self._job_id,
            folder=self._folder,
            provenance=self._provenance,
            sources=list(sources),
            funnel=funnel or Funnel(),
            samples=len(rows),
            size_bytes=packed_size(len(rows), sum(row["size"] for row in rows)),
            files=self._files,
        )
        self._store.write(f"{self._folder}/result.json", staged.model_dump_json().encode())
        return staged


def waiting(dataset: Dataset) -> list[Staged]:
    """Sealed work that no commit has taken yet, whichever run made it."""
    found = []
    for path in dataset.store.sizes("staging"):
        if STAGED_FILE.fullmatch(path) and path.endswith("/result.json"):
            with suppress(FileNotFoundError):  # its own run has just committed it
                found.append(Staged.model_validate_json(dataset.store.read(path)))
    return found


def discard(dataset: Dataset, job_ids: Collection[str], folders: Collection[str]) -> None:
    """Remove the named `folders`, and what unsealed attempts at `job_ids` left behind."""
    matches = [match for match in map(STAGED_FILE.fullmatch, dataset.store.sizes("staging")) if match]
    sealed = {match[1] for match in matches if match[0].endswith("/result.json")}
    paths = [m[0] for m in matches if m[1] in folders or (m[2] in job_ids and m[1] not in sealed)]
    dataset.store.delete(sorted(paths, key=lambda path: not path.endswith("/result.json")))
