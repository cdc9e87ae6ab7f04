"""Laying out one person's samples: a strip for the list of people, and the whole contact sheet."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.review.index import coded
from facemill.storage.kinds import KINDS, SourceKind

Row = dict[str, Any]

STRIP = 24


def strip(rows: pa.Table, length: int = STRIP) -> list[Row]:
    """The most doubtful face of each tracklet, then faces spread over them: a stranger among them stands out."""
    originals = rows.filter(pc.equal(rows["variant"], "original"))
    rows = originals if originals.num_rows else rows
    rows = rows.filter(pc.equal(rows["crop"], pc.min(rows["crop"])))
    rows = rows.take(np.argsort(-rows["doubt"].to_numpy(), kind="stable"))
    _, tracklet = coded(rows["tracklet_id"])
    place = np.arange(len(tracklet))
    by_tracklet = np.argsort(tracklet, kind="stable")
    place[by_tracklet] = np.arange(len(tracklet)) - np.searchsorted(tracklet[by_tracklet], tracklet[by_tracklet])
    # Multiples of the golden ratio visit a range evenly however few are taken, and start with its first.
    spread = np.where(place, 1 + place * 0.618034 % 1, 0)
    chosen: list[Row] = rows.take(np.argsort(spread, kind="stable")[:length]).to_pylist()
    return chosen


def sheet(rows: pa.Table, sources: Mapping[str, Row]) -> list[Row]:
    """Sections by source, most doubtful first. Each holds groups of samples that belong side by side.

    A video gives a section for each tracklet and a capture one for each pose; the photos of one folder share one.
    """
    by_source = [
        _sections(samples, sources[samples[0]["source_id"]])
        for samples in _grouped(rows.to_pylist(), lambda sample: _origin(sources[sample["source_id"]])).values()
    ]
    return [section for sections in sorted(by_source, key=lambda own: -own[0]["doubt"]) for section in sections]


def _origin(source: Row) -> tuple[str, str]:
    """Each photo is a source, so stills go by the name of their folder or subject."""
    return source["kind"], source["source_id" if source["has_time"] else "person"]


def _sections(samples: list[Row], source: Row) -> list[Row]:
    sections, kind = [], KINDS[source["kind"]]
    for name, members in _grouped(samples, lambda sample: _section(sample, kind)).items():
        groups = sorted(_faces(members), key=lambda face: face[0]["time_s"] if kind.has_time else -face[0]["doubt"])
        if len({sample["spectrum"] for sample in members}) > 1:
            groups = _across_spectra(groups)
        doubt = max(sample["doubt"] for sample in members)
        sections.append({"has_time": kind.has_time, "name": name, "doubt": doubt, "groups": groups})
    first, *others = sorted(sections, key=lambda section: -section["doubt"])
    return [first | {"heading": source["name"]}, *others]


def _section(sample: Row, kind: SourceKind) -> str:
    if kind.has_spectra:
        return ", ".join(filter(None, (sample["pose"], sample["lighting"])))
    return sample["tracklet_id"] if kind.has_time else ""


def _faces(samples: list[Row]) -> list[list[Row]]:
    """The crops of each face, each followed by its variants."""
    variants = _grouped(sorted(samples, key=lambda s: (s["variant"], s["key"])), lambda s: s["parent_key"])
    originals = sorted(variants.get(None, []), key=lambda s: (s["crop"], s["key"]))
    faces = _grouped(originals, lambda s: (s["source_id"], s["tracklet_id"], s["time_s"], s["spectrum"]))
    return [
        [s | {"crops": [c["key"] for c in crops]} for crop in crops for s in (crop, *variants.get(crop["key"], ()))]
        for crops in faces.values()
    ]


def _across_spectra(faces: list[list[Row]]) -> list[list[Row]]:
    """The nth shot of every spectrum together, a crop at a time, with visible light first."""
    taken: Counter[str] = Counter()
    takes: dict[int, list[Row]] = defaultdict(list)
    for face in sorted(faces, key=lambda face: (face[0]["spectrum"] != "visible", face[0]["spectrum"])):
        takes[taken[face[0]["spectrum"]]] += face
        taken[face[0]["spectrum"]] += 1
    return [group for take in takes.values() for group in _grouped(take, lambda sample: sample["crop"]).values()]


def _grouped(samples: Iterable[Row], by: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[by(sample)].append(sample)
    return groups
