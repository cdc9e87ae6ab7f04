"""The Arrow schemas of the format, and Parquet in and out of a store."""

import hashlib
from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facemill.common.errors import DamagedError
from facemill.storage.records import FORMAT_VERSION, File
from facemill.storage.store import Store

_VERSION = {"facemill.format_version": str(FORMAT_VERSION)}
_TEXT, _REAL, _REALS = pa.string(), pa.float64(), pa.list_(pa.float64())

SAMPLES = pa.schema(
    {
        "key": _TEXT,
        "source_id": _TEXT,
        "shot": pa.int32(),
        "time_s": _REAL,
        **dict.fromkeys(["tracklet_id", "identity_id", "split", "crop", "variant", "parent_key"], _TEXT),
        **dict.fromkeys(["spectrum", "pose", "lighting"], _TEXT),
        "box_xyxy": _REALS,
        "landmarks": _REALS,
        **dict.fromkeys(["confidence", "doubt", "face_px", "sharpness", "exposure", "dynamic_range"], _REAL),
        **dict.fromkeys(["yaw_deg", "pitch_deg", "roll_deg"], _REAL),
        "transform": _REALS,
        "padded_share": _REAL,
        "width": pa.int32(),
        "height": pa.int32(),
        "details": _TEXT,
    },
    metadata=_VERSION,
)

# Samples with the place of each one's JPEG: the rows of a shard's table, and of staged work.
LOCATED = pa.schema(
    [*SAMPLES, pa.field("file", _TEXT), pa.field("offset", pa.int64()), pa.field("size", pa.int64())],
    metadata=_VERSION,
)

_DROP = pa.struct({"unit": _TEXT, "reason": _TEXT, "setting": _TEXT, "count": pa.int64()})
LEDGER = pa.schema(
    {
        **dict.fromkeys(["source_id", "kind", "origin", "outcome", "reason"], _TEXT),
        "retry": pa.bool_(),
        "pinned": pa.bool_(),
        **dict.fromkeys(["recipe", "content_sha256", "file_stamp"], _TEXT),
        "size_bytes": pa.int64(),
        "codec": _TEXT,
        "width": pa.int32(),
        "height": pa.int32(),
        "duration_s": _REAL,
        "decoded_s": _REAL,
        **dict.fromkeys(["title", "searched_name", "person", "author", "licence"], _TEXT),
        "published": pa.date32(),
        "consent_reference": _TEXT,
        "consent_scope": _TEXT,
        "consent_expires": pa.date32(),
        **dict.fromkeys(["details", "group", "split"], _TEXT),
        "fingerprint": pa.large_binary(),
        "copy_of": pa.list_(_TEXT),
        "samples": pa.int64(),
        "identities": pa.list_(_TEXT),
        "funnel": pa.struct({"counts": pa.map_(_TEXT, pa.int64()), "drops": pa.list_(_DROP)}),
    },
    metadata=_VERSION,
)


def write_file(store: Store, path: str, data: bytes, rows: int) -> File:
    store.write(path, data)
    return File(path=path, size_bytes=len(data), sha256=hashlib.sha256(data).hexdigest(), rows=rows)


def read_file(store: Store, file: File) -> bytes:
    """A whole file, checked, so that damage is never copied into a new file under a fresh hash."""
    data = store.read(file.path)
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise DamagedError(f"{store.url(file.path)} is damaged: its SHA-256 is not the snapshot's. Restore it.")
    return data


def write_table(store: Store, path: str, table: pa.Table) -> File:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return write_file(store, path, sink.getvalue().to_pybytes(), table.num_rows)


def read_table(store: Store, path: str, columns: Sequence[str] | None = None) -> pa.Table:
    with store.open(path) as file:
        try:
            return _read(file, columns)
        except FileNotFoundError:  # in a bucket, a file can go between two reads
            raise
        except (pa.ArrowInvalid, OSError) as error:
            raise DamagedError(f"{store.url(path)} cannot be read: {error}") from error


def _read(file: BinaryIO, columns: Sequence[str] | None) -> pa.Table:
    """On this thread alone: an Arrow thread that still holds a Python file when the interpreter exits aborts it."""
    return pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True).read(columns, use_threads=False)


def stack(tables: Sequence[pa.Table], schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    """Tables end to end; no tables give an empty one."""
    return pa.concat_tables(tables) if tables else schema.empty_table().select(columns or schema.names)


def is_in(table: pa.Table, column: str, values: Sequence[str] | set[str] | frozenset[str]) -> pa.ChunkedArray:
    """A mask of the rows whose `column` holds one of `values`."""
    return pc.is_in(table[column], pa.array(list(values), _TEXT))


def with_column(table: pa.Table, name: str, values: object) -> pa.Table:
    """The table with one column's values replaced by a list or an array."""
    field = table.schema.field(name)
    column = pa.array(values, field.type) if isinstance(values, list) else values
    return table.set_column(table.schema.get_field_index(name), field, column)
