"""A snapshot's samples, grouped into faces. A face is one detection, with all its crops and their variants."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError
from facemill.common.grouping import Indices
from facemill.storage.dataset import Snapshot
from facemill.storage.phash import phash_of
from facemill.storage.selection.variety import Hashes
from facemill.storage.shards import COUNTED, read_images

_CROPS = ("aligned", "tight", "square", "wide")
"""The first of these that a face has stands for it."""
_GROUPING = ("tracklet_id", "time_s", "crop", "variant")
_FULL_SIZE_PX = 112


class Faces:
    """Reads each column when it is first needed. Every array has an entry for each sample, in the snapshot's order."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._count = snapshot, snapshot.manifest.samples
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._codes: dict[str, pa.DictionaryArray] = {}

    def read_ahead(self, names: Collection[str], *, grouping: bool) -> None:
        """Read these columns in one pass over the shards, with those that group samples into faces."""
        is_plain = self.is_uniform("crop") and self.is_uniform("variant")
        self.table([*names, *(_GROUPING if grouping and not is_plain else ())])

    def table(self, names: Collection[str]) -> pa.Table:
        if unread := [name for name in dict.fromkeys(names) if name not in self._columns]:
            self._columns |= zip(unread, self.snapshot.samples(unread).columns, strict=True)
        return pa.table({name: self._columns[name] for name in names})

    def column(self, name: str) -> pa.ChunkedArray:
        return self.table([name])[name]

    def numbers(self, name: str) -> npt.NDArray[np.float32]:
        return np.nan_to_num(np.array(self.column(name), np.float32), copy=False)

    def coded(self, name: str) -> pa.DictionaryArray:
        if name not in self._codes:
            self._codes[name] = self.column(name).dictionary_encode("encode").combine_chunks()
        return self._codes[name]

    def codes(self, name: str) -> npt.NDArray[np.int32]:
        """A number from 0 for each value of a column."""
        if self.is_uniform(name):
            return np.zeros(self._count, np.int32)
        codes: npt.NDArray[np.int32] = self.coded(name).indices.to_numpy()
        return codes

    def is_uniform(self, name: str) -> bool:
        """Whether the manifest shows that a column has one value only."""
        shards = self.snapshot.manifest.shards
        return name in COUNTED and len({value for shard in shards for value in shard.counts[name]}) < 2

    @cached_property
    def leads(self) -> Indices:
        """The sample that stands for each one's face: the original of its closest crop."""
        if self.is_uniform("crop") and self.is_uniform("variant"):
            return np.arange(self._count)
        crop = np.asarray(pc.index_in(self.column("crop"), pa.array(_CROPS)).fill_null(len(_CROPS)))
        return _first_of(self._faces, self._is_variant * (len(_CROPS) + 1) + crop)

    @cached_property
    def parents(self) -> Indices:
        """Of a variant, its original. Of an original, itself."""
        return _first_of(combined(self._faces, self.codes("crop")), self._is_variant)

    def hashes(self, places: Indices) -> Hashes:
        """Samples from before there was a stored hash are hashed now, which reads their pictures."""
        stored = self.column("phash").take(places)
        hashes = stored.fill_null(0).to_numpy().copy()
        if len(lacking := np.flatnonzero(stored.is_null())):
            lacking = lacking[np.argsort(places[lacking])]
            rows = self.table(["key", "file", "offset", "size"]).take(places[lacking])
            for index, jpeg in enumerate(read_images(self.snapshot.dataset.store, rows)):
                if (value := phash_of(jpeg)) is None:
                    raise DamagedError(f"The picture of {rows['key'][index]} is damaged. Run `facemill verify`.")
                hashes[lacking[index]] = value
        return np.asarray(hashes).view(np.uint64)

    @cached_property
    def merit(self) -> npt.NDArray[np.float32]:
        """From 0 to 1: sure, sharp and large faces are the better ones."""
        size = np.minimum(self.numbers("face_px") / _FULL_SIZE_PX, 1)
        merit = np.square(np.square(self.numbers("confidence"))) * np.sqrt(self.numbers("sharpness") * size)
        return np.asarray(np.clip(merit, 1e-4, 1), np.float32)

    @cached_property
    def _faces(self) -> Indices:
        """Crops and variants carry their face's tracklet and time, which are cheaper to match than keys."""
        return combined(self.codes("tracklet_id"), self.codes("time_s"))

    @cached_property
    def _is_variant(self) -> npt.NDArray[np.bool_]:
        return np.asarray(pc.not_equal(self.column("variant"), "original"))


def combined(first: npt.NDArray[Any], *others: npt.NDArray[Any]) -> Indices:
    """A number from 0 for each combination of codes."""
    for other in others:
        if top := int(other.max(initial=0)):
            first = pa.array(first.astype(np.int64) * (top + 1) + other).dictionary_encode().indices.to_numpy()
    return first.astype(np.int64)


def _first_of(groups: Indices, ranks: npt.NDArray[Any]) -> Indices:
    """For each row, the row of its group with the lowest rank."""
    best = np.full(groups.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(best, groups, ranks.astype(np.int64) << 32 | np.arange(len(groups)))
    return best[groups] & 0xFFFFFFFF
