"""What the stages hand each other between processes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facemill.pipelines import thresholds
from facemill.pipelines.faces.face import Face, Floats, Image
from facemill.pipelines.video.fingerprint import FrameHash
from facemill.storage.funnel import Funnel, total
from facemill.storage.sample import Sample

TOO_SMALL = "too small"


@dataclass(frozen=True)
class Display:
    """How stored pixels are shown: stretched by the pixel aspect, then turned or mirrored."""

    aspect: float = 1.0
    turn: tuple[int, int, int, int] = (1, 0, 0, 1)


@dataclass(frozen=True)
class Video:
    path: Path
    codec: str
    width: int
    height: int
    display: Display
    first_pts: int | None  # None where the timestamps are unusable, and frames are counted at `rate` instead
    rate: float
    duration_s: float  # what the file says, which is more than its GOPs add up to if it is cut short
    can_skip_b_frames: bool


@dataclass(frozen=True, slots=True)
class Gop:
    """A group of pictures: the frames from one keyframe to another. None is the video's own start or end."""

    start_pts: int | None
    end_pts: int | None
    start_s: float
    end_s: float
    cuts_s: tuple[float, ...] = ()  # the times of packets so large that they probably start a shot
    ends_early: bool = True  # the next keyframe comes before its time, as when the encoder has noticed a cut

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def survey_times(self) -> list[float]:
        """Its keyframe, each shot that no keyframe shows, and the earliest times that leave no long gap."""
        gaps_s = np.arange(thresholds.SURVEY_GAP_S, self.duration_s, thresholds.SURVEY_STEP_S)
        cuts_s = self.cuts_s if self.ends_early else self.cuts_s[:-1]
        return sorted({self.start_s, *cuts_s, *(self.end_s - gaps_s).tolist()})


@dataclass(frozen=True)
class Chunk:
    """Consecutive GOPs that one worker decodes."""

    gops: list[Gop]
    continued: bool  # the next chunk starts where this ends, and both take that keyframe so that tracks can be joined

    @property
    def duration_s(self) -> float:
        return self.gops[-1].end_s - self.gops[0].start_s


class SurveyedFace(NamedTuple):
    time_s: float
    until_s: float  # the time of the next frame of the survey
    descriptor: Floats


@dataclass(slots=True, eq=False)
class SelectedFrame:
    time_s: float
    head: Image
    descriptor: Floats  # see `identify`; empty with no embedder
    samples: list[Sample]  # one for each kind of crop, until the job stores their images and leaves `rows`
    rows: list[dict[str, Any]] = field(default_factory=list)


@dataclass(eq=False)
class TrackSegment:
    """One person's unbroken run of frames. Joined from chunk to chunk, it is a tracklet."""

    trajectory: Floats  # a row for each sampled frame: its time, the box's four numbers and the landmarks' ten
    frames: list[SelectedFrame]
    motions: list[float]
    rejection: tuple[str, str] | None  # the reason and setting for which a filter last dropped a frame
    placed: bool = True
    dropped: tuple[str, str] | None = None  # the reason and setting for which the whole of it was

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.trajectory[0, 0]), float(self.trajectory[-1, 0])


@dataclass
class Scan:
    """What the stages found in a chunk, or in all of a video's, with what they dropped."""

    surveyed: list[SurveyedFace] = field(default_factory=list)
    unread_s: list[float] = field(default_factory=list)  # times at which the survey met damage
    undecoded: list[Gop] = field(default_factory=list)
    segments: list[TrackSegment] = field(default_factory=list)
    cuts_s: list[float] = field(default_factory=list)
    too_small: list[tuple[float, Face]] = field(default_factory=list)
    damaged_s: float = 0
    fingerprint: list[FrameHash] = field(default_factory=list)
    funnel: Funnel = field(default_factory=Funnel)

    def add(self, later: "Scan") -> None:
        for name, value in vars(later).items():
            setattr(self, name, total([self.funnel, value]) if name == "funnel" else getattr(self, name) + value)
