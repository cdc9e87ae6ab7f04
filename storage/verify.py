"""Checking that a snapshot's files are what its manifest says."""

import hashlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import DamagedError, UsageError
from facemill.common.progress import UNWATCHED, Progress
from facemill.storage.dataset import Snapshot
from facemill.storage.records import File, Shard
from facemill.storage.schema import read_table
from facemill.storage.shards import BLOCK, tally
from facemill.storage.store import Store

_CHUNK = 4096 * BLOCK
_NAME, _SIZE = slice(0, 100), slice(124, 135)


def verify(snapshot: Snapshot, threads: int, progress: Progress = UNWATCHED) -> list[str]:
    """Every fault found, each naming its file."""
    store, manifest = snapshot.dataset.store, snapshot.manifest
    progress.start("Verifying", sum(file.size_bytes for file in manifest.files))

    def check(item: Shard | File) -> tuple[list[str], dict[str, int]]:
        files = [item.table, item.tar] if isinstance(item, Shard) else [item]
        faults = [fault for file in files[:1] if (fault := _check_file(store, file))]
        held: dict[str, int] = {}
        if isinstance(item, Shard):
            rows = None if faults else read_table(store, item.table.path, ["key", "source_id", "offset", "size"])
            faults += filter(None, [_check_file(store, item.tar, rows)])
            held = {} if rows is None else tally(rows["source_id"])
        progress.advance(sum(file.size_bytes for file in files))
        return faults, held

    faults: list[str] = []
    samples: Counter[str] = Counter()
    with ThreadPoolExecutor(threads) as pool:
        for found, held in pool.map(check, [*manifest.shards, *manifest.pages]):
            faults += found
            samples.update(held)
    if not faults:
        ledger = snapshot.ledger(["source_id", "samples"]).to_pydict()
        promised = Counter(dict(zip(ledger["source_id"], ledger["samples"], strict=True)))
        for id_ in sorted((promised - samples) + (samples - promised)):
            faults.append(f"source {id_}: the ledger counts {promised[id_]} samples, the shards hold {samples[id_]}")
    if manifest.parent:
        try:
            if snapshot.dataset.recorded(manifest.parent).sha256 != manifest.parent_sha256:
                faults.append(f"snapshot {manifest.parent}: its manifest was changed after snapshot {manifest.number}")
        except (DamagedError, UsageError) as error:
            faults.append(str(error))
    return faults


def _check_file(store: Store, file: File, rows: pa.Table | None = None) -> str | None:
    """Hash a file. For a tar, also compare `rows` with the member headers that they point at, in the same pass."""
    starts = np.zeros(0, np.int64) if rows is None else rows["offset"].to_numpy() // BLOCK - 1
    digest, size, headers = hashlib.sha256(), 0, [np.zeros((0, _SIZE.stop), np.uint8)]
    try:
        with store.open(file.path) as reader:
            while chunk := reader.read(_CHUNK):
                digest.update(chunk)
                blocks = np.frombuffer(chunk, np.uint8, len(chunk) // BLOCK * BLOCK).reshape(-1, BLOCK)
                low, high = np.searchsorted(starts, [size // BLOCK, size // BLOCK + len(blocks)])
                headers.append(blocks[starts[low:high] - size // BLOCK, : _SIZE.stop])
                size += len(chunk)
    except FileNotFoundError:
        return f"{file.path}: missing"
    if size != file.size_bytes:
        return f"{file.path}: {size} bytes, where the snapshot has {file.size_bytes}"
    if digest.hexdigest() != file.sha256:
        return f"{file.path}: its SHA-256 is not the snapshot's"
    if rows is None:
        return None
    if rows.num_rows != file.rows:
        return f"{file.path}: its table has {rows.num_rows} samples, where the snapshot has {file.rows}"
    found = np.concatenate(headers)
    names = pc.utf8_rpad(pc.binary_join_element_wise(rows["key"], ".jpg", ""), _NAME.stop, "\0").combine_chunks()
    expected = np.frombuffer(names.buffers()[2], np.uint8, _NAME.stop * len(names)).reshape(-1, _NAME.stop)
    sizes = (found[:, _SIZE] - ord("0")).astype(np.int64) @ 8 ** np.arange(10, -1, -1)
    if not (np.array_equal(found[:, _NAME], expected) and np.array_equal(sizes, rows["size"].to_numpy())):
        return f"{file.path}: its table's offsets do not point at its images"
    return None
