"""Settings that every kind of source shares."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from facemill.common.settings import Section, as_names

CropName = Literal["aligned", "tight", "square", "wide"]
Device = Literal["cpu", "cuda"]
_IN_ORDER = AfterValidator(lambda names: tuple(sorted(names)))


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

    kinds: Annotated[tuple[CropName, ...], BeforeValidator(as_names), _IN_ORDER] = Field(("aligned",), min_length=1)
    """Any of `aligned`, `tight`, `square` and `wide`."""
    aligned_px: int = Field(112, ge=16, le=1024)
    """Side of the `aligned` crop."""
    box_px: int = Field(224, ge=16, le=1024)
    """Side of the `tight`, `square` and `wide` crops."""
    jpeg_quality: int = Field(95, ge=50, le=100)
    """JPEG quality of the stored pictures."""
