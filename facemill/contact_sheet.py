"""A picture of a snapshot's samples, a tracklet to a row."""

from itertools import groupby, islice

import cv2
import numpy as np
import pyarrow as pa

from facemill.pipelines.faces.crops import decode_jpeg, encode_jpeg
from facemill.storage.dataset import Snapshot
from facemill.storage.shards import read_images

_CELL_PX, _LABEL_PX, _COLUMNS, _ROWS = 112, 150, 10, 60


def contact_sheet(snapshot: Snapshot) -> bytes:
    """The first tracklets, by person, as a JPEG."""
    table = snapshot.samples(["identity_id", "tracklet_id", "time_s", "file", "offset", "size"])
    rows = table.sort_by([(name, "ascending") for name in ("identity_id", "tracklet_id", "time_s")]).to_pylist()
    tracklets = [list(run)[:_COLUMNS] for _, run in islice(groupby(rows, lambda row: row["tracklet_id"]), _ROWS)]
    columns = max(map(len, tracklets), default=0)
    sheet = np.full((max(1, len(tracklets)) * _CELL_PX, _LABEL_PX + columns * _CELL_PX, 3), 32, np.uint8)
    for line, samples in enumerate(tracklets):
        top, first = line * _CELL_PX, samples[0]
        person, tracklet = (first[name].rpartition("-")[2] for name in ("identity_id", "tracklet_id"))
        for offset, text in enumerate((f"person {person}", f"tracklet {tracklet}", f"from {first['time_s']:.1f} s")):
            cv2.putText(sheet, text, (8, top + 36 + 24 * offset), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (230, 230, 230))
        for column, image in enumerate(read_images(snapshot.dataset.store, pa.Table.from_pylist(samples))):
            left = _LABEL_PX + column * _CELL_PX
            sheet[top : top + _CELL_PX, left : left + _CELL_PX] = cv2.resize(decode_jpeg(image), (_CELL_PX, _CELL_PX))
    return encode_jpeg(sheet, 92)
