"""Settings of the video path."""

from typing import Literal

from pydantic import Field

from facemill.common.settings import Section
from facemill.pipelines import thresholds


class VideoSettings(Section):
    """How videos become tracklets."""

    licence: str = ""
    """The terms under which local video files may be used, for the ledger. Approval needs some."""
    min_face_px: float = Field(64, ge=12)
    """Smallest face kept, by the longer side of its box (the paper's area threshold T)."""
    min_confidence: float = Field(0.7, gt=0.3, lt=1)
    """The detector's confidence below which a candidate is not a face."""
    looks_per_s: float = Field(5, ge=1, le=60)
    """Frames a second in which faces are detected."""
    min_overlap: float = Field(0.5, gt=0, lt=1)
    """Intersection over union from which two boxes are one face."""
    min_length_s: float = Field(1, ge=0)
    """Shortest tracklet kept (the paper's M)."""
    max_gap_s: float = Field(0.5, ge=0, le=10)
    """Longest run of missed detections that a tracklet survives (the paper's tolerance)."""
    cut_threshold: float = Field(27, gt=0)
    """The content score, as PySceneDetect defines it, from which a change of picture is a cut."""
    sample_every_s: float = Field(1, ge=0.04)
    """Each stretch of a tracklet this long gives its best frame."""
    max_samples: int = Field(0, ge=0)
    """Most frames kept of one tracklet. 0 sets no limit."""
    enough_samples: int = Field(100, ge=0)
    """Samples wanted of each person in a video. Only what they need is decoded. 0 decodes all, and keeps all."""
    min_sharpness: float = Field(0.05, ge=0)
    """Frames less sharp than this are dropped."""
    max_outside: float = Field(0.4, ge=0, le=1)
    """Largest share of a face's box that may lie outside the frame."""
    min_motion: float = Field(0.0015, ge=0)
    """A face that changes less than this, once shifts and zooms are undone, is a photograph. 0 keeps them."""
    labels: Literal["people", "tracklets", "paper"] = "people"
    """`people` links tracklets across shots; `tracklets` does not; `paper` also skips every check on who a face is."""

    @property
    def checks_faces(self) -> bool:
        return self.labels != "paper"

    @property
    def wanted_s(self) -> float:
        return self.enough_samples * self.sample_every_s * thresholds.SPARE_SECONDS

    @property
    def sure_confidence(self) -> float:
        return self.min_confidence + (1 - self.min_confidence) * thresholds.SURE_CONFIDENCE

    @property
    def weak_confidence(self) -> float:
        return self.min_confidence * thresholds.WEAK_CONFIDENCE

    def bridges(self, seen_s: float, now_s: float) -> bool:
        """Whether a track outlives the frames that have missed it. They are an interval apart, or nearly two."""
        return now_s - seen_s <= self.max_gap_s + 2 / self.looks_per_s - 1e-3

    def lasts(self, first_s: float, last_s: float) -> bool:
        """Whether a face is on screen for long enough: about one interval more than from first frame to last."""
        return last_s - first_s + 1 / self.looks_per_s >= self.min_length_s - 1e-3


class LimitSettings(Section):
    """Videos beyond these are refused before any work is done on them."""

    max_megapixels: float = Field(36, gt=0)
    """Largest frame; 8K is 33."""
    max_hours: float = Field(12, gt=0)
    """Longest video."""
    max_file_gb: float = Field(100, gt=0)
    """Largest file."""
