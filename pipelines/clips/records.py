"""What a clip export is asked for, and what it hands to its workers."""

from dataclasses import dataclass
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.pipelines.video.records import Gop, Video
from facemill.storage.tracklet import Trajectory


@dataclass(frozen=True)
class ClipSettings:
    size_px: int = 224
    margin: float = 0.25
    """Added on each side of the face, as a share of its size."""
    fps: float | None = None
    """None keeps each video's own."""
    min_length_s: float = 1

    def __post_init__(self) -> None:
        if self.size_px % 2:
            raise UsageError(f"A clip's size must be an even number of pixels; got {self.size_px}.")


@dataclass(frozen=True, eq=False)
class ClipTask:
    """One clip to make."""

    stem: Path
    """With .mp4 it is the clip. With .parquet it is the table of its frames, which is written last."""
    trajectory: Trajectory
    only_face: bool
    """Someone who was erased is on screen too."""

    @property
    def clip(self) -> Path:
        return self.stem.with_suffix(".mp4")

    @property
    def table(self) -> Path:
        return self.stem.with_suffix(".parquet")


@dataclass(frozen=True)
class Pass:
    video: Video
    gops: list[Gop]
    end_s: float
    """Of the whole video."""
    sound: Path | None
    tasks: list[ClipTask]
    settings: ClipSettings
    threads: int = 1
    """Of the decoder. A clip is not divided, so a pass that is much of the whole export gets its share of the cores."""
