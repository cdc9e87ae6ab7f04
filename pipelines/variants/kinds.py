"""The kinds of variant that the settings ask for, and how each is named, seeded and made."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facemill.pipelines.faces.face import Image
from facemill.pipelines.variants.render import Parameters, curve_variant, low_res_variant, sensor_variant
from facemill.pipelines.variants.settings import PRESET_GAMMAS, CurveSettings, SensorSettings, VariantSettings


@dataclass(frozen=True)
class VariantKind:
    name: str
    """For the `variant` column."""
    method: CurveSettings | SensorSettings | int
    """How to darken, or the side to shrink to."""
    seed: int = 0

    @cached_property
    def suffix(self) -> str:
        """What a variant's key adds to its parent's. Other settings give another key, and so another variant."""
        if isinstance(self.method, int):
            return f"-{self.name}"
        settings = self.method.model_dump_json(exclude={"preset"})
        return f"-{self.name}_{hashlib.sha256(f'{settings}{self.seed}'.encode()).hexdigest()[:6]}"

    def render(self, image: Image, parent_key: str) -> tuple[Image, Parameters]:
        if isinstance(self.method, int):
            return low_res_variant(image, self.method)
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(f"{parent_key}{self.suffix}".encode()).digest()[:16]))
        if isinstance(self.method, CurveSettings):
            return curve_variant(image, rng, self.method)
        return sensor_variant(image, rng, self.method)

    def suits(self, width: int) -> bool:
        return not isinstance(self.method, int) or self.method < width


def kinds_of(settings: VariantSettings) -> list[VariantKind]:
    kinds = [VariantKind(f"low_res_{side}", side) for side in sorted(set(settings.low_res))]
    if kinds and not settings.low_light:
        return kinds
    if settings.model == "sensor":
        return [VariantKind("low_light", settings.sensor, settings.seed), *kinds]
    curve = settings.curve.model_copy(update={"gamma": settings.curve.gamma or PRESET_GAMMAS[settings.curve.preset]})
    return [VariantKind("low_light_curve", curve, settings.seed), *kinds]
