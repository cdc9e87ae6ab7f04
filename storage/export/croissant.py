"""Croissant 1.0 metadata: the files with their hashes, and how to load records from them."""

import hashlib
import json
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from facemill.storage.export.parts import LABELLED, LISTED

TABLE = "samples.parquet"
_PARQUET, _JPEG = "application/x-parquet", "image/jpeg"
_ENCODINGS = {".parquet": _PARQUET, ".tar": "application/x-tar", ".csv": "text/csv", ".txt": "text/plain"}
_TERMS = (
    "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace samplingRate separator source subField transform "
    "equivalentProperty"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}

Node = dict[str, Any]


def croissant(folder: Path, format_: str, name: str, description: str, snapshot: int, licences: Iterable[str]) -> str:
    """The metadata of the finished files in `folder`."""
    patterns = (TABLE, "ATTRIBUTION.csv", "data/*", "*.rec", "*.idx", "*.bin", "pairs/*.txt")
    files = [_file(folder, path) for pattern in patterns for path in sorted(folder.glob(pattern))]
    labels: Node = {"fileObject": {"@id": TABLE}}
    fields = [_column(field, labels) for field in LISTED]
    if format_ == "parquet":
        files.append(_file_set(_PARQUET, ["data/*.parquet"]))
        labels = {"fileSet": {"@id": "pictures"}}
        source = labels | {"extract": {"column": "image"}, "transform": {"jsonPath": "bytes"}}
        fields = [*(_column(field, labels) for field in LABELLED), _field("samples/image", "sc:ImageObject", source)]
    record_sets = [_record_set("samples", fields)]
    # Pictures inside tars are not declared: mlcroissant would unpack them into a cache of its own, keyed on the
    # tar's name alone, and show one export's faces for another's.
    if format_ == "imagefolder":
        splits = [f"{path.name}/*.jpg" for path in sorted(folder.iterdir()) if path.is_dir() and path.name != "pairs"]
        files.append(_file_set(_JPEG, splits))
        # A picture's file is named after its key, which joins it to its labels.
        pictures: Node = {"fileSet": {"@id": "pictures"}}
        named = pictures | {"extract": {"fileProperty": "filename"}, "transform": {"regex": r"^(.*)\.jpg$"}}
        joined = [
            _field("samples/key", "sc:Text", named) | {"references": {"field": {"@id": "labels/key"}}},
            _field("samples/image", "sc:ImageObject", pictures | {"extract": {"fileProperty": "content"}}),
            *(_column(f, labels) | {"source": {"field": {"@id": f"labels/{f.name}"}}} for f in list(LABELLED)[1:]),
        ]
        table = [_column(field, labels, "labels") for field in LABELLED]
        record_sets = [_record_set("samples", joined), _record_set("labels", table)]
    metadata = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name,
        "description": description,
        "version": f"{snapshot}.0.0",
        "datePublished": date.today().isoformat(),
        "license": sorted(licences),
        "citeAs": f"{name}, snapshot {snapshot}. Made with facemill; sources are credited in ATTRIBUTION.csv.",
        "rai:personalSensitiveInformation": "Faces, which are biometric data. Labels are pseudonyms.",
        "distribution": files,
        "recordSet": record_sets,
    }
    return json.dumps(metadata, indent=1)


def _file(folder: Path, path: Path) -> Node:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    name = path.relative_to(folder).as_posix()
    return {
        "@type": "cr:FileObject",
        "@id": name,
        "name": name,
        "contentUrl": name,
        "contentSize": f"{path.stat().st_size} B",
        "encodingFormat": _ENCODINGS.get(path.suffix, "application/octet-stream"),
        "sha256": sha256,
    }


def _file_set(encoding: str, includes: list[str]) -> Node:
    return {
        "@type": "cr:FileSet",
        "@id": "pictures",
        "name": "pictures",
        "encodingFormat": encoding,
        "includes": includes,
    }


def _record_set(name: str, fields: list[Node]) -> Node:
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "key": {"@id": f"{name}/key"}, "field": fields}


def _field(id_: str, data_type: str, source: Node) -> Node:
    return {"@type": "cr:Field", "@id": id_, "name": id_, "dataType": data_type, "source": source}


def _column(column: pa.Field, table: Node, record_set: str = "samples") -> Node:
    repeated = pa.types.is_list(column.type)
    kind = column.type.value_type if repeated else column.type
    data_type = "sc:Text" if pa.types.is_string(kind) else "sc:Integer" if pa.types.is_integer(kind) else "sc:Float"
    field = _field(f"{record_set}/{column.name}", data_type, table | {"extract": {"column": column.name}})
    return field | {"repeated": True} if repeated else field
