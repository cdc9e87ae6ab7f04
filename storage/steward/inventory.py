"""Who is in a snapshot, and from which sources, as ids and digests.

An approval keeps one, so that what has changed since can be told after an erasure or `gc` has removed its files.
"""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.dataset import Snapshot
from facemill.storage.schema import read_table, stack, write_table

_MEASURES = ["time_s", "yaw_deg", "pitch_deg", "face_px", "exposure"]
_IDS = ["identity_id", "source_id", "split"]
_TERMS = ["licence", "consent_reference", "consent_scope", "consent_expires", "consent_withdrawn"]
_ODD = np.uint64(0x9E3779B97F4A7C15)

COLUMNS = [*_IDS, *_MEASURES, "variant", "doubt"]
"""The sample columns that `summarise` needs."""
LINKS = pa.schema(
    dict.fromkeys(_IDS, pa.string())
    | {"samples": pa.int64(), "originals": pa.int64(), "digest": pa.uint64(), "doubt": pa.float64()}
)
"""A row for each person, source and split. `digest` is a sum of hashes of the original samples, modulo 2**64.

So digests add up over shards and sources in any order, and neither variants nor repacking changes one.
"""


def summarise(samples: pa.Table) -> pa.Table:
    sources = samples["source_id"].combine_chunks().dictionary_encode()
    hashes = np.array([zlib.crc32(id_.encode()) for id_ in sources.dictionary.to_pylist()], np.uint64)
    hashes = hashes[sources.indices.to_numpy()]
    for name in _MEASURES:
        hashes = (hashes ^ samples[name].to_numpy().view(np.uint64)) * _ODD
        hashes ^= hashes >> np.uint64(32)
    original = pc.equal(samples["variant"], "original").to_numpy()
    rows = samples.select([*_IDS, "doubt"]).append_column("original", [original.astype(np.int64)])
    rows = rows.append_column("digest", [hashes * original])
    totals = [([], "count_all"), ("original", "sum"), ("digest", "sum"), ("doubt", "max")]
    return rows.group_by(_IDS, use_threads=False).aggregate(totals).rename_columns(LINKS.names)


def with_terms(links: pa.Table, snapshot: Snapshot) -> pa.Table:
    """With `terms`, a checksum of each source's licence and consent. Their text may name someone."""
    ledger = snapshot.ledger(["source_id", *_TERMS])
    texts = pc.binary_join_element_wise(*(ledger[name].cast(pa.string()).fill_null("") for name in _TERMS), "\n")
    coded = texts.combine_chunks().dictionary_encode()
    sums = pa.array([zlib.crc32(text.encode()) for text in coded.dictionary.to_pylist()], pa.int64())
    places = pc.index_in(links["source_id"], ledger["source_id"].combine_chunks())
    return links.append_column("terms", sums.take(coded.indices).take(places))


def record_inventory(snapshot: Snapshot) -> None:
    write_table(snapshot.dataset.store, _path(snapshot), _from_shards(snapshot))


def inventory(snapshot: Snapshot) -> pa.Table:
    """Raises `FileNotFoundError` if none was recorded and the snapshot's own files are gone."""
    try:
        return read_table(snapshot.dataset.store, _path(snapshot))
    except FileNotFoundError:
        return _from_shards(snapshot)


def _from_shards(snapshot: Snapshot) -> pa.Table:
    return with_terms(stack(list(map(summarise, snapshot.tables(COLUMNS))), LINKS), snapshot).drop_columns("doubt")


def _path(snapshot: Snapshot) -> str:
    return f"approvals/{snapshot.number:06d}.parquet"
