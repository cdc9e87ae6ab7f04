"""What a dataset's captures hold in each spectrum."""

import json
from collections import defaultdict
from statistics import median

from pydantic import BaseModel

from facemill.capture.cropper import BORROWED_KEY
from facemill.capture.splits import captures_in
from facemill.pipelines.photos.labels import POSES, SPECTRA
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import is_in

HEADER = ("spectrum", "images", "people", "detection failures", "rate", "borrowed", "missing poses", "dynamic range")


class SpectrumSummary(BaseModel):
    spectrum: str
    images: int
    people: int
    detection_failures: int
    """Shots in which no face was found and confirmed, those with borrowed landmarks among them."""
    failure_rate: float
    borrowed: int
    missing_poses: dict[str, list[str]]
    """By pseudonym, the poses that a person who was captured at all has no picture of in this spectrum."""
    dynamic_range: float | None
    """The median over faces of the range from their 1st to their 99th percentile, in levels of 255."""

    def row(self) -> tuple[object, ...]:
        missing = sum(map(len, self.missing_poses.values()))
        counts = self.images, self.people, self.detection_failures, f"{self.failure_rate:.1%}", self.borrowed, missing
        return self.spectrum, *counts, "" if self.dynamic_range is None else round(self.dynamic_range)


def summarise(snapshot: Snapshot) -> list[SpectrumSummary]:
    sources = captures_in(snapshot)
    table = snapshot.samples(["source_id", "identity_id", "spectrum", "pose", "variant", "dynamic_range", "details"])
    table = table.filter(is_in(table, "source_id", set(sources)))
    shots = {row["source_id"]: row for row in table.filter(is_in(table, "variant", ["original"])).to_pylist()}
    kept, discarded, everyone = defaultdict(list), defaultdict[str, int](int), set()
    for shot in shots.values():
        kept[shot["spectrum"]].append(shot)
        everyone.add(shot["identity_id"])
    for source in sources.values():
        if source.outcome == "empty":
            discarded[json.loads(source.details)["labels"]["spectrum"]] += 1

    summaries = []
    present = kept.keys() | discarded.keys()
    for spectrum in [*(name for name in SPECTRA if name in present), *sorted(present - set(SPECTRA))]:
        own = kept[spectrum]
        borrowed = sum(BORROWED_KEY in json.loads(shot["details"] or "{}") for shot in own)
        seen = {(shot["identity_id"], shot["pose"]) for shot in own}
        missing = {person: [pose for pose in POSES if (person, pose) not in seen] for person in sorted(everyone)}
        summary = SpectrumSummary(
            spectrum=spectrum,
            images=len(own),
            people=len({person for person, _ in seen}),
            detection_failures=discarded[spectrum] + borrowed,
            failure_rate=(discarded[spectrum] + borrowed) / (len(own) + discarded[spectrum]),
            borrowed=borrowed,
            missing_poses={person: poses for person, poses in missing.items() if poses},
            dynamic_range=round(255 * median(shot["dynamic_range"] for shot in own), 1) if own else None,
        )
        summaries.append(summary)
    return summaries
