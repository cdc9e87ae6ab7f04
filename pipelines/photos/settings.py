"""Settings of photo imports."""

from pydantic import Field, field_validator

from facemill.common.settings import Section

MAX_MEGAPIXELS = 120.0


class PhotoSettings(Section):
    """How `facemill import` reads a folder."""

    aligned: bool = False
    """The pictures are face crops already: take one face from each, without detecting it."""
    aligned_landmarks: tuple[float, ...] = ()
    """Where their five landmarks lie: ten shares of the width and height. Default: fitted. `[]` takes each whole."""
    labels: str = ""
    """A CSV file that gives the person, spectrum, pose, lighting or split of each file or person."""
    pattern: str = ""
    """How paths give those labels, such as `{person}/{spectrum}_{pose}_*`."""
    licence: str = ""
    """The terms under which the photos may be used. Approval asks for them."""
    collection: str = ""
    """Folders imported under one collection name share their people. Otherwise `s1` in two folders is two people."""
    min_confidence: float = Field(0.6, gt=0, lt=1)
    """The least detector confidence of a face."""
    min_face_px: float = Field(24, ge=0)
    """The least longer side of a face's box."""
    max_megapixels: float = Field(MAX_MEGAPIXELS, gt=0, le=175)
    """Larger pictures, captures too, are refused before they are decoded."""

    @field_validator("aligned_landmarks")
    @classmethod
    def _five_points(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in (0, 10):
            raise ValueError("give ten numbers, or none")
        return values
