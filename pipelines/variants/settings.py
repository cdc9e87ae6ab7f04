"""Settings of low-light and low-resolution variants."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from facemill.common.settings import Section


def _listed(given: object) -> object:
    """`16,32` and a lone number are lists too."""
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return [given] if isinstance(given, int | float) else given


def _ends(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) not in (1, 2) or not 0 <= numbers[0] <= numbers[-1] <= 100:
        raise ValueError("give one number, or the lowest and the highest, from 0 to 100")
    return numbers[0], numbers[-1]


Range = Annotated[tuple[float, ...], BeforeValidator(_listed), AfterValidator(_ends)]
Side = Annotated[int, Field(ge=4, le=512)]
Preset = Annotated[Literal["A", "B", "C"], BeforeValidator(lambda name: str(name).upper())]

PRESET_GAMMAS = {"A": (1.5, 3.5), "B": (2.0, 4.0), "C": (1.0, 3.0)}


class CurveSettings(Section):
    """DeFFace's darkening, `beta * (alpha * I) ** gamma`. Each picture draws its values evenly from these ranges."""

    preset: Preset = "A"
    """The paper's range of gamma: A is 1.5 to 3.5, B is 2 to 4, and C is 1 to 3."""
    alpha: Range = (0.9, 1.0)
    """The factor before the power."""
    beta: Range = (0.5, 1.0)
    """The factor after the power."""
    gamma: Range | None = None
    """The power. Default: the preset's range."""


class SensorSettings(Section):
    """A camera short of light. Each picture draws its values evenly from these ranges."""

    stops: Range = (4.0, 8.0)
    """How many times the light is halved."""
    regained: Range = (0.3, 0.8)
    """The share of those stops that the camera's gain makes up for."""
    read_noise_e: Range = (1.5, 4.0)
    """Standard deviation of the read noise, in electrons."""
    full_well_e: float = Field(4000, ge=1)
    """Electrons that a white pixel collects in full light."""


class VariantSettings(Section):
    """What `facemill augment` makes. With neither `low_light` nor `low_res`, it makes low-light variants."""

    low_light: bool = False
    """Make a dark variant of each sample."""
    model: Literal["sensor", "curve"] = "sensor"
    """How to darken: a noisy sensor, or DeFFace's noise-free curve."""
    low_res: Annotated[tuple[Side, ...], BeforeValidator(_listed)] = ()
    """Make a variant of each sample at each of these sides, in pixels."""
    people: int | None = Field(None, ge=1)
    """Take this many people only. DeFFace takes 2,500."""
    images_each: int | None = Field(None, ge=1)
    """Take this many pictures of each person, and leave out people who have fewer. DeFFace takes 8."""
    seed: int = Field(0, ge=0)
    """Another seed gives another selection, and further dark variants."""
    curve: CurveSettings = Field(default_factory=CurveSettings)
    sensor: SensorSettings = Field(default_factory=SensorSettings)
