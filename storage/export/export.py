"""Exporting a snapshot."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facemill.common.errors import FacemillError
from facemill.common.progress import Progress
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.export.attribution import write_attribution
from facemill.storage.export.croissant import TABLE, croissant
from facemill.storage.export.datasheet import write_pages
from facemill.storage.export.folder import LAST, export_folder, outside
from facemill.storage.export.formats import write_imagefolder, write_parquet, write_webdataset
from facemill.storage.export.pairs import write_pairs
from facemill.storage.export.parts import LISTED, ExportShard, parts
from facemill.storage.export.recordio import RecordWriter
from facemill.storage.export.request import Exported, Request
from facemill.storage.export.selection import ExportSelection, values_of
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.decisions import pending
from facemill.storage.steward.uses import record_use

Writer = Callable[[Path, ExportShard], list[str]]
_WRITERS: dict[str, Writer] = {
    "webdataset": write_webdataset,
    "parquet": write_parquet,
    "imagefolder": write_imagefolder,
}


def export(snapshot: Snapshot, out: Path, request: Request, progress: Progress) -> Exported:
    out = outside(snapshot.dataset.location, out)
    try:
        return _export(snapshot, out, request, progress)
    except FileNotFoundError:
        snapshot.dataset.snapshot(snapshot.number)  # says so, if an erasure or a clean-up has taken its files
        raise


def _export(snapshot: Snapshot, out: Path, request: Request, progress: Progress) -> Exported:
    with export_folder(out) as (folder, scratch):
        progress.start("Selecting", None)
        permission = Permission(snapshot.dataset)
        selection = ExportSelection(snapshot, _filters(snapshot, request), request.selection, permission)
        writer = RecordWriter(selection) if request.format == "recordio" else _WRITERS[request.format]
        record_use(
            snapshot, kind="export", where=str(out), what=request.format, source_ids=list(selection.counts["source_id"])
        )

        progress.start("Exporting", 2 * len(selection.labels))
        seed = request.seed if request.format in ("webdataset", "parquet") else None
        with pq.ParquetWriter(folder / TABLE, LISTED, compression="zstd") as table:
            for part in parts(selection, request.shard_mb * 1e6, seed, scratch, progress):
                table.write_table(part.rows.append_column("file", pa.array(writer(folder, part))))

        progress.start("Writing pairs and metadata", None)
        exported = Exported(
            samples={split: len(members) for split, members in selection.splits()},
            people={split: len(np.unique(selection.labels[members])) for split, members in selection.splits()},
            selection=selection.report,
            pair_lists=write_pairs(folder, selection, request) if request.pairs else [],
        )
        terms = write_attribution(folder, selection)
        approved = is_approved(snapshot)
        write_pages(folder, out.name, selection, request, terms, exported, approved)
        description = f"{len(selection.labels):,} face crops with pseudonymous labels. DATASHEET.md describes them."
        licences = [*terms.licences, *(f"consent: {scope}" for scope in terms.consent_scopes)]
        (folder / LAST).write_text(croissant(folder, request.format, out.name, description, snapshot.number, licences))

        # The use was recorded before any picture was read, so a later erasure names this export, and an earlier
        # one shows here.
        if not Permission(snapshot.dataset).erased.isdisjoint(selection.counts["source_id"]):
            raise FacemillError("A source was erased during the export, so nothing was kept. Run it again.")
    return replace(exported, notes=export_notes(snapshot, request, exported, permission.without_consent, approved))


def is_approved(snapshot: Snapshot) -> bool:
    return any(approval.sha256 == snapshot.sha256 for approval in approvals(snapshot.dataset))


def _filters(snapshot: Snapshot, request: Request) -> dict[str, list[str]]:
    """arcface_torch expects aligned faces, so `recordio` takes other crops only when they are asked for."""
    if request.format == "recordio" and not request.filters.get("crop") and "aligned" in values_of(snapshot, "crop"):
        return request.filters | {"crop": ["aligned"]}
    return request.filters


def export_notes(
    snapshot: Snapshot, request: Request, exported: Exported, expired: set[str], approved: bool
) -> list[str]:
    notes = []
    if left_out := sum(bool(source.samples) for source in snapshot.sources(expired).values()):
        notes.append(f"Sources left out because their consent has ended or does not cover this: {left_out:,}.")
    if request.pairs and not exported.pair_lists:
        where = f"the {request.pairs_split} split has" if request.pairs_split else "the held-out splits have"
        hint = "" if request.pairs_split else " `--pairs-split train` draws them from the training people."
        notes.append(f"No verification pairs: {where} too few people who are known to differ.{hint}")
    if waiting := len(pending(snapshot.dataset)):
        notes.append(f"Review decisions that wait to be applied, and so are not in this export: {waiting:,}.")
    if not approved:
        notes.append(f"Snapshot {snapshot.number} has not been approved, and the datasheet says so.")
    return notes
