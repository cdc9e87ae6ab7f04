"""Writers of WebDataset shards, Parquet files and image folders."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from facemill.storage.export.parts import ExportShard
from facemill.storage.shards import END, pack

_ROWS_PER_GROUP = 500  # readers that show pictures fetch a whole row group to show one


def write_webdataset(folder: Path, part: ExportShard) -> list[str]:
    """Like every writer here, returns the file that holds each sample's picture."""
    path = f"{part.stem}.tar"
    with _made(folder / path).open("wb") as file:
        for start in range(0, part.rows.num_rows, _ROWS_PER_GROUP):
            tar = bytearray()
            group = slice(start, start + _ROWS_PER_GROUP)
            pack(part.rows[group].to_pylist(), part.images[group].to_pylist(), tar)
            file.write(tar)
        file.write(END)
    return [path] * part.rows.num_rows


def write_parquet(folder: Path, part: ExportShard) -> list[str]:
    path = f"{part.stem}.parquet"
    names = pa.array([f"{key}.jpg" for key in part.rows["key"].to_pylist()])
    pictures = pa.StructArray.from_arrays([part.images.cast(pa.binary()), names], ["bytes", "path"])
    # Without this, Hugging Face `datasets` shows the column as a pair of fields and not as pictures.
    declared = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}
    table = part.rows.add_column(0, "image", pictures).replace_schema_metadata(declared)
    pq.write_table(table, _made(folder / path), _ROWS_PER_GROUP, compression="zstd", write_statistics=False)
    return [path] * part.rows.num_rows


def write_imagefolder(folder: Path, part: ExportShard) -> list[str]:
    people, keys = part.rows["identity_id"].to_pylist(), part.rows["key"].to_pylist()
    for person in set(people):
        (folder / part.split / person).mkdir(parents=True, exist_ok=True)
    paths = [f"{part.split}/{person}/{key}.jpg" for person, key in zip(people, keys, strict=True)]
    for path, image in zip(paths, part.images, strict=True):
        (folder / path).write_bytes(image.as_buffer())
    return paths


def _made(path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    return path
