"""A dataset in an S3 bucket. Credentials, region and endpoint come from the usual AWS variables and files."""

import errno
import io
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, cast

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from s3transfer.utils import S3_RETRYABLE_DOWNLOAD_ERRORS
from urllib3.exceptions import SSLError

from facemill.common.errors import FacemillError

_CONFIG = Config(connect_timeout=10, max_pool_connections=64, retries={"mode": "standard"})
_KEYS_PER_DELETE = 1000
_READ_PAUSES_S = (0, 0.5, 1, 2, 4)  # before each further try
_PARQUET_TAIL = 256 * 1024  # the footer, and all of a small table
_LEAST_AHEAD, _MOST_AHEAD = 64 * 1024, 8 * 1024 * 1024


class S3Store:
    """Holds no connection itself, so it can be pickled, forked and shared by threads."""

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, f"{prefix}/" if prefix else ""
        self._creates_safely = False

    def url(self, path: str = "") -> str:
        return f"s3://{self._bucket}/{self._prefix}{path}".rstrip("/")

    def read(self, path: str) -> bytes:
        return self._get(path)[0]

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        return self._get(path, Range=f"bytes={offset}-{offset + size - 1}")[0] if size else b""

    def open(self, path: str) -> BinaryIO:
        tail, size = self._get(path, Range=f"bytes=-{_PARQUET_TAIL if path.endswith('.parquet') else 1}")
        return cast(BinaryIO, _RangeReader(self, path, size, tail))

    def write(self, path: str, data: bytes) -> None:
        """On a versioned bucket the file's earlier versions go: a record is overwritten to take a name out of it."""
        with self._client(path) as client:
            is_versioned = "VersionId" in client.put_object(**self._key(path), Body=data)
        if is_versioned:
            self._remove(self._hidden_versions(path, path.__eq__))

    def create(self, path: str, data: bytes) -> bool:
        if not self._creates_safely:
            # A server that ignores the condition would let one writer overwrite another's snapshot unnoticed.
            trial = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
            self.write(trial, b"trial")
            overwrote = self._put_if_absent(trial, b"trial")
            self.delete([trial])
            if overwrote:
                raise FacemillError(f"The server of {self.url()} ignores If-None-Match, so it cannot commit safely.")
            self._creates_safely = True
        return self._put_if_absent(path, data)

    def upload(self, path: str, file: Path) -> None:
        with file.open("rb") as reader, self._client(path) as client:
            client.upload_fileobj(reader, **self._key(path))

    def download(self, path: str, file: Path) -> None:
        with self._client(path) as client:
            client.download_file(**self._key(path), Filename=str(file))

    def sizes(self, folder: str) -> dict[str, int]:
        prefix = self._prefix + _as_prefix(folder)
        with self._client(folder) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            found = {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", ())}
        return {key.removeprefix(self._prefix): found[key] for key in sorted(found) if not key.endswith("/")}

    def delete(self, paths: Iterable[str]) -> None:
        """On a versioned bucket every version goes, or erased faces would only be hidden."""
        deleted = self._remove([{"Key": self._prefix + path} for path in paths])
        hidden = [gone["Key"].removeprefix(self._prefix) for gone in deleted if gone.get("DeleteMarker")]
        self._remove([version for path in hidden for version in self._hidden_versions(path, path.__eq__)])

    def purge(self, folder: str, matches: Callable[[str], bool]) -> None:
        """Remove what `sizes` does not show of the matching paths: old versions, and parts of unfinished uploads.

        An upload that is still under way ends in `FileNotFoundError`.
        """
        self._remove(self._hidden_versions(_as_prefix(folder), matches))
        for upload in self._list("list_multipart_uploads", ["Uploads"], _as_prefix(folder), matches):
            with suppress(FileNotFoundError), self._client(folder) as client:
                client.abort_multipart_upload(Bucket=self._bucket, Key=upload["Key"], UploadId=upload["UploadId"])

    def _hidden_versions(self, prefix: str, matches: Callable[[str], bool]) -> list[dict[str, str]]:
        """All but the current version of each file. Delete markers come last, or a kill could bring a file back."""
        listed = self._list("list_object_versions", ["Versions", "DeleteMarkers"], prefix, matches)
        hidden = [item for item in listed if not (item["IsLatest"] and "Size" in item)]  # a marker has no size
        hidden.sort(key=lambda item: item["IsLatest"])
        return [{"Key": item["Key"], "VersionId": item["VersionId"]} for item in hidden]

    def _list(
        self, operation: str, fields: list[str], prefix: str, matches: Callable[[str], bool]
    ) -> list[dict[str, Any]]:
        with self._client(prefix) as client:
            try:
                pages = client.get_paginator(operation).paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
                items = [item for page in pages for field in fields for item in page.get(field, ())]
            except ClientError as error:
                if _code(error) != "NotImplemented":  # as a server that keeps no versions answers
                    raise
                return []
        return [item for item in items if matches(item["Key"].removeprefix(self._prefix))]

    def _remove(self, objects: list[dict[str, str]]) -> list[dict[str, Any]]:
        deleted = []
        for start in range(0, len(objects), _KEYS_PER_DELETE):
            with self._client("") as client:
                batch = {"Objects": objects[start : start + _KEYS_PER_DELETE]}
                answer = client.delete_objects(Bucket=self._bucket, Delete=batch)
            for fault in answer.get("Errors", ()):
                raise FacemillError(f"s3://{self._bucket}/{fault['Key']} could not be deleted: {fault['Message']}")
            deleted += answer.get("Deleted", ())
        return deleted

    def _put_if_absent(self, path: str, data: bytes) -> bool:
        with self._client(path) as client:
            while True:
                try:
                    client.put_object(**self._key(path), Body=data, IfNoneMatch="*")
                    return True
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        return False
                    if _code(error) != "ConditionalRequestConflict":
                        raise
                time.sleep(0.2)  # another write to the key is under way, and may yet fail

    def _get(self, path: str, **options: str) -> tuple[bytes, int]:
        """A file or a range of it, and the size of it all. boto3 retries a request, but not the reading of its body."""
        pauses_s = list(_READ_PAUSES_S)
        with self._client(path) as client:
            while True:
                try:
                    answer = client.get_object(**self._key(path), **options)
                except ClientError as error:
                    if _code(error) == "InvalidRange":  # the file ends before the range starts
                        return b"", 0
                    raise
                try:
                    data = answer["Body"].read()
                    return data, int(answer.get("ContentRange", "").rpartition("/")[2] or len(data))
                except (*S3_RETRYABLE_DOWNLOAD_ERRORS, SSLError) as error:
                    if not pauses_s:
                        raise FacemillError(
                            f"{self.url(path)}: the connection was cut on every try ({error})"
                        ) from error
                    time.sleep(pauses_s.pop(0))

    def _key(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + path}

    @contextmanager
    def _client(self, path: str) -> Iterator[Any]:
        """This process's client. Its errors come out as a user should read them, naming `path`."""
        try:
            yield _connect(os.getpid(), *(item for item in os.environ.items() if item[0].startswith("AWS_")))
        except ClientError as error:
            if _code(error) in ("NoSuchKey", "NoSuchUpload", "404"):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url(path)) from error
            message = error.response["Error"].get("Message")
            raise FacemillError(f"{self.url(path)}: {message} ({_code(error)})") from error
        except NoCredentialsError as error:
            raise FacemillError(
                f"{self.url()} needs credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from error
        except (BotoCoreError, Boto3Error) as error:
            raise FacemillError(f"{self.url(path)}: {error}") from error


class _RangeReader(io.RawIOBase):
    """Fetches just what is asked for, and more and more beyond it for as long as the reads go steadily forward."""

    def __init__(self, store: S3Store, path: str, size: int, tail: bytes) -> None:
        self._store, self._path, self._size, self._tail = store, path, size, tail
        self._position = self._ahead = self._start = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        self._position = stop
        if (within := start - self._size + len(self._tail)) >= 0:
            return self._tail[within : within + stop - start]
        end = self._start + len(self._held)
        if start < self._start or stop > end:
            onward = self._held and self._start <= start <= end + _LEAST_AHEAD
            self._ahead = min(max(2 * self._ahead, _LEAST_AHEAD), _MOST_AHEAD) if onward else 0
            kept = self._held[start - self._start :] if onward else b""
            first = start + len(kept)
            self._held = kept + self._store.read_range(self._path, first, stop - first + self._ahead)
            self._start = start
        return self._held[start - self._start : stop - self._start]

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


@lru_cache(maxsize=4)
def _connect(pid: int, *variables: tuple[str, str]) -> Any:
    """One client for each process and set of AWS variables: a forked child must not share its parent's sockets."""
    try:
        return boto3.Session().client("s3", config=_CONFIG)
    except ValueError as error:
        raise FacemillError(f"{error}. AWS_ENDPOINT_URL looks like http://127.0.0.1:8333.") from error


def _as_prefix(folder: str) -> str:
    return f"{folder.rstrip('/')}/" if folder else ""


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
