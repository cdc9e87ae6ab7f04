"""A video's tracklets get their people, each person's samples are thinned, and each sample gets its doubt."""

import math
from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np

from facemill.pipelines.faces.face import Floats
from facemill.pipelines.video import thresholds
from facemill.pipelines.video.heads import liveliness
from facemill.pipelines.video.identify import Clustering, Gallery, margin, margins, mean_vector, quality_of
from facemill.pipelines.video.records import SelectedFrame, TrackSegment, described
from facemill.pipelines.video.settings import VideoSettings
from facemill.pipelines.video.tracklets import non_face_score
from facemill.storage.funnel import Funnel
from facemill.storage.staging import Row
from facemill.storage.tracklet import VECTOR_TYPE, Tracklet


@dataclass
class Label:
    tracklets: list[TrackSegment]
    placed: bool = True
    undecoded_s: float = 0
    """On screen in GOPs that were only surveyed."""


def identify(tracklets: list[TrackSegment], settings: VideoSettings, threshold: float, funnel: Funnel) -> list[Label]:
    if not (threshold and tracklets and settings.labels == "people"):
        return [Label([tracklet]) for tracklet in tracklets]
    clustering = Clustering(
        np.array([described(tracklet.frames) for tracklet in tracklets]),
        [(tracklet.start_s, tracklet.end_s) for tracklet in tracklets],
        [median(frame.rows[0]["face_px"] for frame in tracklet.frames) for tracklet in tracklets],
        threshold,
    )
    members: dict[int, list[TrackSegment]] = {}
    for tracklet, first in zip(tracklets, clustering.labels, strict=True):
        members.setdefault(first, []).append(tracklet)
    labels = []
    for first, own in members.items():
        if max(quality_of(frame.descriptor) for each in own for frame in each.frames) < thresholds.RECOGNISABLE:
            funnel.drop("tracklets", "too dark, blurred or turned to be recognised", number=len(own))
        else:
            labels.append(Label(own, first not in clustering.unplaced))
    return labels


def add_undecoded(labels: list[Label], surveyed: list[tuple[float, Floats]], threshold: float) -> None:
    """`surveyed` has the seconds that each face stands for, and its descriptor."""
    if labels and surveyed:
        people = Gallery(np.array([described(f for each in label.tracklets for f in each.frames) for label in labels]))
        scores = margins(Gallery(np.array([descriptor for _, descriptor in surveyed])), people, threshold)
        for (seconds, _), row in zip(surveyed, scores, strict=True):
            labels[int(row.argmax())].undecoded_s += seconds * float(row.max() >= thresholds.QUOTA_MARGIN)


def add_doubt(label: Label, settings: VideoSettings, threshold: float) -> None:
    """The largest of four doubts: that it is no face, a photograph, someone else, or a part of another label."""
    scores = [[non_face_score(frame, settings) for frame in tracklet.frames] for tracklet in label.tracklets]
    whole = described(frame for tracklet in label.tracklets for frame in tracklet.frames)
    surest = min(map(min, scores))
    for tracklet, own in zip(label.tracklets, scores, strict=True):
        doubts = (np.array(own) + min(own) + surest) / 2
        doubts = np.maximum(doubts, 0.6 * math.sqrt(settings.min_motion / max(liveliness(tracklet.motions), 1e-9)))
        if threshold:
            each = np.array([frame.descriptor for frame in tracklet.frames])
            fit = margins(Gallery(each), Gallery(whole), threshold)[:, 0]
            if len(label.tracklets) > 1:
                fit = np.minimum(fit, margin(each.sum(axis=0), whole - each.sum(axis=0), threshold))
            doubts = np.maximum(doubts, (0.7 - 2 * fit) * [quality_of(descriptor) for descriptor in each])
        for frame, doubt in zip(tracklet.frames, doubts.clip(0 if label.placed else 0.5, 1).tolist(), strict=True):
            for row in frame.rows:
                row["doubt"] = round(doubt, 3)


def thin(tracklets: list[TrackSegment], most: int, reason: tuple[str, str], funnel: Funnel) -> None:
    """Keep the `most` frames that differ most, or all if that is 0."""
    frames = [frame for tracklet in tracklets for frame in tracklet.frames]
    if 0 < most < len(frames):
        groups = [number for number, tracklet in enumerate(tracklets) for _ in tracklet.frames]
        kept = {frames[index] for index in most_varied(frames, most, groups)}
        funnel.drop("frames", *reason, len(frames) - most)
        for tracklet in tracklets:
            tracklet.frames = [frame for frame in tracklet.frames if frame in kept]


