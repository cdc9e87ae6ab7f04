"""The segments of a video's chunks are joined into tracklets, and those that show no live face are dropped."""

from collections.abc import Callable

import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import iou
from facemill.pipelines.faces.quality import NON_FACE, non_face_score
from facemill.pipelines.video.fingerprint import FrameHash
from facemill.pipelines.video.heads import Head, liveliness, motion, ncc
from facemill.pipelines.video.identify import described, margin, quality_of
from facemill.pipelines.video.records import TOO_SMALL, Chunk, Scan, TrackSegment
from facemill.pipelines.video.settings import VideoSettings
from facemill.storage.funnel import Funnel, total
from facemill.storage.sample import Sample
from facemill.storage.staging import Row


class TrackletJoiner:
    """Takes a video's chunks in order. `keep` takes the images away. `threshold` is the embedder's, or 0 with none."""

    def __init__(self, settings: VideoSettings, threshold: float, keep: Callable[[list[Sample]], list[Row]]) -> None:
        self._settings, self._threshold, self._keep = settings, threshold, keep
        self.tracklets, self._open, self._shots = list[TrackSegment](), list[TrackSegment](), 0
        self.funnel, self.fingerprint, self.damaged_s = Funnel(), list[FrameHash](), 0.0

    def note(self, scan: Scan) -> None:
        self.funnel = total([self.funnel, scan.funnel])
        self.fingerprint += scan.fingerprint
        self.damaged_s += scan.damaged_s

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
            else:
                self.tracklets.append(tracklet := segment)
            self._open.append(tracklet)
        self._shots += scan.last_shot + (not chunk.continued)

    def finish(self) -> list[TrackSegment]:
        kept = []
        for tracklet in sorted(self.tracklets, key=lambda each: tuple(each.trajectory[0])):
            if drop := self._fault(tracklet):
                self.funnel.drop("tracklets", *drop)
                tracklet.dropped = drop
            else:
                kept.append(self._without_copies(tracklet))
        self.funnel.count("shots", self._shots)
        empty = self._shots - len({tracklet.shot for tracklet in self.tracklets})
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
        settings, boxes = self._settings, tracklet.trajectory[:, 1:5]
        if not tracklet.frames and (boxes[:, 2:] - boxes[:, :2]).max() < settings.min_face_px:
            return TOO_SMALL, "video.min_face_px"
        if not settings.lasts(*tracklet.span_s):
            return "too short", "video.min_length_s"
        if not tracklet.frames:
            return tracklet.rejection or ("having no usable frame", "")
        if settings.labels != "paper" and min(non_face_scores(tracklet, settings)) > NON_FACE:
            return "never clearly a face", "video.min_confidence"
        if (
            settings.labels != "paper"
            and max(quality_of(f.descriptor) for f in tracklet.frames) < thresholds.RECOGNISABLE
        ):
            return "too dark, blurred or turned away to be recognised", ""
        return ("a still picture", "video.min_motion") if liveliness(tracklet.motions) < settings.min_motion else None

    def _without_copies(self, tracklet: TrackSegment) -> TrackSegment:
        """A freeze-frame or a loop repeats a picture. A frame is registered with the last and the most alike."""
        frames, kept, least = tracklet.frames, [0], self._settings.min_motion
        heads = [Head(frame.head) for frame in frames]
        patterns = np.array([head.pattern for head in heads])
        for index, head in list(enumerate(heads))[1:]:
            earlier = (heads[at] for at in {kept[-1], kept[int((patterns[kept] @ patterns[index]).argmax())]})
            alike = (other for other in earlier if least and ncc(other, head) >= thresholds.STEADY_NCC)
            if not any(motion(other.luma, head.luma) < least for other in alike):
                kept.append(index)
        self.funnel.drop("frames", "a copy of another", "video.min_motion", len(frames) - len(kept))
        tracklet.frames = [frames[index] for index in kept]
        return tracklet


def non_face_scores(tracklet: TrackSegment, settings: VideoSettings) -> list[float]:
    sure = settings.sure_confidence
    return [non_face_score(f.rows[0]["confidence"], sure, quality_of(f.descriptor)) for f in tracklet.frames]
