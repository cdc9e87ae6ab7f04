"""Removing an erasure's bytes from everywhere outside the newest snapshot. Each step may be repeated."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from facemill.common.errors import DamagedError
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.layout import DATA_FILE, DATA_FOLDERS, STAGED_FILE, is_own, own_files
from facemill.storage.records import File
from facemill.storage.schema import is_in, read_table
from facemill.storage.splits import link_copies
from facemill.storage.staging import Staged, discard, screened_by, waiting
from facemill.storage.steward.erased import Erased, ErasureScope, hashes_of, load_erased

_HASH = re.compile(r"[0-9a-f]{16}")


def superseded(snapshot: Snapshot) -> dict[str, int]:
    """The data files, with their sizes, that neither `snapshot` nor any later one can list."""
    store, listed = snapshot.dataset.store, {file.path for file in snapshot.manifest.files}
    sizes = own_files(store, *DATA_FOLDERS)
    matches = filter(None, map(DATA_FILE.fullmatch, sizes.keys() - listed))
    return {match[0]: sizes[match[0]] for match in matches if int(match[1]) <= snapshot.number}


def remove_data(dataset: Dataset, paths: Iterable[str]) -> None:
    """Tables go last, so that after a kill no tar is left without the table that says whom it holds."""
    dataset.store.delete(sorted(paths, key=lambda path: path.endswith(".parquet")))


def purge_data(clean: Snapshot, source_ids: frozenset[str]) -> None:
    """Remove the shards and pages from before `clean` that hold any of the sources, or that cannot say."""
    dataset, by_stem = clean.dataset, defaultdict(list)
    for path in superseded(clean):
        if not path.startswith("suggestions/"):  # they hold labels alone
            by_stem[path.partition(".")[0]].append(path)
    for stem, paths in by_stem.items():
        with suppress(FileNotFoundError, DamagedError):
            if source_ids.isdisjoint(dataset.source_ids(File(path=f"{stem}.parquet", size_bytes=0, sha256="", rows=0))):
                continue
        remove_data(dataset, paths)


def purge_names(clean: Snapshot, scope: ErasureScope) -> None:
    """Remove older ledger pages that show a denied name or URL on any row, or a licence that was reworded."""
    store = clean.dataset.store
    for path in superseded(clean) if scope.denylist or scope.reworded else ():
        if path.startswith("ledger/"):
            with suppress(FileNotFoundError):
                page = read_table(store, path, ["source_id", "kind", "origin", "searched_name", "person"]).to_pylist()
                if any(
                    row.pop("source_id") in scope.reworded or scope.denylist.intersection(hashes_of(**row))
                    for row in page
                ):
                    store.delete([path])


def purge_staging(head: Snapshot, scope: ErasureScope) -> set[str]:
    """Remove all staged work but what is sealed and known to be of others. Returns the sources of what was sealed.

    Unsealed work does not say whom it holds, so it goes unless its job knew of the erasure. A job that did not know
    finds out when it has sealed the work, and writes it again.
    """
    dataset, erased = head.dataset, load_erased(head.dataset)
    matches = filter(None, map(STAGED_FILE.fullmatch, dataset.store.sizes("staging")))
    folders = {match[1] for match in matches if not screened_by(match[1], erased)}
    sealed = waiting(dataset)
    reached = [result for result in sealed if _brings(head, result, scope) or _has_rows(dataset, result, scope)]
    discard(dataset, (), folders - {result.folder for result in sealed} | {result.folder for result in reached})
    return {source.source_id for result in reached for source in result.sources}


def purge_returned(head: Snapshot, scope: ErasureScope) -> None:
    """Remove sealed work on what was erased. Its commit would refuse it, but may never happen."""
    discard(head.dataset, (), {result.folder for result in waiting(head.dataset) if _brings(head, result, scope)})


def purge_downloads(dataset: Dataset, hashes: frozenset[str]) -> None:
    """A download's path holds its source's id, and the hashes of its URL and of the name that found it."""

    def is_erased(path: str) -> bool:
        return is_own(path) and not hashes.isdisjoint(_HASH.findall(path))

    dataset.store.delete(filter(is_erased, dataset.store.sizes("downloads")))
    dataset.store.purge("downloads", is_erased)


def _brings(head: Snapshot, result: Staged, scope: ErasureScope) -> bool:
    """Whether the work is on an erased or trimmed source, a copy of erased footage, or one under a denied name."""
    erased, originals = Erased(scope), {span[0] for span in scope.footage}
    return any(
        erased.denies(source) or source.source_id in scope.trimmed or originals.intersection(source.copy_of)
        for source in link_copies(head, result.sources)
    )


def _has_rows(dataset: Dataset, result: Staged, scope: ErasureScope) -> bool:
    if not result.samples:
        return False
    try:
        rows = read_table(dataset.store, result.table, ["source_id", "identity_id"])
    except (FileNotFoundError, DamagedError):
        return True
    wanted = {"source_id": scope.sources | scope.trimmed, "identity_id": scope.identities}
    return any(rows.filter(is_in(rows, column, values)).num_rows for column, values in wanted.items())
