"""Where a video lies on this machine while it arrives or is built: in the dataset, or for a bucket, in the cache."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facemill.pipelines.crawl.checkpoint import clear_checkpoints
from facemill.pipelines.files import id_of
from facemill.pipelines.registry import cache_folder
from facemill.storage.layout import is_own
from facemill.storage.store import LocalStore, Store


@contextmanager
def scratch_folder(store: Store) -> Iterator[Path]:
    clear_abandoned_downloads(store)
    with _locked(_parent(store) / f"run-{uuid.uuid4().hex[:12]}", blocking=True) as folder:
        folder.mkdir(parents=True)
        yield folder


def clear_abandoned_downloads(store: Store) -> None:
    """Remove the scratch folders of processes that were killed, and what stopped dry runs kept, which holds names."""
    clear_checkpoints(dry_run_group(store))
    for path in _parent(store).glob("run-*"):
        if path.suffix in ("", ".lock") and is_own(f"downloads/{path.stem}.lock"):
            with suppress(Timeout), _locked(path.with_suffix(""), blocking=False):
                pass


def dry_run_group(store: Store) -> str:
    return id_of(str(store.root.resolve()) if isinstance(store, LocalStore) else store.url())


@contextmanager
def _locked(folder: Path, blocking: bool) -> Iterator[Path]:
    """Hold a folder's lock, and afterwards remove both."""
    lock = FileLock(folder.with_suffix(".lock"), thread_local=False, blocking=blocking)
    lock.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()  # first, since Windows deletes no open file
        with suppress(FileNotFoundError, PermissionError):  # another process may be clearing it too
            folder.with_suffix(".lock").unlink()


def _parent(store: Store) -> Path:
    return (store.root if isinstance(store, LocalStore) else cache_folder()) / "downloads"
