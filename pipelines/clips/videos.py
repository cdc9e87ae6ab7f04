"""Finding the videos that a dataset was built from. A file counts only if it has the recorded hash."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from facemill.common.errors import UsageError
from facemill.pipelines.crawl.scratch import scratch_folder
from facemill.pipelines.files import stamp_of, walk
from facemill.pipelines.registry import sha256_of
from facemill.storage.dataset import Snapshot
from facemill.storage.kinds import KINDS
from facemill.storage.layout import kept_files
from facemill.storage.records import Source
from facemill.storage.schema import is_in
from facemill.storage.store import LocalStore, Store


class MissingVideoError(Exception):
    """The message completes a sentence about the video."""


@dataclass(frozen=True)
class Media:
    video: Path
    sound: Path
    """The video itself, unless a crawl fetched the sound apart."""


def video_named(snapshot: Snapshot, term: str) -> Source:
    """By its id, path, URL or file name. A file that exists stands for its content."""
    ledger = snapshot.ledger(["source_id", "kind", "origin"])
    ledger = ledger.filter(is_in(ledger, "kind", [name for name, kind in KINDS.items() if kind.has_time]))
    origins = dict(zip(ledger["source_id"].to_pylist(), ledger["origin"].to_pylist(), strict=True))
    path = Path(term).expanduser()
    if path.is_file():
        ids = [id_ for id_ in [sha256_of(path)[:16]] if id_ in origins]
    else:
        ids = [id_ for id_, origin in origins.items() if term.lower() == id_ or origin in (term, str(path.absolute()))]
        ids = ids or [id_ for id_, origin in origins.items() if Path(origin).name == term]
    if not term or not ids:
        raise UsageError(
            f"{snapshot.dataset.location} has no video '{term}'. `facemill sources DIR --out sources.csv` lists them."
        )
    if len(ids) > 1:
        raise UsageError(f"'{term}' names {len(ids)} videos. Give the id of one: {', '.join(ids[:10])}.")
    return snapshot.sources(ids)[ids[0]]


class VideoFinder:
    """Looks at a video's own path, then among the files and folders that the user names, then in `downloads/kept/`."""

    def __init__(self, store: Store, places: Collection[str | Path]) -> None:
        self._store, self._kept, self._sounds = store, kept_files(store), kept_files(store, sound=True)
        self._by_size: dict[int, list[Path]] = {}
        self._hashes: dict[Path, str] = {}
        for place in (Path(place).expanduser().absolute() for place in places):
            if not place.exists():
                raise UsageError(f"There is no {place} to look for videos in.")
            for file in map(Path, walk(str(place), lambda *_: None)) if place.is_dir() else [place]:
                with suppress(OSError):
                    self._by_size.setdefault(file.stat().st_size, []).append(file)

    def has_kept_sound(self, source: Source) -> bool:
        return source.source_id in self._sounds

    @contextmanager
    def media(self, source: Source) -> Iterator[Media]:
        """Files on this machine, for as long as the block lasts."""
        own = [Path(source.origin)] if source.origin and "://" not in source.origin else []
        found = self._first_match(source, [*own, *self._by_size.get(source.size_bytes, ())])
        kept = None if found else self._kept.get(source.source_id)
        with self._local(kept) as kept_video, self._local(self._sounds.get(source.source_id)) as sound:
            tried = [path for path in (*own, kept_video) if path and path.is_file()]
            if not (video := found or self._first_match(source, [kept_video] if kept_video else [])):
                raise MissingVideoError("its file has changed since the build" if tried else "its file was not found")
            yield Media(video, sound or video)

    def _first_match(self, source: Source, paths: Sequence[Path]) -> Path | None:
        for path in paths:
            with suppress(OSError):
                if (stat := path.stat()).st_size != source.size_bytes or not path.is_file():
                    continue
                if stamp_of(stat) == source.file_stamp:
                    return path
                if path not in self._hashes:
                    self._hashes[path] = sha256_of(path)
                if self._hashes[path] == source.content_sha256:
                    return path
        return None

    @contextmanager
    def _local(self, stored: str | None) -> Iterator[Path | None]:
        if not stored:
            yield None
        elif isinstance(self._store, LocalStore):
            yield self._store.root / stored
        else:
            with scratch_folder(self._store) as folder:
                with suppress(FileNotFoundError):  # an erasure has just removed it
                    self._store.download(stored, file := folder / PurePosixPath(stored).name)
                yield file
