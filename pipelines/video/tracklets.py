"""Joining the parts of a video into labelled tracklets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from facemill.pipelines.faces.face import Floats, iou
from facemill.pipelines.video.linking import could_be_one, link
from facemill.pipelines.video.pixels import STEADY, Thumb, is_still, likeness
from facemill.pipelines.video.results import Edge, Piece, Scan
from facemill.pipelines.video.settings import VideoSettings
from facemill.storage import tracklet as stored
from facemill.storage.funnel import Funnel, total
from facemill.storage.sample import Sample
from facemill.storage.staging import Row


@dataclass(eq=False)
class Tracklet:
    shot: int
    start_s: float
    last: Edge
    frames: list[list[Row]] = field(default_factory=list)
    vectors: list[Floats] = field(default_factory=list)
    motions: list[float] = field(default_factory=list)


class Assembly:
    """Takes a video's parts in order. It holds rows and vectors; `keep` takes the images away."""

    def __init__(self, source_id: str, settings: VideoSettings, keep: Callable[[Sequence[Sample]], list[Row]]) -> None:
        self._source_id, self._settings, self._keep = source_id, settings, keep
        self._tracklets: list[Tracklet] = []
        self._open: list[Tracklet] = []
        self._shot = 0
        self._threshold = 1.0
        self.funnel = Funnel()
        self.records: list[stored.Tracklet] = []

    def add(self, scan: Scan) -> None:
        samples = (sample for piece in scan.pieces for _, crops in piece.frames for sample in crops)
        rows = iter(self._keep([replace(sample, source_id=self._source_id) for sample in samples]))
        self._threshold = min(self._threshold, scan.threshold)
        earlier, self._open = self._open, []
        for piece in scan.pieces:
            if (tracklet := next((t for t in earlier if self._goes_on(t, piece)), None)) is None:
                tracklet = Tracklet(self._shot + piece.shot, piece.first.time_s, piece.last)
                self._tracklets.append(tracklet)
            else:
                earlier.remove(tracklet)
            tracklet.last = piece.last
            tracklet.frames += [[next(rows) | {"time_s": time_s} for _ in crops] for time_s, crops in piece.frames]
            tracklet.vectors += piece.vectors
            tracklet.motions += piece.motions
            self._open.append(tracklet)
        self._shot += scan.last_shot
        self.funnel = total([self.funnel, scan.funnel])

    def finish(self, embedder_sha256: str) -> list[Row]:
        """The rows of the samples kept, with their keys and labels."""
        tracklets = [
            t for t in sorted(self._tracklets, key=lambda t: (t.start_s, t.last.box_xyxy[0])) if self._passes(t)
        ]
        people = list(range(len(tracklets)))
        if self._settings.labels == "people" and tracklets and all(t.vectors for t in tracklets):
            vectors = np.array([np.mean(t.vectors, axis=0) for t in tracklets])
            people = link(vectors, [(t.start_s, t.last.time_s) for t in tracklets], self._threshold)
        numbers = {first: number for number, first in enumerate(sorted(set(people)))}
        doubts = _doubts(tracklets, people)
        rows = []
        for number, (tracklet, person) in enumerate(zip(tracklets, people, strict=True)):
            record = stored.Tracklet(
                tracklet_id=f"{self._source_id}-t{number:04d}", start_s=tracklet.start_s, end_s=tracklet.last.time_s
            )
            if tracklet.vectors:
                record.vector = np.mean(tracklet.vectors, axis=0).astype(stored.VECTOR_TYPE).tobytes()
                record.embedder, record.same_person_cosine = embedder_sha256, self._threshold
            self.records.append(record)
            for row in (row for frame in self._thin(tracklet.frames) for row in frame):
                x0, y0, x1, y1 = row["box_xyxy"]
                place = f"{round(row['time_s'] * 1000):08d}-{round((x0 + x1) / 2)}x{round((y0 + y1) / 2)}"
                labels = {
                    "key": f"{self._source_id}-{place}-{row['crop']}",
                    "shot": tracklet.shot,
                    "tracklet_id": f"{self._source_id}-t{number:04d}",
                    "identity_id": f"{self._source_id}-p{numbers[person]:03d}",
                    "doubt": round(max(row["doubt"], doubts[number]), 3),
                }
                rows.append(row | labels)
        shots = self._shot + 1
        self.funnel.counts = {"shots": shots, "tracklets": len(tracklets), "identities": len(numbers)}
        empty = shots - len({tracklet.shot for tracklet in self._tracklets})
        self.funnel.drop("shots", "showing no face that is large and clear enough", "video.min_face_px", empty)
        return list({row["key"]: row for row in rows}.values())

    def _goes_on(self, tracklet: Tracklet, piece: Piece) -> bool:
        """Neighbouring parts share a look, so a face that runs through it is the same box at the same time."""
        last, first = tracklet.last, piece.first
        if last.time_s != first.time_s or iou(last.box_xyxy, first.box_xyxy) < 0.6:
            return False
        if tracklet.vectors and piece.vectors:  # the shared look may be in the middle of a dissolve
            return could_be_one(tracklet.vectors, piece.vectors, self._threshold)
        return self._settings.labels == "paper" or likeness(Thumb(last.inner_luma), Thumb(first.inner_luma)) >= STEADY

    def _passes(self, tracklet: Tracklet) -> bool:
        settings = self._settings
        sure = settings.sure_confidence
        if not settings.lasts(tracklet.start_s, tracklet.last.time_s):
            self.funnel.drop("tracklets", "too short", "video.min_length_s")
        elif not tracklet.frames:
            self.funnel.drop("tracklets", "having no usable frame")
        elif settings.labels != "paper" and max(frame[0]["confidence"] for frame in tracklet.frames) < sure:
            self.funnel.drop("tracklets", "never clearly a face", "video.min_confidence")
        elif is_still(tracklet.motions, settings.min_motion):
            self.funnel.drop("tracklets", "a still picture", "video.min_motion")
        else:
            return True
        return False

    def _thin(self, frames: list[list[Row]]) -> list[list[Row]]:
        """At most the cap: the sharpest of each of that many equal runs."""
        runs = np.array_split(np.arange(len(frames)), min(len(frames), self._settings.max_samples))
        self.funnel.drop("frames", "beyond a tracklet's cap", "video.max_samples", len(frames) - len(runs))
        return [max((frames[index] for index in run), key=lambda frame: frame[0]["sharpness"]) for run in runs]


def _doubts(tracklets: list[Tracklet], people: list[int]) -> list[float]:
    """For the review page: how far each tracklet's least typical frame is from its person as a whole."""
    members: dict[int, list[Floats]] = {}
    for tracklet, person in zip(tracklets, people, strict=True):
        members.setdefault(person, []).extend(tracklet.vectors)
    centres = {person: np.mean(vectors, axis=0) for person, vectors in members.items() if vectors}
    return [
        1 - float((np.array(t.vectors) @ centres[p]).min() / np.linalg.norm(centres[p])) if t.vectors else 0.0
        for t, p in zip(tracklets, people, strict=True)
    ]
