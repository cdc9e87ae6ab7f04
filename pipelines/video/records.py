"""What the stages hand each other between processes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.video.fingerprint import FrameHash
from facemill.storage.funnel import Funnel
from facemill.storage.sample import Sample
from facemill.storage.staging import Row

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
    first_pts: int | None
    """None where the timestamps are unusable, and frames are counted at `rate` instead."""
    rate: float
    duration_s: float
    """What the file says, which is more than its GOPs add up to if it is cut short."""
    can_skip_b_frames: bool


@dataclass(frozen=True, slots=True)
class Gop:
    """A group of pictures: the frames from one keyframe to another. None is the video's own start or end."""

    start_pts: int | None
    end_pts: int | None
    start_s: float
    end_s: float
    inner_cuts: int = 0
    """Packets so large that they probably start a shot."""
    ends_early: bool = True
    """The next keyframe comes before its time, as when the encoder has noticed a cut."""

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class Chunk:
    """Consecutive GOPs that one worker decodes."""

    gops: list[Gop]
    continued: bool
    """Another chunk starts where this one ends. Both take that keyframe, so that their tracks can be joined."""

    @property
    def duration_s(self) -> float:
        return self.gops[-1].end_s - self.gops[0].start_s


@dataclass
class Survey:
    """Who is where, by a few frames of each GOP."""

    faces: list[tuple[float, float, Floats]] = field(default_factory=list)
    """The time, confidence and descriptor of each."""
    unread_s: list[float] = field(default_factory=list)
    """The starts of the GOPs that are damaged, or whose keyframe cannot be decoded alone."""
    fingerprint: list[FrameHash] = field(default_factory=list)
    funnel: Funnel = field(default_factory=Funnel)


@dataclass(slots=True, eq=False)
class SelectedFrame:
    time_s: float
    samples: list[Sample]
    """One for each kind of crop. The job stores their images, which leaves `rows` in their place."""
    head: Image
    aligned_bgr: Image
    """Only a thumbnail, once the frame has been described."""
    context: Floats
    descriptor: Floats = field(default_factory=lambda: np.zeros(0))
    """See `identify`. Empty with no embedder."""
    rows: list[Row] = field(default_factory=list)


def described(frames: Iterable[SelectedFrame]) -> Floats:
    return cast(Floats, np.sum([frame.descriptor for frame in frames], axis=0))


@dataclass(eq=False)
class TrackSegment:
    """One person's unbroken run of frames. Joined from chunk to chunk, it is a tracklet."""

    shot: int
    trajectory: Floats
    """A row for each sampled frame: its time, the box's four numbers and the landmarks' ten."""
    edges: tuple[Image, Image]
    """The head, a little inside each end."""
    frames: list[SelectedFrame]
    motions: list[float]
    rejections: Counter[tuple[str, str]]
    """The reason and setting for each frame that a filter dropped."""

    @property
    def start_s(self) -> float:
        return float(self.trajectory[0, 0])

    @property
    def end_s(self) -> float:
        return float(self.trajectory[-1, 0])


@dataclass
class Scan:
    """What a chunk holds."""

    segments: list[TrackSegment] = field(default_factory=list)
    last_shot: int = 0
    """Shots count from 0 in each chunk."""
    fingerprint: list[FrameHash] = field(default_factory=list)
    damaged_s: float = 0
    funnel: Funnel = field(default_factory=Funnel)
