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
_FULL_SIZE_PX = 112


class Faces:
    """Reads each column when it is first needed. Every array has an entry for each sample, in the snapshot's order."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._count = snapshot, snapshot.manifest.samples
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._codes: dict[str, pa.DictionaryArray] = {}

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
        if self.is_uniform("crop"):
            return self.parents
        faces = combined(self.codes("tracklet_id"), self.codes("time_s"))
        crop = np.asarray(pc.index_in(self.column("crop"), pa.array(_CROPS)).fill_null(len(_CROPS)), np.int64)
        originals = np.flatnonzero(self.parents == np.arange(self._count))
        best = np.full(faces.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(best, faces[originals], crop[originals] << 32 | originals)
        return best[faces[self.parents]] & 0xFFFFFFFF

    @cached_property
    def parents(self) -> Indices:
        """Of a variant, its original. Of an original, itself."""
        parents = np.arange(self._count)
        if not self.is_uniform("variant"):
            rows = self.table(["key", "parent_key"])
            originals = np.flatnonzero(rows["parent_key"].is_null())
            found = np.asarray(pc.index_in(rows["parent_key"], rows["key"].take(originals)).fill_null(-1))
            parents = np.where(found < 0, parents, originals[found])
        return parents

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


def combined(first: npt.NDArray[Any], *others: npt.NDArray[Any]) -> Indices:
    """A number from 0 for each combination of codes."""
    for other in others:
        if top := int(other.max(initial=0)):
            first = pa.array(first.astype(np.int64) * (top + 1) + other).dictionary_encode().indices.to_numpy()
    return first.astype(np.int64)
