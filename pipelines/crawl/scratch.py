"""Where a video lies on this machine while it arrives or is built: in the dataset, or for a bucket, in the cache."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facemill.pipelines.registry import cache_folder
from facemill.storage.store import LocalStore, Store


@contextmanager
def scratch_folder(store: Store) -> Iterator[Path]:
    clear_abandoned_downloads(store)
    folder = _parent(store) / f"run-{uuid.uuid4().hex[:12]}"
    try:
        with FileLock(folder.with_suffix(".lock"), thread_local=False):
            folder.mkdir(parents=True)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        folder.with_suffix(".lock").unlink(missing_ok=True)


def clear_abandoned_downloads(store: Store) -> None:
    """Remove the scratch folders of processes that were killed."""
    for lock in _parent(store).glob("run-*.lock"):
        with suppress(Timeout), FileLock(lock, blocking=False):
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            lock.unlink(missing_ok=True)


def _parent(store: Store) -> Path:
    return (store.root if isinstance(store, LocalStore) else cache_folder()) / "downloads"
