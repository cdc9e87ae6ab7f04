"""What workers bring back from a video."""

from dataclasses import dataclass, field
from pathlib import Path

from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.video.fingerprint import FrameHash
from facemill.storage.funnel import Funnel
from facemill.storage.sample import Sample


@dataclass(frozen=True)
class Display:
    """How stored pixels are shown: stretched by the pixel aspect, then turned or mirrored."""

    aspect: float = 1.0
    turn: tuple[int, int, int, int] = (1, 0, 0, 1)


@dataclass(frozen=True)
class Part:
    """A stretch that starts on a keyframe, so that it can be decoded alone. None is the video's own start or end."""

    start_pts: int | None
    end_pts: int | None
    duration_s: float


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
    """What the file says, which is more than its parts add up to if it is cut short."""
    keyframes_apart_s: float
    """At most."""
    can_skip_b_frames: bool


@dataclass(frozen=True)
class Edge:
    """Where a piece begins or ends."""

    time_s: float
    box_xyxy: Floats
    inner_luma: Image
    """A thumb from a little inside the piece."""


@dataclass
class Piece:
    """One person's unbroken stretch within a part."""

    shot: int
    first: Edge
    last: Edge
    frames: list[tuple[float, list[Sample]]]
    """The time of each chosen frame, and its crops."""
    vectors: list[Floats]
    motions: list[float]


@dataclass
class Scan:
    pieces: list[Piece] = field(default_factory=list)
    last_shot: int = 0
    """Shots count from 0 in each part. The last one goes on as the next part's first."""
    fingerprint: list[FrameHash] = field(default_factory=list)
    damaged_s: float = 0
    threshold: float = 1
    """The embedder's own cosine between one person and two."""
    funnel: Funnel = field(default_factory=Funnel)