def most_varied(frames: list[SelectedFrame], wanted: int, groups: list[int]) -> list[int]:
    """The indices of `wanted` frames, by farthest-point sampling over pose, expression, light and time.

    A doubtful frame counts as nearer than it is. Each of the `groups` gives one frame before any gives a second.
    """
    times = np.array([frame.time_s for frame in frames])
    features = np.c_[[_variety(frame) for frame in frames], 2 * times / (np.ptp(times) + 1)]
    trust = 1 - 0.9 * np.array([frame.rows[0]["doubt"] for frame in frames])
    nearest, fresh = np.full(len(frames), 1e3), np.ones(len(frames))
    chosen: list[int] = []
    while len(chosen) < wanted:
        gain = nearest * trust + 1e6 * fresh
        gain[chosen] = -1
        chosen.append(index := int(gain.argmax()))
        nearest = np.minimum(nearest, np.linalg.norm(features - features[index], axis=1))
        fresh[np.equal(groups, groups[index])] = 0
    return chosen


def _variety(frame: SelectedFrame) -> Floats:
    """The angles of the head, the pattern of the face with its light taken out, and that light."""
    grey = cv2.cvtColor(frame.aligned_bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
    light = cv2.blur(grey, (5, 5)) + 8
    pattern = (grey / light - 1).ravel()
    angles = [frame.rows[0][name] / 45 for name in ("yaw_deg", "pitch_deg")]
    return np.asarray(np.r_[angles, pattern / (np.linalg.norm(pattern) + 1e-6), np.log(light[2::6, 2::6]).ravel() / 2])


def results(
    labels: list[Label], source_id: str, settings: VideoSettings, embedder: tuple[str, float], funnel: Funnel
) -> tuple[list[Row], list[Tracklet]]:
    """The rows of the samples that are kept, and their tracklets. `embedder` is its hash and threshold."""
    sha256, threshold = embedder
    vectors = {t: mean_vector(described(t.frames)) for label in labels for t in label.tracklets} if threshold else {}
    screen_s: dict[TrackSegment, float] = {}
    for label in labels:
        add_doubt(label, settings, threshold)
        for tracklet in label.tracklets:
            thin([tracklet], settings.max_samples, ("beyond a tracklet's cap", "video.max_samples"), funnel)
        thin(label.tracklets, settings.enough_samples, ("more than a person needs", "video.enough_samples"), funnel)
        whole_s = label.undecoded_s + sum(each.end_s - each.start_s for each in label.tracklets)
        label.tracklets = [tracklet for tracklet in label.tracklets if tracklet.frames]
        kept_s = sum(each.end_s - each.start_s for each in label.tracklets)
        screen_s |= {each: (each.end_s - each.start_s) * whole_s / (kept_s or 1) for each in label.tracklets}
    kept = [(t, number, label) for number, label in enumerate(labels) for t in label.tracklets]
    rows, records = {}, list[Tracklet]()
    for tracklet, person, label in sorted(kept, key=lambda each: each[0].start_s):
        name = f"{source_id}-t{len(records):04d}"
        record = Tracklet(tracklet_id=name, start_s=tracklet.start_s, end_s=tracklet.end_s, placed=label.placed)
        record.screen_s = screen_s[tracklet]
        if threshold:
            record.vector = vectors[tracklet].astype(VECTOR_TYPE).tobytes()
            record.embedder, record.same_person_cosine = sha256, threshold
        records.append(record)
        labelled = {"shot": tracklet.shot, "tracklet_id": name, "identity_id": f"{source_id}-p{person:03d}"}
        for row in (row for frame in tracklet.frames for row in frame.rows):
            x0, y0, x1, y1 = row["box_xyxy"]
            place = f"{round(row['time_s'] * 1000):08d}-{round((x0 + x1) / 2)}x{round((y0 + y1) / 2)}"
            key = f"{source_id}-{place}-{row['crop']}"
            rows[key] = row | labelled | {"key": key}
    funnel.counts |= {"tracklets": len(records), "identities": len(labels)}
    return list(rows.values()), records
