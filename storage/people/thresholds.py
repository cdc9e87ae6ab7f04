"""The cosines from which two labels are one person. `python -m benchmarks.linking` measures their errors."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

# All are SFace's. Another embedder's lie the same share of the way from its own threshold to 1.
_SFACE = 0.363
_JOIN = 0.56
"""Among up to `_FEW` faces."""
_JOIN_UNDER_ONE_NAME = 0.5
_FEW = 100
_PER_TENFOLD = 0.055
"""On LFW a cosine this much higher has a tenth of the false matches, so each face's risk stays as the dataset grows."""
_LIKELY_GAP = 0.12
_RIVAL_GAP = 0.05
_PROFILE_MARGIN = 0.18
"""Strangers look alike in profile, and on the London set far more so if they are Black."""
_PROFILE_FROM_DEG, _PROFILE_TO_DEG = 15, 60

_USUAL_BACKGROUND = 0.2
"""Of a face's cosines with strangers, the upper quartile stays below this on ordinary photos."""

PROFILE_DEG = 45


@dataclass(frozen=True)
class Thresholds:
    same_person_cosine: float
    """The embedder's own."""

    def join(self, faces: int, *, under_one_name: bool = False) -> float:
        """For a search among this many faces."""
        least = _JOIN_UNDER_ONE_NAME if under_one_name else _JOIN
        return self.same_person_cosine + self.scaled(least - _SFACE + _PER_TENFOLD * math.log10(max(faces / _FEW, 1)))

    @property
    def likely_gap(self) -> float:
        """A match that falls this far short of a join, or less, is likely."""
        return self.scaled(_LIKELY_GAP)

    @property
    def rival_gap(self) -> float:
        return self.scaled(_RIVAL_GAP)

    def profile_margin(self, turn_deg: npt.NDArray[np.floating]) -> npt.NDArray[np.floating]:
        """How much more a pair needs, by the lesser turn of its two faces."""
        return np.asarray(np.interp(turn_deg, [_PROFILE_FROM_DEG, _PROFILE_TO_DEG], [0, self.scaled(_PROFILE_MARGIN)]))

    def calibrated(
        self, cosines: npt.NDArray[np.floating], background: npt.NDArray[np.floating]
    ) -> npt.NDArray[np.floating]:
        """As if among ordinary photos. To a model all sketches look alike, as do dark or misaligned faces."""
        usual = self.same_person_cosine + self.scaled(_USUAL_BACKGROUND - _SFACE)
        return np.asarray(1 - (1 - cosines) * (1 - usual) / (1 - background.clip(usual, 0.99)))

    def scaled(self, sface_difference: float) -> float:
        return sface_difference * (1 - self.same_person_cosine) / (1 - _SFACE)
