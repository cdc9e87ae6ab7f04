"""Freeing the files that no kept snapshot needs. Manifests and the steward's records always stay."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from facemill.common.errors import DamagedError
from facemill.storage.dataset import Dataset
from facemill.storage.layout import DATA_FOLDERS, STAGED_FILE, own_files
from facemill.storage.records import Record
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.journal import encode, load
from facemill.storage.steward.purge import remove_data, superseded
from facemill.storage.steward.settings import StewardSettings
from facemill.storage.steward.uses import uses

ABANDONED_AFTER = timedelta(days=1)
_SEEN = "staging/unsealed.json"


class Freed(Record):
    kept: list[int]
    """The snapshots that stay whole."""
    files: int
    size_bytes: int


class _Seen(Record):
    """When each folder of staged work was first seen. A store keeps no times of its own."""

    folders: dict[str, datetime] = {}


def collect(dataset: Dataset, settings: StewardSettings, *, dry_run: bool = False) -> Freed:
    """Safe beside any writer: what one is still working on has a number past the newest snapshot's."""
    head, store = dataset.snapshot(), dataset.store
    approved = [approval.snapshot for approval in approvals(dataset)]
    wanted = {*range(max(1, head.number - settings.keep_last + 1), head.number), *approved[-1:]}
    if settings.keep_approved:
        wanted |= {*approved, *(use.snapshot for use in uses(dataset) if use.kind == "training")}
    garbage = superseded(head)
    present = own_files(store, *DATA_FOLDERS).keys()
    if missing := [file.path for file in head.manifest.files if file.path not in present]:
        raise DamagedError(
            f"{store.url(missing[0])} is missing. Nothing was freed, as older files may help restore it."
        )
    kept = {head.number}
    for number in wanted:
        needed = {file.path for file in dataset.recorded(number).manifest.files}
        if needed <= present:  # one that an erasure has closed needs nothing any more
            kept.add(number)
            garbage = {path: size for path, size in garbage.items() if path not in needed}
    leftovers = own_files(store, "cache") | abandoned(dataset, remember=not dry_run)
    if not dry_run:
        remove_data(dataset, garbage)
        store.delete(leftovers)
    freed = garbage | leftovers
    return Freed(kept=sorted(kept), files=len(freed), size_bytes=sum(freed.values()))


def abandoned(dataset: Dataset, *, remember: bool = True) -> dict[str, int]:
    """The staged files, with their sizes, that were there a day ago: their run was killed and not resumed."""
    store, now, before = dataset.store, datetime.now(UTC), _Seen()
    sizes = store.sizes("staging")
    matches = [match for match in map(STAGED_FILE.fullmatch, sizes) if match]
    with suppress(FileNotFoundError):
        before = load(store, _SEEN, _Seen)
    folders = {match[1] for match in matches}
    seen = _Seen(folders={folder: before.folders.get(folder, now) for folder in folders})
    if remember and folders:
        store.write(_SEEN, encode(seen))
    elif remember:
        store.delete([_SEEN])
    return {m[0]: sizes[m[0]] for m in matches if now - seen.folders.get(m[1], now) >= ABANDONED_AFTER}
