"""The segments of a video's chunks are joined into tracklets, and those that show no live face are dropped."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from facemill.pipelines.faces.face import iou
from facemill.pipelines.video import thresholds
from facemill.pipelines.video.heads import Head, liveliness, motion, ncc
from facemill.pipelines.video.identify import margin, quality_of
from facemill.pipelines.video.records import TOO_SMALL, Chunk, Scan, SelectedFrame, TrackSegment, described
from facemill.pipelines.video.settings import VideoSettings
from facemill.storage.funnel import Funnel, total
from facemill.storage.sample import Sample
from facemill.storage.staging import Row

_NON_FACE = 0.5


class TrackletJoiner:
    """Takes a video's chunks in order. `keep` takes the images away. `threshold` is the embedder's, or 0 with none."""

    def __init__(
        self, settings: VideoSettings, threshold: float, keep: Callable[[Sequence[Sample]], list[Row]]
    ) -> None:
        self._settings, self._threshold, self._keep = settings, threshold, keep
        self._tracklets: list[TrackSegment] = []
        self._open: list[TrackSegment] = []
        self._shots = 0
        self.funnel = Funnel()

    def add(self, chunk: Chunk, scan: Scan) -> None:
        earlier, self._open = self._open, []
        for segment in scan.segments:
            segment.shot += self._shots
            for frame in segment.frames:
                frame.rows, frame.samples = self._keep(frame.samples), []
            if tracklet := next((each for each in earlier if self._continues(each, segment)), None):
                earlier.remove(tracklet)
                tracklet.trajectory = np.vstack([tracklet.trajectory, segment.trajectory[1:]])
                tracklet.edges = tracklet.edges[0], segment.edges[1]
                tracklet.frames += segment.frames
                tracklet.motions += segment.motions
                tracklet.rejections += segment.rejections
            else:
                self._tracklets.append(tracklet := segment)
            self._open.append(tracklet)
        self._shots += scan.last_shot + (not chunk.continued)
        self.funnel = total([self.funnel, scan.funnel])

    def finish(self) -> list[TrackSegment]:
        kept = []
        for tracklet in sorted(self._tracklets, key=lambda each: (each.start_s, each.trajectory[0, 1])):
            if drop := self._fault(tracklet):
                self.funnel.drop("tracklets", *drop)
                continue
            kept.append(tracklet)
            for drop, count in tracklet.rejections.items():
                self.funnel.drop("frames", *drop, count)
            self._drop_copies(tracklet)
        self.funnel.count("shots", self._shots)
        empty = self._shots - len({tracklet.shot for tracklet in self._tracklets})
        self.funnel.drop("shots", "showing no face that is large and clear enough", "video.min_face_px", empty)
        return kept

    def _continues(self, tracklet: TrackSegment, segment: TrackSegment) -> bool:
        """Neighbouring chunks share a frame, so a face that runs through it is the same box at the same time."""
        last, first = tracklet.trajectory[-1], segment.trajectory[0]
        if last[0] != first[0] or iou(last[1:5], first[1:5]) <= self._settings.min_overlap:
            return False
        if self._settings.labels == "paper":
            return True
        if self._threshold and tracklet.frames and segment.frames:  # that frame may be in the middle of a dissolve
            ends = described(tracklet.frames), described(segment.frames)
            return margin(*ends, self._threshold) >= thresholds.AFTER_JUMP_MARGIN
        return ncc(Head(tracklet.edges[1]), Head(segment.edges[0])) >= thresholds.STEADY_NCC

    def _fault(self, tracklet: TrackSegment) -> tuple[str, str] | None:
        settings = self._settings
        commonest = Counter(tracklet.rejections).most_common(1)[0][0] if tracklet.rejections else None
        if not tracklet.frames and commonest and commonest[0] == TOO_SMALL:
            return commonest
        if not settings.lasts(tracklet.start_s, tracklet.end_s):
            return "too short", "video.min_length_s"
        if not tracklet.frames:
            return commonest or ("having no usable frame", "")
        if settings.labels == "paper":
            return None
        if min(non_face_score(frame, settings) for frame in tracklet.frames) > _NON_FACE:
            return "never clearly a face", "video.min_confidence"
        if liveliness(tracklet.motions) < settings.min_motion:
            return "a still picture", "video.min_motion"
        return None

    def _drop_copies(self, tracklet: TrackSegment) -> None:
        """A freeze-frame or a loop repeats a picture. Each frame is registered with the earlier one most like it."""
        if not self._settings.min_motion or self._settings.labels == "paper":
            return
        patterns = np.array([Head(frame.head).pattern for frame in tracklet.frames])
        kept = [0]
        for index, frame in list(enumerate(tracklet.frames))[1:]:
            alike = patterns[kept] @ patterns[index]
            nearest = tracklet.frames[kept[int(alike.argmax())]]
            if alike.max() < thresholds.JUMP_NCC or not motion(nearest.head, frame.head) < self._settings.min_motion:
                kept.append(index)
        self.funnel.drop("frames", "a copy of another", "video.min_motion", len(tracklet.frames) - len(kept))
        tracklet.frames = [tracklet.frames[index] for index in kept]


def non_face_score(frame: SelectedFrame, settings: VideoSettings) -> float:
    """0 for a clear face, and above 0.5 for what is none: by the detector, and the embedder if it can tell."""
    by_detector = _NON_FACE + (settings.sure_confidence - frame.rows[0]["confidence"]) / thresholds.CONFIDENCE_RANGE
    quality = quality_of(frame.descriptor) if len(frame.descriptor) else 1
    by_embedder = float(np.interp(quality, thresholds.QUALITY_RANGE, (1, 0))) if quality < 1 else by_detector
    return float(np.clip((by_detector + by_embedder) / 2, 0, 1))
