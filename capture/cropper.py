"""From a captured still to its crops and 68 points."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from facemill.capture.landmarks import disagreement, points68
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.photos.central import Central
from facemill.pipelines.photos.cropper import PhotoCropper
from facemill.pipelines.photos.job import DroppedError
from facemill.pipelines.photos.plan import Shot
from facemill.pipelines.photos.regions import POINTS_KEY
from facemill.pipelines.photos.still import Still, UnreadableError
from facemill.storage.sample import Sample

BORROWED_KEY = "landmarks_borrowed"


@dataclass(frozen=True)
class CaptureCropper:
    photos: PhotoCropper
    max_landmark_error: float

    @property
    def max_megapixels(self) -> float:
        return self.photos.max_megapixels

    def samples(self, still: Still, shot: Shot) -> list[Sample]:
        details: dict[str, object] = {}
        try:
            central, points = self._confirmed(still)
        except DroppedError:
            if not (borrowed := self._borrowed(still, shot)):
                raise
            central, points = borrowed
            details[BORROWED_KEY] = True
        samples = self.photos.crop(still, central)
        for sample in samples:
            sample.details = json.dumps(details | {POINTS_KEY: points.round(1).ravel().tolist()})
        return samples

    def _confirmed(self, still: Still) -> tuple[Central, Floats]:
        central = self.photos.find(still)
        points = points68(still, central.face)
        if disagreement(points, central.face) > self.max_landmark_error:
            raise DroppedError("not confirmed by the 68 landmarks", "capture.max_landmark_error")
        return central, points

    def _borrowed(self, still: Still, shot: Shot) -> tuple[Central, Floats] | None:
        """Nothing was detected in this picture, so its confidence is 0, which puts it first in a review."""
        for path in shot.donors:
            with suppress(DroppedError, UnreadableError):
                donor = Still(path, self.max_megapixels)
                if (donor.width, donor.height) == (still.width, still.height):
                    central, points = self._confirmed(donor)
                    return replace(central, face=replace(central.face, confidence=0.0)), points
        return None
