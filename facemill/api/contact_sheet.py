"""A picture of some samples, with a row for each person."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image, ImageDraw, ImageOps

from facemill.common.plurals import counted
from facemill.storage.consent import Permission
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.layout import CONTACT_SHEET
from facemill.storage.schema import LOCATED, is_in, read_table, stack
from facemill.storage.shards import read_images
from facemill.storage.store import Store

PEOPLE, _COLUMNS = 20, 8
_SHARDS_READ = 2
_READ = ["source_id", "identity_id", "crop", "variant", "file", "offset", "size"]
_CELL_PX, _LABEL_PX = 112, 190


def contact_sheet(store: Store, samples: pa.Table) -> Image.Image:
    """The first people, each with samples spread evenly over all of theirs."""
    people = pc.unique(samples["identity_id"])[:PEOPLE].to_pylist()
    groups = [samples.filter(is_in(samples, "identity_id", [person])) for person in people]
    columns = min(_COLUMNS, max(map(len, groups), default=0))
    sheet = Image.new("RGB", (_LABEL_PX + columns * _CELL_PX, max(1, len(people)) * _CELL_PX), "#202020")
    for line, (person, group) in enumerate(zip(people, groups, strict=True)):
        top = line * _CELL_PX
        ImageDraw.Draw(sheet).text(
            (8, top + 36), f"{person}\n{counted(len(group), 'samples')}", "#e6e6e6", font_size=12
        )
        shown = group.take(np.linspace(0, len(group) - 1, min(_COLUMNS, len(group))).round().astype(int))
        for column, jpeg in enumerate(read_images(store, shown)):
            cell = ImageOps.pad(Image.open(io.BytesIO(jpeg)), (_CELL_PX, _CELL_PX))
            sheet.paste(cell, (_LABEL_PX + column * _CELL_PX, top))
    return sheet


def as_jpeg(sheet: Image.Image) -> bytes:
    sheet.save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def store_contact_sheet(dataset: Dataset, *, replace: bool) -> str:
    """Keep a sheet of the people who were added last in the dataset's cache. Returns its place, if there is one."""
    store = dataset.store
    if replace or CONTACT_SHEET not in store.sizes("cache"):
        shown, sheet = dataset.on_head(lambda head: (head, _latest(head)))
        if sheet:
            store.write(CONTACT_SHEET, sheet)
        # An erasure clears the cache after it has removed the shards, so one that missed this file shows here.
        if not sheet or shown.removed_files():
            store.delete([CONTACT_SHEET])
            return ""
    return store.url(CONTACT_SHEET)


def _latest(snapshot: Snapshot) -> bytes:
    """A face that rests on consent is never shown, since the file would outlast it."""
    dataset = snapshot.dataset
    shards = [shard for shard in snapshot.manifest.shards if "original" in shard.counts["variant"]][-_SHARDS_READ:]
    rows = stack([read_table(dataset.store, shard.table.path, _READ) for shard in shards], LOCATED, _READ)
    ledger = snapshot.ledger(["source_id", "consent_reference", "consent_expires"])
    consented = pc.or_(pc.not_equal(ledger["consent_reference"], ""), ledger["consent_expires"].is_valid())
    rows = rows.filter(pc.invert(pc.is_in(rows["source_id"], ledger["source_id"].filter(consented))))
    if not len(rows := Permission(dataset).filter(rows.filter(pc.equal(rows["variant"], "original")))):
        return b""
    rows = rows.filter(pc.equal(rows["crop"], pc.min(rows["crop"])))  # `aligned`, where it is stored
    last = pc.unique(rows["identity_id"])[-PEOPLE:].to_pylist()
    return as_jpeg(contact_sheet(dataset.store, rows.filter(is_in(rows, "identity_id", last))))
