"""The files of a recorded session: one consent record for each subject, and a sidecar for each shot."""

from datetime import date, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from facemill.common.errors import UsageError
from facemill.common.text import read_text
from facemill.storage.purposes import scope_fault, today


class Consent(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    subject: str = ""
    reference: str = ""
    """Where the signed form can be found."""
    scope: str = ""
    """What the pictures may be used for."""
    expires: date | None = None
    """The last day on which it holds, in UTC."""
    withdrawn: bool = False

    def fault(self, required_scope: str = "") -> str:
        """Why this consent does not hold today, or nothing if it does."""
        if self.withdrawn:
            return "consent was withdrawn"
        if lacking := [name for name in ("reference", "scope", "expires") if not getattr(self, name)]:
            return f"the consent record has no {' or '.join(lacking).replace('expires', 'expiry date')}"
        if self.expires and self.expires < today():
            return f"consent expired on {self.expires}"
        return scope_fault(self.scope, required_scope)


class Exposure(BaseModel):
    """What the camera reported for a frame."""

    exposure_us: int
    analogue_gain: float
    colour_gains: tuple[float, float]
    """Red and blue."""


class Sidecar(BaseModel):
    """Written after its picture, so a shot that has one is whole. EXIF says nothing of filters or tuning."""

    spectrum: str
    pose: str = ""
    lighting: str = ""
    sensor: str = ""
    tuning_file: str = ""
    exposure: Exposure | None = None
    lens_position: float | None = None
    """In dioptres, which is one over the distance in metres. None for a camera with a fixed focus."""
    faults: list[str] = []
    """What the recorder warned of, in a shot that the operator kept."""
    taken: datetime | None = None
    sha256: str = ""
    """Of the picture."""


R = TypeVar("R", Consent, Sidecar)


def read_record(kind: type[R], path: Path) -> R:
    try:
        return kind.model_validate_json(read_text(path))
    except ValidationError as error:
        raise UsageError(f"{path} is damaged: {_cause(error)}") from error


def _cause(error: ValidationError) -> str:
    fault = error.errors()[0]
    return " ".join([*map(str, fault["loc"]), fault["msg"]])
