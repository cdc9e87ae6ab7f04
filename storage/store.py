"""Where a dataset's files live: a folder, or a bucket behind the same few operations."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol


class Store(Protocol):
    """Files named by relative paths with forward slashes. A missing one raises `FileNotFoundError`."""

    def url(self, path: str = "") -> str:
        """The address that other programs open the file by."""

    def read(self, path: str) -> bytes: ...

    def open(self, path: str) -> BinaryIO:
        """A seekable reader, for taking parts of a file."""

    def write(self, path: str, data: bytes) -> None:
        """Store a file durably. Readers see all of it or none of it."""

    def create(self, path: str, data: bytes) -> bool:
        """Like `write`, unless the file exists: then change nothing and return False."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The size in bytes of every file at any depth under a folder, by path, in path order."""

    def delete(self, paths: Iterable[str]) -> None:
        """Remove files. Those already gone are no error."""


class LocalStore:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    def url(self, path: str = "") -> str:
        return str(self.root / path)

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def open(self, path: str) -> BinaryIO:
        return (self.root / path).open("rb")

    def write(self, path: str, data: bytes) -> None:
        with self._staged(self.root / path, data) as temporary:
            temporary.replace(self.root / path)

    def create(self, path: str, data: bytes) -> bool:
        try:
            with self._staged(self.root / path, data) as temporary:
                os.link(temporary, self.root / path)
        except FileExistsError:
            return False
        return True

    def sizes(self, folder: str) -> dict[str, int]:
        found = {}
        for parent, _, names in os.walk(self.root / folder):
            prefix = Path(parent).relative_to(self.root)
            for name in names:
                with suppress(FileNotFoundError):  # another writer may be tidying up
                    found[(prefix / name).as_posix()] = Path(parent, name).stat().st_size
        return dict(sorted(found.items()))

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
            if path.count("/") > 1:
                with suppress(OSError):  # a bucket has no empty folders, so leave none here
                    (self.root / path).parent.rmdir()

    @contextmanager
    def _staged(self, target: Path, data: bytes) -> Iterator[Path]:
        """A flushed temporary file beside `target`; afterwards the folder's new entry is flushed too."""
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.tmp")
        try:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def open_store(location: str | Path) -> Store:
    return LocalStore(Path(location).expanduser())
