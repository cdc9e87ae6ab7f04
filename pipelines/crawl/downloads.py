"""Downloaded videos, which lie under the dataset's `downloads/`: there any worker, and any erasure, finds them."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from facemill.common.errors import FacemillError
from facemill.pipelines.crawl.scratch import scratch_folder
from facemill.pipelines.jobs import Job, JobContext
from facemill.pipelines.video.job import VideoJob
from facemill.pipelines.video.recipe import Recipe
from facemill.storage.layout import KEPT, SOUND_SUFFIX, is_own, kept_files
from facemill.storage.records import Source
from facemill.storage.staging import Staged
from facemill.storage.store import LocalStore, Store

_SENT = "downloads/sent"
_ABANDONED_AFTER_S = 2 * 86400  # a bucket has no locks that would tell


class DownloadCache:
    """One run's videos. Each file's name ends in its source's id."""

    def __init__(self, store: Store, scratch: Path, keep: bool) -> None:
        self._store, self._scratch, self._keep = store, scratch, keep
        self.kept, self.sounds = kept_files(store), kept_files(store, sound=True)
        self._waiting: dict[str, tuple[str, int]] = {}
        if not isinstance(store, LocalStore):
            store.delete(filter(_is_abandoned, store.sizes(_SENT)))
            with suppress(FacemillError):  # only an erasure needs the right to list unfinished uploads
                store.purge(_SENT, _is_abandoned)

    @property
    def used_bytes(self) -> int:
        return sum(size_bytes for _, size_bytes in self._waiting.values())

    @contextmanager
    def download_path(self, stem: str) -> Iterator[Path]:
        """Where to download to. Whatever is still there afterwards, parts and fragments too, is removed."""
        folder = self._scratch / stem
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield folder / "video"
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def put(self, file: Path, source: Source, extension: str) -> str:
        """Take a file that has arrived. Returns its path in the store."""
        name = f"{file.parent.name}-{source.source_id}.{extension if extension.isalnum() else 'video'}"
        store = self._store
        if isinstance(store, LocalStore):
            path = f"{KEPT}/{name}" if self._keep else f"downloads/{self._scratch.name}/{name}"
            (store.root / path).parent.mkdir(exist_ok=True)
            file.replace(store.root / path)
        else:
            path = f"{KEPT}/{name}" if self._keep else f"{_SENT}/{int(time.time())}-{self._scratch.name}-{name}"
            store.upload(path, file)
        if self._keep:
            self.kept[source.source_id] = path
        else:
            self._waiting[source.source_id] = path, source.size_bytes
        return path

    def put_sound(self, file: Path, source: Source) -> None:
        """Keep the sound of a video, under the same name, by which an erasure finds both."""
        self.sounds[source.source_id] = path = f"{KEPT}/{file.parent.name}-{source.source_id}{SOUND_SUFFIX}"
        self._store.upload(path, file)

    def release(self, source_id: str) -> None:
        """The video has been built, or never will be."""
        if waiting := self._waiting.pop(source_id, None):
            self._store.delete([waiting[0]])

    def clear(self) -> None:
        for source_id in list(self._waiting):
            self.release(source_id)

    def remove_kept(self, source_id: str) -> None:
        """Remove a video that was to be kept."""
        if paths := [kept.pop(source_id) for kept in (self.kept, self.sounds) if source_id in kept]:
            self._store.delete(paths)


def _is_abandoned(path: str) -> bool:
    return is_own(path) and int(PurePosixPath(path).name.partition("-")[0]) < time.time() - _ABANDONED_AFTER_S


@dataclass(frozen=True)
class DownloadedVideoJob(Job):
    """Builds a video from the store, on whichever machine it is sent to."""

    path: str
    source: Source
    recipe: Recipe

    @property
    def job_id(self) -> str:
        return VideoJob(Path(self.path), self.source, self.recipe).job_id

    @property
    def label(self) -> str:
        return f"video {self.source.source_id}"  # a title or a URL would outlive an erasure in a flow's logs

    @property
    def weight(self) -> float:
        return 0  # a crawl's progress is counted in names and lists

    def sources(self) -> list[Source]:
        """Marked, because a video that fails for a limit is not worth another download, and this one is."""
        details = json.dumps(json.loads(self.source.details or "{}") | {"interrupted": True})
        return [self.source.model_copy(update={"details": details})]

    def run(self, context: JobContext) -> Staged:
        store = context.dataset.store
        if isinstance(store, LocalStore):
            return self._build(store.root / self.path, context)
        with scratch_folder(store) as folder:
            file = folder / PurePosixPath(self.path).name
            with suppress(FileNotFoundError):  # an erasure may have removed it; the job reports a missing file
                store.download(self.path, file)
            return self._build(file, context)

    def _build(self, file: Path, context: JobContext) -> Staged:
        return VideoJob(file, self.source if file.exists() else self.sources()[0], self.recipe).run(context)
