"""Where a dataset's files live: a folder, or a bucket behind the same few operations."""

import errno
import io
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO, Protocol

from facemill.common.errors import UsageError

_ADDRESS = re.compile(r"(s3|\w+(?=://)):/+([^/]*)(.*)", re.IGNORECASE)  # `Path` leaves one slash of s3://


class Store(Protocol):
    """Files named by relative paths with forward slashes. A missing one raises `FileNotFoundError`."""

    def url(self, path: str = "") -> str:
        """The address that other programs open the file by."""

    def read(self, path: str) -> bytes: ...

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        """One part of a file, cut short where the file ends."""

    def open(self, path: str) -> BinaryIO:
        """A seekable reader, for taking parts of a file."""

    def write(self, path: str, data: bytes) -> None:
        """Store a file durably. Readers see all of it or none of it."""

    def create(self, path: str, data: bytes) -> bool:
        """Like `write`, unless the file exists: then change nothing and return False."""

    def upload(self, path: str, file: Path) -> None:
        """Like `write`, for a local file of any size."""

    def download(self, path: str, file: Path) -> None:
        """Copy to a local file."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The size in bytes of every file at any depth under a folder, by path, in path order."""

    def delete(self, paths: Iterable[str]) -> None:
        """Remove files. Those already gone are no error."""

    def purge(self, folder: str, matches: Callable[[str], bool]) -> None:
        """Remove what `sizes` does not show of the matching paths: older versions, and parts of unfinished uploads."""


class LocalStore:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    def url(self, path: str = "") -> str:
        return str(self.root / path)

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        with self.open(path) as file:
            file.seek(offset)
            return file.read(size)

    def open(self, path: str) -> BinaryIO:
        return (self.root / path).open("rb")

    def write(self, path: str, data: bytes) -> None:
        with self._staged(self.root / path, io.BytesIO(data)) as temporary:
            temporary.replace(self.root / path)

    def create(self, path: str, data: bytes) -> bool:
        try:
            with self._staged(self.root / path, io.BytesIO(data)) as temporary:
                self._link(temporary, self.root / path)
        except FileExistsError:
            return False
        return True

    def upload(self, path: str, file: Path) -> None:
        with file.open("rb") as reader, self._staged(self.root / path, reader) as temporary:
            temporary.replace(self.root / path)

    def download(self, path: str, file: Path) -> None:
        shutil.copyfile(self.root / path, file)

    def sizes(self, folder: str) -> dict[str, int]:
        found = {}
        for parent, _, names in os.walk(self.root / folder):
            prefix = f"{Path(parent).relative_to(self.root).as_posix()}/".removeprefix("./")
            for name in names:
                with suppress(FileNotFoundError):  # another writer may be tidying up
                    found[prefix + name] = os.stat(f"{parent}/{name}").st_size  # noqa: PTH116 (pathlib triples the cost)
        return dict(sorted(found.items()))

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
            if path.count("/") > 1:
                with suppress(OSError):  # a bucket has no empty folders, so leave none here
                    (self.root / path).parent.rmdir()

    def purge(self, folder: str, matches: Callable[[str], bool]) -> None:
        """A folder keeps nothing that `sizes` does not show."""

    def _link(self, file: Path, name: Path) -> None:
        try:
            os.link(file, name)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL):
                raise
            raise UsageError(
                f"{self.root} is on a file system with no hard links, such as FAT or exFAT, where a dataset cannot be "
                "changed safely. Use a folder on another disk."
            ) from error

    @contextmanager
    def _staged(self, target: Path, content: BinaryIO) -> Iterator[Path]:
        """A flushed temporary file beside `target`; afterwards the folder's new entry is flushed too."""
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.tmp")
        try:
            with temporary.open("wb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
            yield temporary
        except OSError as error:
            error.filename = error.filename or str(target)  # a full disk's error names no file
            raise
        finally:
            temporary.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def open_store(location: str | Path) -> Store:
    if not location:
        raise UsageError("The dataset's location is empty. Give a folder, or s3://bucket/prefix.")
    if not (address := _ADDRESS.fullmatch(str(location).strip())):
        if (root := Path(location).expanduser()).is_file():
            raise UsageError(f"{location} is a file. A dataset is a folder, or s3://bucket/prefix.")
        return LocalStore(root)
    scheme, bucket, prefix = address.groups()
    if scheme.lower() != "s3" or not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise UsageError(f"{location} is neither a folder nor of the form s3://bucket/prefix.")
    if not find_spec("boto3"):
        raise UsageError(f"{location} needs the S3 client: pip install 'facemill[s3]'")
    from facemill.storage.s3 import S3Store

    return S3Store(bucket, "/".join(filter(None, prefix.split("/"))))
