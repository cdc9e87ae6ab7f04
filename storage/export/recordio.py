"""MXNet's RecordIO, laid out as insightface's training sets are.

Record 0 says where the pictures end and the people end. Then come the pictures, person by person, and then one
record for each person with the range of their pictures.
"""

import io
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from facemill.common.errors import UsageError
from facemill.storage.export.parts import ExportShard
from facemill.storage.export.selection import ExportSelection

SIDE_PX = 112
MAX_RECORDS = 2**24  # record numbers are stored as float32
_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


class RecordWriter:
    """Takes the parts of each split in order, sorted by label."""

    def __init__(self, selection: ExportSelection) -> None:
        self._each = {s: np.unique(selection.labels[m], return_counts=True)[1] for s, m in selection.splits()}
        self._written = 0
        if any(each.sum() + len(each) >= MAX_RECORDS for each in self._each.values()):
            raise UsageError(f"RecordIO holds under {MAX_RECORDS:,} records a split. Filter, or use another format.")

    def __call__(self, folder: Path, part: ExportShard) -> list[str]:
        with (folder / f"{part.split}.rec").open("ab") as records, (folder / f"{part.split}.idx").open("ab") as index:
            self._written = self._written if part.number else 0
            for labels, image in self._contents(part):
                index.write(b"%d\t%d\n" % (self._written, records.tell()))
                records.write(frame(_header(self._written, labels) + image))
                self._written += 1
        if not (path := folder / "property").exists():
            path.write_text(f"{len(self._each[part.split])},{SIDE_PX},{SIDE_PX}\n")
        return [f"{part.split}.rec"] * part.rows.num_rows

    def _contents(self, part: ExportShard) -> Iterator[tuple[list[int], bytes]]:
        each = self._each[part.split]
        ends = (1 + each.cumsum()).tolist()
        if part.number == 0:
            yield [ends[-1], ends[-1] + len(each)], b""
        facts = (part.rows[name].to_pylist() for name in ("label", "width", "height"))
        for image, label, width, height in zip(part.images, *facts, strict=True):
            yield [label], at_model_size(image.as_py(), width, height)
        if part.number == part.of - 1:
            yield from (([start, end], b"") for start, end in zip([1, *ends], ends, strict=False))


def at_model_size(jpeg: bytes, width: int, height: int) -> bytes:
    """Face models take one size of picture. One that has it is not encoded again."""
    if width == height == SIDE_PX:
        return jpeg
    sink = io.BytesIO()
    picture = Image.open(io.BytesIO(jpeg)).convert("RGB").resize((SIDE_PX, SIDE_PX), Image.Resampling.BICUBIC)
    picture.save(sink, "JPEG", quality=95)
    return sink.getvalue()


def frame(payload: bytes) -> bytes:
    """A record. The marker may not stand on a 4-byte boundary inside one, so the payload is cut where it does."""
    cuts = [found.start() for found in re.finditer(re.escape(_MAGIC), payload) if found.start() % 4 == 0]
    pieces = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    flags: Iterable[int] = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
    framed = (_MAGIC + struct.pack("<I", flag << 29 | len(p)) + p for flag, p in zip(flags, pieces, strict=True))
    return b"".join(framed) + bytes(-len(payload) % 4)


def _header(number: int, labels: list[int]) -> bytes:
    if len(labels) == 1:
        return struct.pack("<IfQQ", 0, labels[0], number, 0)
    return struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, number, 0, *labels)
