"""A picture of some samples, with a row for each person."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image, ImageDraw, ImageOps

from facemill.common.plurals import counted
from facemill.storage.schema import is_in
from facemill.storage.shards import read_images
from facemill.storage.store import Store

PEOPLE, _COLUMNS = 20, 8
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
