"""What the ledger says of a run's files, and how their paths have changed since."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from facemill.pipelines.files import begins_with
from facemill.storage.admit import retire
from facemill.storage.commit import Draft
from facemill.storage.dataset import Snapshot
from facemill.storage.migration import presumed_settings
from facemill.storage.records import Source, is_frozen
from facemill.storage.steward.erased import has_scheme


class StoredSource(NamedTuple):
    """The columns of a ledger row that planning needs."""

    source_id: str
    origin: str
    outcome: str
    reason: str
    retry: bool
    pinned: bool
    settings: str
    content_sha256: str
    file_stamp: str
    size_bytes: int
    samples: int

    @property
    def is_frozen(self) -> bool:
        return is_frozen(self.pinned, self.outcome, self.reason)


def stored_sources(snapshot: Snapshot) -> dict[str, StoredSource]:
    columns, manifest = snapshot.ledger(StoredSource._fields).to_pydict(), snapshot.manifest
    if manifest.format_version == 1:
        columns["settings"] = [presumed_settings(manifest)] * len(columns["settings"])
    else:  # one object for each distinct text
        distinct: dict[str, str] = {}
        columns["settings"] = [distinct.setdefault(text, text) for text in columns["settings"]]
    return {row[0]: StoredSource._make(row) for row in zip(*columns.values(), strict=True)}


class PathChanges:
    """Collects what each path holds now, in order to record renamed files and to retire unfinished copies."""

    def __init__(self, stored: dict[str, StoredSource]) -> None:
        self._stored = stored
        self._now: dict[str, tuple[str, str]] = {}

    def see(self, origin: str, source_id: str, file_stamp: str) -> None:
        if file_stamp:
            self._now[origin] = source_id, file_stamp

    def record(self, draft: Draft, built: Collection[str]) -> list[str]:
        """Update the ledger, once the sources in `built` are in it. Returns notes for the user."""
        moved = {
            id_: {"origin": origin, "file_stamp": stamp}
            for origin, (id_, stamp) in self._now.items()
            if (row := self._stored.get(id_)) and row.origin != origin and self._has_left(row)
        }
        displaced = defaultdict(list)
        for row in self._stored.values():
            holder = self._now.get(row.origin, (row.source_id,))[0]
            if holder != row.source_id and row.source_id not in moved and row.outcome != "replaced":
                displaced[holder].append(row)
        if moved:  # an erasure may have taken a path out of its row meanwhile
            named = draft.snapshot.ledger(["source_id", "origin"]).to_pydict()
            draft.set_fields({id_: moved[id_] for id_, at in zip(*named.values(), strict=True) if at and id_ in moved})
        successors, staying = {}, []
        for id_, new in draft.snapshot.sources(displaced).items():
            for old in displaced[id_]:
                if _is_unfinished_copy(old, new, id_ in built):
                    successors[old.source_id] = id_
                elif id_ in built:
                    staying.append(old)
        retire(draft, successors)
        notes = [f"Sources whose new path is now recorded: {len(moved):,}."] if moved else []
        if successors:
            notes.append(
                f"Damaged or half-copied files that gave way to the file now at their path: {len(successors):,}."
            )
        if staying:
            notes.append(
                f"Paths that now hold other content: {len(staying):,}, such as {staying[0].origin}. What they held "
                f"stays in the dataset until you erase it, as by `facemill erase DIR --source {staying[0].source_id}`."
            )
        return notes

    def _has_left(self, row: StoredSource) -> bool:
        if not row.origin or has_scheme(row.origin):
            return False
        if row.origin in self._now:
            return self._now[row.origin][0] != row.source_id
        with suppress(OSError):
            return Path(row.origin).stat().st_size != row.size_bytes
        return True


def _is_unfinished_copy(old: StoredSource, new: Source, just_built: bool) -> bool:
    if old.outcome == "failed":
        return True
    if old.is_frozen or new.outcome not in ("built", "partial", "empty"):
        return False
    if old.outcome == "partial" and new.outcome != "partial" and old.source_id in new.copy_of:
        return True
    if old.size_bytes < new.size_bytes and (just_built or old.outcome == "partial"):
        with suppress(OSError):
            return begins_with(Path(old.origin), old.size_bytes, old.content_sha256)
    return False
