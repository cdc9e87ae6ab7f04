"""The Arrow schemas of the format, derived from its records, and Parquet in and out of a store."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facemill.common.errors import DamagedError
from facemill.storage.records import FORMAT_VERSION, File, Int32, Source
from facemill.storage.sample import Sample
from facemill.storage.store import Store
from facemill.storage.tracklet import Tracklet

_TYPES = {
    str: pa.string(),
    bytes: pa.large_binary(),
    bool: pa.bool_(),
    int: pa.int64(),
    Int32: pa.int32(),
    float: pa.float64(),
    date: pa.date32(),
}


def _type_of(annotation: Any) -> pa.DataType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return pa.string()
    if origin is UnionType:  # with None
        return _type_of(arguments[0])
    if origin is list:
        return pa.list_(_type_of(arguments[0]))
    if origin is dict:
        return pa.map_(*map(_type_of, arguments))
    return _TYPES.get(annotation) or pa.struct(_columns_of(annotation))


def _columns_of(record: type) -> dict[str, pa.DataType]:
    return {name: _type_of(annotation) for name, annotation in record.__annotations__.items() if name != "image"}


def _schema(columns: dict[str, pa.DataType]) -> pa.Schema:
    return pa.schema(columns, metadata={"facemill.format_version": str(FORMAT_VERSION)})


SAMPLES = _schema(_columns_of(Sample))
LOCATED = _schema(
    _columns_of(Sample) | {"phash": pa.int64(), "file": pa.string(), "offset": pa.int64(), "size": pa.int64()}
)
"""Samples with the pHash and the place of each one's JPEG: the rows of a shard's table, and of staged work."""
DECIDED = LOCATED.append(pa.field("decision", pa.int64())).append(pa.field("extent", pa.string()))
"""Faces that are not samples, but that a decision is about. `facemill.storage.decided` says more."""
LEDGER = _schema(_columns_of(Source))
TRACKLETS = _schema(_columns_of(Tracklet))
SUGGESTIONS = _schema({"first": pa.string(), "second": pa.string(), "cosine": pa.float64(), "sure": pa.bool_()})
"""Two labels that are probably one person. If `sure`, a model would have joined them, had nothing stood against it."""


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
    """A column that is newer than the file is read as null, or in the ledger as its default."""
    schema = _schema_at(path)
    with store.open(path) as file:
        try:
            # On this thread alone: an Arrow thread that holds a Python file when the interpreter exits aborts it.
            reader = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
            table = reader.read(columns, use_threads=False)
        except FileNotFoundError:  # in a bucket, a file can go between two reads
            raise
        except (pa.ArrowInvalid, OSError) as error:
            raise DamagedError(f"{store.url(path)} cannot be read: {error}") from error
    if schema is None or table.column_names == (names := list(columns or schema.names)):
        return table
    for field in (schema.field(name) for name in names if name not in table.column_names):
        value = Source.model_fields[field.name].get_default(call_default_factory=True) if schema is LEDGER else None
        table = table.append_column(field, pa.repeat(pa.scalar(value, field.type), reader.metadata.num_rows))
    return table.select(names)


def _schema_at(path: str) -> pa.Schema | None:
    folder, name = path.partition("/")[0], path.rpartition("/")[2]
    schemas = {"shards": LOCATED, "samples.parquet": LOCATED, "ledger": LEDGER, "tracklets": TRACKLETS}
    schemas["decided"] = DECIDED
    return schemas.get(folder) or schemas.get(name) or schemas.get(name.removesuffix(".parquet"))


def stack(tables: Sequence[pa.Table], schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    """Tables end to end; no tables give an empty one."""
    return pa.concat_tables(tables) if tables else schema.empty_table().select(columns or schema.names)


def is_in(table: pa.Table, column: str, values: Collection[str]) -> pa.ChunkedArray:
    """A mask of the rows whose `column` holds one of `values`."""
    return pc.is_in(table[column], pa.array(list(values), pa.string()))


def with_column(table: pa.Table, name: str, values: object) -> pa.Table:
    """The table with one column's values replaced by a list or an array."""
    field = table.schema.field(name)
    column = pa.array(values, field.type) if isinstance(values, list) else values
    return table.set_column(table.schema.get_field_index(name), field, column)


def mapped(keys: pa.ChunkedArray, mapping: Mapping[str, str], otherwise: pa.ChunkedArray) -> pa.ChunkedArray:
    """The text that `mapping` has for each key, or the row's own from `otherwise`."""
    if not mapping:
        return otherwise
    places = pc.index_in(keys, pa.array(list(mapping), pa.string()))
    return pc.coalesce(pc.take(pa.array(list(mapping.values()), pa.string()), places), otherwise)
