"""Pictures straight from a snapshot's shards, by row and in any order. Nothing is unpacked."""

import json
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import IO, Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError, FacemillError, UsageError
from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Image
from facemill.storage.consent import Purpose, usable
from facemill.storage.dataset import Snapshot
from facemill.storage.pairs import PAIR_COLUMNS
from facemill.storage.schema import is_in, read_file
from facemill.storage.selection.selected import report_of
from facemill.storage.shards import tally
from facemill.storage.store import LocalStore

_COLUMNS = (*PAIR_COLUMNS, "split", "crop", "variant", "spectrum", "lighting", "width")
_REDUCED = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2}


def select(
    snapshot: Snapshot,
    columns: Sequence[str] | None = None,
    purpose: Purpose = "training",
    **equals: str | Sequence[str],
) -> pa.Table:
    """The samples that consent allows now and whose named columns hold the values given, in the order of their keys.

    They have the usual labels, what `Images` and `PairPool` need, and `columns`.
    """
    try:
        stored = snapshot.samples(list(dict.fromkeys([*_COLUMNS, *(columns or ()), *equals])))
    except FileNotFoundError as error:
        raise removed_error(snapshot) from error
    rows = usable(snapshot.dataset, stored, purpose)
    barred = f" Consent rules out {len(stored) - len(rows):,} more." if len(rows) < len(stored) else ""
    if report := report_of(snapshot):
        barred += f" That is after the selection {report.asked}."
    for column, wanted in equals.items():
        values = [wanted] if isinstance(wanted, str) else wanted
        if not (kept := rows.filter(is_in(rows, column, values))).num_rows:
            held = ", ".join(f"{count:,} '{value}'" for value, count in tally(rows[column]).items()) or "no samples"
            raise UsageError(
                f"Snapshot {snapshot.number} of {snapshot.dataset.location} has no usable samples whose {column} is "
                f"{' or '.join(map(repr, values))}. It has {held}.{barred}"
            )
        rows = kept
    return rows.sort_by("key")


def label_values(rows: pa.Table, label: str) -> list[Any]:
    """Each row's value in a column, or under `details.KEY` or `details.values.NAME`. None where it has none."""
    column, *path = label.split(".")
    values: list[Any] = rows[column].to_pylist()
    if path:
        values = [json.loads(text or "{}") for text in values]
    for key in path:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values


class ConsentWatch:
    """Stops a reader that outlasts the consent of one of its faces. It looks again at most once a minute."""

    interval_s = 60.0

    def __init__(self, snapshot: Snapshot, rows: pa.Table, purpose: Purpose) -> None:
        self._dataset, self._purpose = snapshot.dataset, purpose
        self._people = rows.group_by(["source_id", "identity_id"], use_threads=False).aggregate([])
        self._checked_at = time.time()

    def check(self) -> None:
        if abs(time.time() - self._checked_at) < self.interval_s:
            return
        if len(usable(self._dataset, self._people, self._purpose)) < len(self._people):
            raise FacemillError(
                f"Consent for some of the faces being read from {self._dataset.location} has ended, or they have been "
                "erased. Start afresh, which leaves them out."
            )
        self._checked_at = time.time()


def decode_rgb(jpeg: bytes, width: int, out: Image) -> None:
    """Fill the square array `out` with a stored picture that is `width` wide."""
    side = len(out)
    # JPEG decodes at a half, a quarter or an eighth of its size for less work.
    reduced = next((flag for factor, flag in _REDUCED.items() if width >= factor * side), 0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduced
    if not jpeg or (image := cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags)) is None:
        raise DamagedError("A sample's picture cannot be decoded. `facemill verify` names the damaged file.")
    if image.shape[:2] == (side, side):
        out[:] = image
    else:
        cv2.resize(image, (side, side), out, interpolation=cv2.INTER_AREA if len(image) > side else cv2.INTER_LINEAR)


def places_of(snapshot: Snapshot, rows: pa.Table) -> Indices:
    """For each row: the number of its shard, and its picture's offset, size and width."""
    paths = pa.array([shard.tar.path for shard in snapshot.manifest.shards], pa.string())
    places = pc.index_in(rows["file"], paths), rows["offset"], rows["size"], rows["width"]
    return np.stack([np.asarray(column, np.int64) for column in places], axis=1)


class Images:
    """The pictures of `rows` as RGB arrays of one size. Any number of threads may read at once."""

    def __init__(
        self, snapshot: Snapshot, rows: pa.Table, size_px: int, cache_mb: float = 1000, purpose: Purpose = "training"
    ) -> None:
        self.size_px, self._shards, self._places = size_px, _Shards(snapshot), places_of(snapshot, rows)
        self._consent = ConsentWatch(snapshot, rows, purpose)
        fits = len(self) * size_px**2 * 3 <= cache_mb * 1e6
        self._cache = np.empty((len(self), size_px, size_px, 3), np.uint8) if fits else None
        self._cached = np.zeros(len(self), bool)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, indices: Indices | Sequence[int]) -> Image:
        """Pictures in an array of the shape of `indices`, then height, width and colour."""
        self._consent.check()
        indices = np.asarray(indices, np.int64)
        if self._cache is None:
            return self._decode(indices.ravel()).reshape(*indices.shape, self.size_px, self.size_px, 3)
        if len(missing := np.unique(indices[~self._cached[indices]])):
            self._cache[missing] = self._decode(missing)
            self._cached[missing] = True
        return self._cache[indices]

    def _decode(self, indices: Indices) -> Image:
        batch = np.empty((len(indices), self.size_px, self.size_px, 3), np.uint8)
        for slot, (shard, offset, size, width) in zip(batch, self._places[indices].tolist(), strict=True):
            decode_rgb(self._shards.read(shard, offset, size), width, slot)
        return batch


class _Shards:
    """Byte ranges of shards. Each shard is checked against the snapshot's hash when it is first read.

    A bucket's shard is fetched once, whole, into a temporary file that has no name and so cannot outlive the process.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._store = snapshot, snapshot.dataset.store
        self._local = isinstance(self._store, LocalStore)
        self._paths = [self._store.url(shard.tar.path) for shard in snapshot.manifest.shards]
        self._starts: list[int | None] = [None] * len(self._paths)
        self._opening = [threading.Lock() for _ in self._paths]
        self._spooling = threading.Lock()

    def read(self, shard: int, offset: int, size: int) -> bytes:
        try:
            start = self._starts[shard]
            start = self._open(shard) if start is None else start
            if self._local:
                with open(self._paths[shard], "rb", buffering=0) as file:  # noqa: PTH123  (pathlib triples the cost)
                    file.seek(offset)
                    return file.read(size)
        except FileNotFoundError as error:
            raise removed_error(self._snapshot) from error
        with self._spooling:
            self._spool.seek(start + offset)
            return self._spool.read(size)

    def _open(self, shard: int) -> int:
        with self._opening[shard]:
            if (start := self._starts[shard]) is None:
                data, start = read_file(self._store, self._snapshot.manifest.shards[shard].tar), 0
                if not self._local:
                    with self._spooling:
                        start = self._spool.seek(0, 2)
                        self._spool.write(data)
                self._starts[shard] = start
            return start

    @cached_property
    def _spool(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def removed_error(snapshot: Snapshot) -> DamagedError:
    return DamagedError(
        f"Files of snapshot {snapshot.number} of {snapshot.dataset.location} are missing: an erasure or a clean-up "
        "may have removed them. Start a new run on the newest snapshot, or check the dataset with `facemill verify`."
    )
