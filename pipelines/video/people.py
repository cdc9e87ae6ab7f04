"""A video's tracklets get their people, each person's samples are thinned, and each sample gets its doubt."""

import math
from bisect import bisect_right
from itertools import compress

import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.video.heads import Head, liveliness
from facemill.pipelines.video.identify import Gallery, cluster, described, margin, margins, mean_vector, quality_of
from facemill.pipelines.video.recipe import Recipe
from facemill.pipelines.video.records import Scan, SelectedFrame, TrackSegment
from facemill.pipelines.video.tracklets import non_face_scores, tracklets_of
from facemill.storage.staging import Row
from facemill.storage.tracklet import VECTOR_TYPE, Tracklet, pack_track

_VARIETY = {"yaw_deg": 5, "pitch_deg": 5, "exposure": 0.03, "time_s": 1}  # with the spread that is only noise


class People:
    """`threshold` is the embedder's, or 0 with none. The scan's surveyed faces are those of its undecoded GOPs."""

    def __init__(self, scan: Scan, recipe: Recipe, threshold: float) -> None:
        self._scan, self._settings, self._threshold = scan, recipe.video, threshold
        self._embedder = recipe.models.uses["embedder"].sha256
        tracklets = tracklets_of(scan, recipe.video, threshold)
        self._people = [[tracklet] for tracklet in tracklets]
        if threshold and tracklets and recipe.video.labels == "people":
            descriptors = np.array([described(tracklet.frames) for tracklet in tracklets])
            sizes = np.array([np.median([frame.rows[0]["face_px"] for frame in t.frames]) for t in tracklets])
            firsts, placed = cluster(descriptors, np.array([t.span_s for t in tracklets]), sizes, threshold)
            for tracklet, is_placed in zip(tracklets, placed.tolist(), strict=True):
                tracklet.placed = is_placed
            self._people = [list(compress(tracklets, firsts == first)) for first in np.unique(firsts)]

    def results(self, source_id: str, shots_s: list[float]) -> tuple[list[Row], list[Tracklet]]:
        """`shots_s` are the times at which the decoded shots start."""
        settings, funnel, rows, records = self._settings, self._scan.funnel, dict[str, Row](), list[Tracklet]()
        shots = {tracklet: bisect_right(shots_s, tracklet.span_s[0]) - 1 for tracklet in self._scan.segments}
        for number, (person, screen_s) in enumerate(zip(self._people, self._screen_s(), strict=True)):
            self._add_doubt(person)
            descriptors = {tracklet: described(tracklet.frames) for tracklet in person}
            for tracklet in person:
                self._thin([tracklet], settings.max_samples, "beyond a tracklet's cap", "video.max_samples")
            self._thin(person, settings.enough_samples, "more than a person needs", "video.enough_samples")
            for tracklet in (kept := [tracklet for tracklet in person if tracklet.frames]):
                name, (start_s, end_s) = f"{source_id}-t{len(records):04d}", tracklet.span_s
                record = Tracklet(tracklet_id=name, start_s=start_s, end_s=end_s, placed=tracklet.placed)
                record.screen_s = (end_s - start_s) * screen_s / (_seconds(kept) or 1)
                record.track = pack_track(tracklet.trajectory)
                if self._threshold:
                    record.vector = mean_vector(descriptors[tracklet]).astype(VECTOR_TYPE).tobytes()
                    record.embedder, record.same_person_cosine = self._embedder, self._threshold
                records.append(record)
                labels = {"shot": shots[tracklet], "tracklet_id": name, "identity_id": f"{source_id}-p{number:03d}"}
                for row in (row for frame in tracklet.frames for row in frame.rows):
                    rows[_key(row)] = row | labels | {"key": _key(row)}
        funnel.counts |= {"shots": len(shots_s), "tracklets": len(records), "identities": len(self._people)}
        empty = len(shots_s) - len(set(shots.values()))
        funnel.drop("shots", "showing no face that is large and clear enough", "video.min_face_px", empty)
        return list(rows.values()), records

    def _screen_s(self) -> list[float]:
        totals, unseen = [_seconds(person) for person in self._people], self._scan.surveyed
        if totals and unseen:
            faces, people = [face.descriptor for face in unseen], [described(_frames(each)) for each in self._people]
            for face, row in zip(unseen, margins(Gallery(faces), Gallery(people), self._threshold), strict=True):
                totals[row.argmax()] += (face.until_s - face.time_s) * float(row.max() >= thresholds.QUOTA_MARGIN)
        return totals

    def _add_doubt(self, person: list[TrackSegment]) -> None:
        """The largest of four doubts: that it is no face, a photograph, someone else, or a part of another label."""
        scores, whole = [non_face_scores(each, self._settings) for each in person], described(_frames(person))
        liveliest = max(liveliness(tracklet.motions) for tracklet in person)
        for tracklet, own in zip(person, scores, strict=True):
            stillness = self._settings.min_motion / max(math.sqrt(liveliness(tracklet.motions) * liveliest), 1e-9)
            doubts = np.maximum((np.array(own) + min(own) + min(map(min, scores))) / 2, 0.75 * math.sqrt(stillness))
            if self._threshold:
                each = np.array([frame.descriptor for frame in tracklet.frames])
                fit = margins(Gallery(each), Gallery(whole), self._threshold)[:, 0]
                if len(person) > 1:
                    fit = np.minimum(fit, margin(each.sum(axis=0), whole - each.sum(axis=0), self._threshold))
                doubts = np.maximum(doubts, (0.7 - 2 * fit) * [quality_of(descriptor) for descriptor in each])
            least = 0 if tracklet.placed else 0.5 + 0.2 / len(own)
            for frame, doubt in zip(tracklet.frames, doubts.clip(least, 1).tolist(), strict=True):
                frame.rows = [row | {"doubt": round(doubt, 3)} for row in frame.rows]

    def _thin(self, tracklets: list[TrackSegment], most: int, reason: str, setting: str) -> None:
        """Keep `most` frames, or all if that is 0, by farthest-point sampling over pose, expression, light and time.

        A doubtful frame counts as nearer than it is. Each tracklet gives one frame before any gives a second.
        """
        if not 0 < most < len(frames := _frames(tracklets)):
            return
        owners = np.repeat(np.arange(len(tracklets)), [len(tracklet.frames) for tracklet in tracklets])
        columns = np.array([[frame.rows[0][name] for name in (*_VARIETY, "doubt")] for frame in frames])
        scaled = columns[:, :-1] / (2 * (columns[:, :-1].std(axis=0) + list(_VARIETY.values())))
        features = np.c_[scaled, [Head(frame.head).pattern for frame in frames]]
        nearest, fresh, kept = np.full(len(frames), 1e3), np.ones(len(frames)), np.zeros(len(frames), bool)
        for _ in range(most):
            kept[index := np.where(kept, -1, nearest * (1 - 0.9 * columns[:, -1]) + 1e6 * fresh).argmax()] = True
            nearest = np.minimum(nearest, np.linalg.norm(features - features[index], axis=1))
            fresh[owners == owners[index]] = 0
        self._scan.funnel.drop("frames", reason, setting, len(frames) - most)
        for number, tracklet in enumerate(tracklets):
            tracklet.frames = list(compress(tracklet.frames, kept[owners == number]))
            tracklet.dropped = None if tracklet.frames else (reason, setting)


def _frames(tracklets: list[TrackSegment]) -> list[SelectedFrame]:
    return [frame for tracklet in tracklets for frame in tracklet.frames]


def _seconds(tracklets: list[TrackSegment]) -> float:
    return sum(tracklet.span_s[1] - tracklet.span_s[0] for tracklet in tracklets)


def _key(row: Row) -> str:
    x0, y0, x1, y1 = row["box_xyxy"]
    place = f"{round(row['time_s'] * 1000):08d}-{round((x0 + x1) / 2)}x{round((y0 + y1) / 2)}"
    return f"{row['source_id']}-{place}-{row['crop']}"
