"""Settings that every kind of source shares."""

from typing import Literal

from pydantic import Field, field_validator

from storage.settings import Section

CropName = Literal["aligned", "tight", "square", "wide"]
Device = Literal["cpu", "cuda"]


class ModelSettings(Section):
    """Which models find and compare faces. `auto` keeps a dataset's models, or takes the best for a new one."""

    detector: Literal["auto", "yunet", "yuface", "scrfd"] = "auto"
    """`yuface` needs no download; `scrfd` needs the insightface extra and is for non-commercial use."""
    embedder: str = "auto"
    """`sface`, `none`, or the path of an ONNX file that `facemill train` wrote."""
    device: Device = "cpu"
    """Where the detector and the embedder run."""


class CropSettings(Section):
    """The pictures stored for each face."""

    kinds: tuple[CropName, ...] = Field(("aligned",), min_length=1)
    """Any of `aligned`, `tight`, `square` and `wide`."""
    aligned_px: int = Field(112, ge=16, le=1024)
    """Side of the `aligned` crop."""
    box_px: int = Field(224, ge=16, le=1024)
    """Side of the `tight`, `square` and `wide` crops."""
    jpeg_quality: int = Field(95, ge=50, le=100)
    """JPEG quality of the stored pictures."""

    @field_validator("kinds", mode="before")
    @classmethod
    def _once_each_in_order(cls, kinds: object) -> object:
        names = kinds.split(",") if isinstance(kinds, str) else kinds
        return sorted({str(name).strip().lower() for name in names}) if isinstance(names, list | tuple) else names
