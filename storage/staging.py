"""Finished work that waits for its commit, in `staging/JOB-TOKEN/`. It outlives a kill, so it is not done twice."""

import os
import tempfile
import uuid
import weakref
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from facemill.storage.dataset import Dataset
from facemill.storage.funnel import Funnel
from facemill.storage.layout import STAGED_FILE
from facemill.storage.phash import phash_of
from facemill.storage.records import Provenance, Record, Source
from facemill.storage.sample import Sample
from facemill.storage.schema import LOCATED, SAMPLES, TRACKLETS, is_in, write_table
from facemill.storage.shards import packed_size
from facemill.storage.splits import link_copies
from facemill.storage.steward.erased import Erased, load_erased
from facemill.storage.steward.repeats import screen
from facemill.storage.tracklet import Tracklet

_IN_MEMORY_BYTES = 8 << 20
_IMAGES_PER_FILE = 1000

Row = dict[str, Any]
"""A sample's columns with `file`, `offset` and `size` in place of its image."""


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

    @property
    def tracklets(self) -> str:
        """Among `files` if the job observed any."""
        return f"{self.folder}/tracklets.parquet"


class Stage:
    """Where one job puts its samples as it makes them.

    Until `finish` they are in a file with no name, which a kill removes. So the store only ever gets faces together
    with the table that says whose they are, and an erasure need not disturb a job that is at work on other people.
    """

    def __init__(self, dataset: Dataset, job_id: str, provenance: Provenance) -> None:
        self._dataset, self._job_id, self._provenance = dataset, job_id, provenance
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def keep(self, samples: Sequence[Sample]) -> list[Row]:
        """Move the images out of memory. The rows may still be relabelled or left out before `finish`."""
        rows, names = [], SAMPLES.names
        self._spool.seek(0, os.SEEK_END)
        for sample in samples:
            row = {name: getattr(sample, name) for name in names}
            row["phash"] = None if sample.parent_key else phash_of(sample.image)
            rows.append(row | {"file": "", "offset": self._spool.tell(), "size": self._spool.write(sample.image)})
        return rows

    def image(self, row: Row) -> bytes:
        """The picture of a row that `keep` gave."""
        self._spool.seek(row["offset"])
        return self._spool.read(row["size"])

    def finish(
        self,
        sources: Sequence[Source],
        rows: Sequence[Row] = (),
        funnel: Funnel | None = None,
        tracklets: Sequence[Tracklet] = (),
    ) -> Staged:
        """Seal the work. Rows of a source that is not in `sources` are variants of samples already committed."""
        dataset, misses = self._dataset, 0
        while True:
            erased = load_erased(dataset)
            folder = f"staging/{self._job_id}-{erased.version}{uuid.uuid4().hex[:6]}"
            try:
                staged = self._seal(folder, erased, sources, rows, funnel or Funnel(), tracklets)
                # An erasure that began meanwhile may have taken a part of the folder, or come too early to see it.
                if load_erased(dataset) is erased and dataset.store.sizes(folder).keys() >= set(staged.files):
                    return staged
            except FileNotFoundError:
                if (misses := misses + 1) > 2:
                    raise
            discard(dataset, (), [folder])

    def _seal(
        self,
        folder: str,
        erased: Erased,
        sources: Sequence[Source],
        rows: Sequence[Row],
        funnel: Funnel,
        tracklets: Sequence[Tracklet],
    ) -> Staged:
        """Store all that is not erased. The result in memory keeps its names, for the run's report."""
        store, labels = self._dataset.store, {row["tracklet_id"]: row for row in rows}
        observed = pa.Table.from_pylist(
            [
                asdict(tracklet)
                | {"source_id": row["source_id"], "local_id": row["identity_id"], "identity_id": row["identity_id"]}
                for tracklet in tracklets
                if (row := labels.get(tracklet.tracklet_id))
            ],
            TRACKLETS,
        )
        checked, repeated = list(map(erased.redact, sources)), set[str]()
        if erased.scope.footage and any(source.fingerprint for source in sources):
            checked, repeated = self._dataset.on_head(
                lambda head: screen(head, erased, link_copies(head, sources), [observed])
            )
        refused = {source.source_id for source in checked if source.outcome == "erased"}
        rows = [
            row
            for row in rows
            if not (row["source_id"] in refused or row["tracklet_id"] in repeated or erased.denies_face(row))
        ]
        files: list[str] = []
        placed = []
        for start in range(0, len(rows), _IMAGES_PER_FILE):
            path, images = f"{folder}/{len(files)}.bin", bytearray()
            for row in rows[start : start + _IMAGES_PER_FILE]:
                placed.append(row | {"file": path, "offset": len(images)})
                images += self.image(row)
            store.write(path, bytes(images))
            files.append(path)
        if rows:
            files.append(write_table(store, f"{folder}/samples.parquet", pa.Table.from_pylist(placed, LOCATED)).path)
        if (observed := observed.filter(is_in(observed, "tracklet_id", {row["tracklet_id"] for row in rows}))).num_rows:
            files.append(write_table(store, f"{folder}/tracklets.parquet", observed).path)
        staged = Staged(
            job_id=self._job_id,
            folder=folder,
            provenance=self._provenance,
            sources=list(sources),
            funnel=funnel,
            samples=len(rows),
            size_bytes=packed_size(len(rows), sum(row["size"] for row in rows)),
            files=files,
        )
        stored = staged.model_copy(update={"sources": checked})
        store.write(f"{folder}/result.json", stored.model_dump_json().encode())
        return staged


class DryStage(Stage):
    """For a job that is run only to see what it does. Nothing reaches the store."""

    def finish(
        self,
        sources: Sequence[Source],
        rows: Sequence[Row] = (),
        funnel: Funnel | None = None,
        tracklets: Sequence[Tracklet] = (),
    ) -> Staged:
        nothing = {"folder": "", "funnel": Funnel(), "samples": 0, "size_bytes": 0, "files": []}
        return Staged(job_id=self._job_id, provenance=self._provenance, sources=list(sources), **nothing)


def waiting(dataset: Dataset) -> list[Staged]:
    """Sealed work that no commit has taken yet, whichever run made it."""
    found = []
    for path in dataset.store.sizes("staging"):
        if STAGED_FILE.fullmatch(path) and path.endswith("/result.json"):
            with suppress(FileNotFoundError):  # its own run has just committed it
                found.append(Staged.model_validate_json(dataset.store.read(path)))
    return found


def screened_by(folder: str, erased: Erased) -> bool:
    """Whether the job that writes `folder` knew all of `erased`, and so left it out."""
    return folder.rpartition("-")[2].startswith(erased.version)


def discard(dataset: Dataset, job_ids: Collection[str], folders: Collection[str]) -> None:
    """Remove the named `folders`, and what unsealed attempts at `job_ids` left behind."""
    matches = [match for match in map(STAGED_FILE.fullmatch, dataset.store.sizes("staging")) if match]
    sealed = {match[1] for match in matches if match[0].endswith("/result.json")}
    paths = [m[0] for m in matches if m[1] in folders or (m[2] in job_ids and m[1] not in sealed)]
    dataset.store.delete(sorted(paths, key=lambda path: not path.endswith("/result.json")))
