"""One face picture with its labels, on its way into a dataset."""

from dataclasses import dataclass

from facemill.storage.records import Int32


@dataclass(slots=True, kw_only=True)
class Sample:
    """The JPEG, and the definition of the sample columns. `docs/format.md` describes each."""

    image: bytes
    key: str = ""
    source_id: str = ""
    shot: Int32 = 0
    time_s: float = 0.0
    tracklet_id: str = ""
    identity_id: str = ""
    split: str = ""
    """Left empty, the source's split."""
    crop: str
    variant: str = "original"
    parent_key: str | None = None
    spectrum: str = "visible"
    pose: str
    lighting: str = ""
    box_xyxy: list[float]
    landmarks: list[float]
    confidence: float
    doubt: float = 0.0
    face_px: float
    sharpness: float
    exposure: float
    dynamic_range: float
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    transform: list[float]
    padded_share: float
    width: Int32
    height: Int32
    details: str = ""
