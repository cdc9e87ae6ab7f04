"""Harder conditions to test under."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from facemill.pipelines.faces.face import Image
from facemill.pipelines.variants.render import curve_variant, low_res_variant, sensor_variant
from facemill.pipelines.variants.settings import CurveSettings, SensorSettings


@dataclass(frozen=True)
class Condition:
    low_light: Literal["sensor", "curve"] | None = None
    """A noisy sensor or DeFFace's noise-free curve, drawn anew for each picture."""
    resolution_px: int | None = None
    seed: int = 0

    def apply(self, crop_bgr: Image, place: int) -> Image:
        """`place` tells the pictures of one test apart, so that each is darkened alike on every run."""
        if self.low_light == "sensor":
            crop_bgr = sensor_variant(crop_bgr, np.random.default_rng([self.seed, place]), SensorSettings())[0]
        if self.low_light == "curve":
            crop_bgr = curve_variant(crop_bgr, np.random.default_rng([self.seed, place]), CurveSettings())[0]
        if self.resolution_px and self.resolution_px < len(crop_bgr):
            crop_bgr = low_res_variant(crop_bgr, self.resolution_px)[0]
        return crop_bgr


AS_IS = Condition()
