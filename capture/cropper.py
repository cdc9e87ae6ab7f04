"""From a captured still to its crops and 68 points."""

from contextlib import suppress
from dataclasses import dataclass, replace

from facemill.capture.landmarks import agrees_with, points68
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.faces.filters import first_drop
from facemill.pipelines.faces.samples import CandidateFace
from facemill.pipelines.photos.central import Central
from facemill.pipelines.photos.cropper import PhotoCropper
from facemill.pipelines.photos.job import DroppedError
from facemill.pipelines.photos.plan import LabelledPhoto
from facemill.pipelines.photos.regions import POINTS_KEY
from facemill.pipelines.photos.still import Still, UnreadableError
from facemill.storage.sample import Sample

BORROWED_KEY = "landmarks_borrowed"


@dataclass(frozen=True)
class CaptureCropper:
    photos: PhotoCropper
    max_landmark_error: float
    borrow_landmarks: bool = False

    @property
    def max_megapixels(self) -> float:
        return self.photos.max_megapixels

    def samples(self, still: Still, shot: LabelledPhoto) -> list[Sample]:
        details: dict[str, object] = {}
        try:
            central, points = self._confirmed(still)
        except DroppedError:
            if not (borrowed := self._borrowed(still, shot)):
                raise
            central, points = borrowed
            details[BORROWED_KEY] = True
        return self.photos.crop(still, central, shot, details | {POINTS_KEY: points.round(1).ravel().tolist()})

    def _confirmed(self, still: Still) -> tuple[Central, Floats]:
        """The user's filters come later, since a face that they drop must not be replaced by a borrowed one."""
        central = self.photos.find(still)
        points = points68(still, central.face)
        checks = self.photos.checks | {"capture.max_landmark_error": agrees_with(points, self.max_landmark_error)}
        if drop := first_drop(CandidateFace(still, central.face, self.photos.crops), checks):
            raise DroppedError(*drop)
        return central, points

    def _borrowed(self, still: Still, shot: LabelledPhoto) -> tuple[Central, Floats] | None:
        """Nothing was detected in this picture, so its confidence is 0, which puts it first in a review."""
        for path in shot.donors if self.borrow_landmarks else ():
            with suppress(DroppedError, UnreadableError):
                donor = Still(path, self.max_megapixels)
                if (donor.width, donor.height) == (still.width, still.height):
                    central, points = self._confirmed(donor)
                    return replace(central, face=replace(central.face, confidence=0.0)), points
        return None
