"""The user's files: finding them under a folder, and knowing them by their content."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from facemill.common.progress import Progress
from facemill.pipelines.registry import sha256_of
from facemill.pipelines.workers import allowed_cores
from facemill.storage.kinds import KindName
from facemill.storage.records import Source

OnError = Callable[[Path, str], None]
"""Is told of a file or folder that cannot be read, and why."""

_SYSTEM_NAMES = frozenset(
    ["__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found", "thumbs.db", "desktop.ini"]
)
_THREADED_BYTES = 1 << 18  # threads that hash smaller files only take turns at the interpreter


def id_of(text: str) -> str:
    """An id for what has no content to hash."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def printable(path: Path) -> str:
    """A path as text that can be stored, even if its name is not valid Unicode."""
    return os.fsencode(path.resolve() if ".." in path.parts else path.absolute()).decode(errors="backslashreplace")


def stamp_of(stat: os.stat_result) -> str:
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_dev}:{stat.st_ino}"


def walk(folder: str, on_error: OnError, _above: frozenset[tuple[int, int]] = frozenset()) -> Iterator[str]:
    """The files and broken links under a folder, in order, without hidden ones and those of the operating system."""
    try:
        stat = Path(folder).stat()
        if stat.st_ino and (stat.st_dev, stat.st_ino) in _above:  # a link back to a folder that holds it
            return
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        on_error(Path(folder), str(error.strerror))
        return
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _SYSTEM_NAMES:
            continue
        if entry.is_dir():
            yield from walk(entry.path, on_error, _above | {(stat.st_dev, stat.st_ino)})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path


def ending_of(path: str | Path) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (pathlib is slow on a large folder)


def passed_over(paths: Iterable[str | Path], wanted: str) -> list[str]:
    """A note that counts the files that were not taken by their endings, if there are any."""
    counts = Counter(map(ending_of, paths)).most_common()
    listed = ", ".join(f"{count:,} {ending or 'with no ending'}" for ending, count in counts[:12])
    return [f"Files passed over, as they are not {wanted}: {listed}{', ...' * (len(counts) > 12)}."] if counts else []


def identify(
    files: Sequence[Path], kind: KindName, hashed: Mapping[str, str], on_error: OnError, progress: Progress
) -> list[Source]:
    """A ledger row for each file that can be read. One whose stamp is in `hashed` is not read again."""
    found: list[tuple[Path, int, str, Future[str] | None]] = []
    sources = []
    progress.start("Identifying files", len(files))
    pool = ThreadPoolExecutor(allowed_cores())
    try:
        for path in files:
            try:
                stamp = stamp_of(stat := path.stat())
            except OSError as error:
                on_error(path, str(error.strerror))
                continue
            threaded = stat.st_size >= _THREADED_BYTES and not hashed.get(stamp)
            found.append((path, stat.st_size, stamp, pool.submit(sha256_of, path) if threaded else None))
        for path, size, stamp, hashing in found:
            try:
                sha256 = hashing.result() if hashing else hashed.get(stamp) or sha256_of(path)
            except OSError as error:
                on_error(path, str(error.strerror))
            else:
                facts = {"content_sha256": sha256, "file_stamp": stamp, "size_bytes": size}
                sources.append(Source(source_id=sha256[:16], kind=kind, origin=printable(path), **facts))
            progress.advance(1)
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for the files still queued
    return sources


def begins_with(path: Path, size_bytes: int, sha256: str) -> bool:
    """Whether a file's first bytes have this hash, as when it was once copied only that far."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while size_bytes and (chunk := file.read(min(size_bytes, 1 << 20))):
            digest.update(chunk)
            size_bytes -= len(chunk)
    return digest.hexdigest() == sha256
