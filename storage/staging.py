"""Finished work that waits for its commit, in `staging/JOB-TOKEN/`. It outlives a kill, so it is not done twice."""

import re
import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from storage.dataset import Dataset
from storage.funnel import Funnel
from storage.records import ModelUse, Record, Source
from storage.sample import Sample
from storage.schema import LOCATED, SAMPLES, write_table
from storage.shards import packed_size
from storage.steward.erased import Erased, load_erased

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
        self._dataset, self._job_id, self._provenance = dataset, job_id, provenance
        self._folder = f"staging/{job_id}-{uuid.uuid4().hex[:12]}"
        self._files: list[str] = []

    def keep(self, samples: Sequence[Sample]) -> list[Row]:
        """Move the images out of memory. The rows may still be relabelled or left out before `finish`."""
        if not samples:
            return []
        path = f"{self._folder}/{len(self._files)}.bin"
        images: list[bytes] = []

        def content(erased: Erased) -> bytes:
            images[:] = [
                b"" if erased.bars_face(s.source_id, s.identity_id, s.parent_key) else s.image for s in samples
            ]
            return b"".join(images)

        self._write(path, content)
        self._files.append(path)
        rows, offset, names = [], 0, SAMPLES.names
        for sample, image in zip(samples, images, strict=True):
            row = {name: getattr(sample, name) for name in names}
            rows.append(row | {"file": path, "offset": offset, "size": len(image)})
            offset += len(image)
        return rows

    def finish(self, sources: Sequence[Source], rows: Sequence[Row] = (), funnel: Funnel | None = None) -> Staged:
        """Seal the work. Rows of a source that is not in `sources` are variants of samples already committed."""
        if rows := [row for row in rows if row["size"]]:
            self._files.append(f"{self._folder}/samples.parquet")
            with suppress(FileNotFoundError):
                write_table(self._dataset.store, self._files[-1], pa.Table.from_pylist(rows, LOCATED))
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

        def content(erased: Erased) -> bytes:
            return staged.model_copy(update={"sources": list(map(erased.redact, sources))}).model_dump_json().encode()

        self._write(f"{self._folder}/result.json", content)
        return staged

    def _write(self, path: str, content: Callable[[Erased], bytes]) -> None:
        """Write a file without what is erased, and again if an erasure began meanwhile and may have missed it."""
        known = None
        while (erased := load_erased(self._dataset)) is not known:
            known = erased
            with suppress(FileNotFoundError):  # an erasure has removed the folder; the commit reports the work as lost
                self._dataset.store.write(path, content(erased))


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
