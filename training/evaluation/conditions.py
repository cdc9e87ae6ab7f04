"""Harder conditions to test under."""

from dataclasses import dataclass

import numpy as np

from facemill.pipelines.faces.face import Image
from facemill.pipelines.variants.render import curve_variant, low_res_variant
from facemill.pipelines.variants.settings import CurveSettings


@dataclass(frozen=True)
class Condition:
    dark: bool = False
    """DeFFace's noise-free darkening, drawn anew for each picture."""
    resolution_px: int | None = None
    seed: int = 0

    def apply(self, crop_bgr: Image, place: int) -> Image:
        """`place` tells the pictures of one test apart, so that each is darkened alike on every run."""
        if self.dark:
            crop_bgr = curve_variant(crop_bgr, np.random.default_rng([self.seed, place]), CurveSettings())[0]
        if self.resolution_px and self.resolution_px < len(crop_bgr):
            crop_bgr = low_res_variant(crop_bgr, self.resolution_px)[0]
        return crop_bgr


AS_IS = Condition()
