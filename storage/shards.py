"""WebDataset shards: `KEY.jpg` and `KEY.json` for each sample, and a Parquet table that says where."""

import operator
import struct
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from facemill.common.errors import DamagedError
from facemill.storage.records import Shard
from facemill.storage.schema import SAMPLES, read_file, read_table, with_column, write_file, write_table
from facemill.storage.store import Store

BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
COUNTED = ("split", "crop", "variant", "spectrum")
_BYTES_BESIDE_IMAGE = 2 * BLOCK + BLOCK // 2 + 2 * BLOCK  # two headers, the image's padding, the labels
_BLANK_HEADER = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)
_HEADER = struct.Struct("100s24s12s12s8s356s")


def packed_size(samples: int, image_bytes: int) -> int:
    """About how much room samples take in a tar."""
    return image_bytes + samples * _BYTES_BESIDE_IMAGE


def member_header(name: str, size: int) -> bytes:
    """What `tarfile` writes for a USTAR member with no owner or time, at a tenth of its cost."""
    encoded = name.encode("ascii")
    if len(encoded) > 100:
        raise ValueError(f"the tar member name {name} is over 100 characters")
    start = encoded, _BLANK_HEADER[100:124], b"%011o" % size, _BLANK_HEADER[136:148]
    # The low half of an Adler-32 is one more than the sum of the bytes, which is tar's checksum.
    checksum = (zlib.adler32(_HEADER.pack(*start, b" " * 8, _BLANK_HEADER[156:])) & 0xFFFF) - 1
    return _HEADER.pack(*start, b"%06o\0 " % checksum, _BLANK_HEADER[156:])


def pack(labels: Iterable[dict[str, Any]], images: Iterable[bytes], tar: bytearray) -> list[int]:
    """Add samples to the end of an unfinished tar, and return where each image starts."""
    offsets = []
    for label, image in zip(labels, images, strict=True):
        if "." in label["key"]:
            raise ValueError(f"the key {label['key']} has a dot, where WebDataset readers would cut it")
        offsets.append(len(tar) + BLOCK)
        # Hugging Face `datasets` takes types from the first samples, and fails on a field that began as null.
        text = to_json(label | {"parent_key": label["parent_key"] or ""})
        for extension, data in (("jpg", image), ("json", text)):
            tar += member_header(f"{label['key']}.{extension}", len(data))
            tar += data
            tar += bytes(-len(data) % BLOCK)
    return offsets


def read_images(store: Store, rows: pa.Table) -> Iterator[bytes]:
    """The JPEG of each row, in the rows' order. Needs the columns `file`, `offset` and `size`."""
    places = zip(*(rows[name].to_pylist() for name in ("file", "offset", "size")), strict=True)
    for path, run in groupby(places, key=lambda place: place[0]):
        with store.open(path) as file:
            for _, offset, size in run:
                file.seek(offset)
                if len(image := file.read(size)) != size:
                    raise DamagedError(f"{store.url(path)} is cut short. Restore it.")
                yield image


def write_shard(store: Store, stem: str, rows: pa.Table, onto: Shard | None = None) -> Shard:
    """Write located `rows` as a new shard, after a copy of all that `onto` holds."""
    tar = bytearray(memoryview(read_file(store, onto.tar))[: -len(END)] if onto else b"")
    offsets = pack(rows.select(SAMPLES.names).to_pylist(), read_images(store, rows), tar)
    tar += END
    table = with_column(rows, "offset", offsets)
    if onto:
        table = pa.concat_tables([read_table(store, onto.table.path), table])
    return _store_shard(store, stem, bytes(tar), table)


def edit_shard(store: Store, stem: str, shard: Shard, before: pa.Table, after: pa.Table) -> Shard:
    """Write a copy of `shard`, whose table is `before`, with the samples `after`: some of those, perhaps relabelled.

    Only the relabelled samples are packed again. The others' bytes are copied.
    """
    old, offsets = memoryview(read_file(store, shard.tar)), before["offset"].to_numpy()
    places = np.searchsorted(offsets, after["offset"].to_numpy())
    bounds = np.append(offsets - BLOCK, len(old) - len(END))
    spans = list(zip(bounds[places].tolist(), bounds[places + 1].tolist(), strict=True))
    parts: list[memoryview | bytearray] = [old[start:end] for start, end in spans]
    relabelled = _differing_rows(before.select(SAMPLES.names).take(places), after)
    rows = after.take(relabelled).select([*SAMPLES.names, "size"]).to_pylist()
    for index, row in zip(relabelled.tolist(), rows, strict=True):
        image = bytes(parts[index][BLOCK : BLOCK + row.pop("size")])
        pack([row], [image], packed := bytearray())
        parts[index] = packed
    sizes = np.array([len(part) for part in parts])
    table = with_column(after, "offset", pa.array(sizes.cumsum() - sizes + BLOCK))
    return _store_shard(store, stem, b"".join([*parts, END]), table)


def _differing_rows(first: pa.Table, second: pa.Table) -> npt.NDArray[np.intp]:
    """The numbers of the rows that differ in a column of `first`."""
    differs = np.zeros(first.num_rows, bool)
    for name in first.column_names:
        if not first[name].equals(second[name]):
            differs |= list(map(operator.ne, first[name].to_pylist(), second[name].to_pylist()))
    return np.flatnonzero(differs)


def _store_shard(store: Store, stem: str, tar: bytes, table: pa.Table) -> Shard:
    table = with_column(table, "file", pa.repeat(f"{stem}.tar", table.num_rows))
    return Shard(
        tar=write_file(store, f"{stem}.tar", tar, table.num_rows),
        table=write_table(store, f"{stem}.parquet", table.combine_chunks()),
        counts={column: tally(table[column]) for column in COUNTED},
    )


def tally(column: pa.ChunkedArray) -> dict[str, int]:
    return dict(sorted((entry["values"], entry["counts"]) for entry in pc.value_counts(column).to_pylist()))
