"""From an imported photo to its crops."""

from dataclasses import dataclass

import numpy as np

from facemill.pipelines.faces.crops import TEMPLATE, TEMPLATE_PX
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.models import Models
from facemill.pipelines.faces.picture import Picture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.pipelines.photos.central import Central, central_face
from facemill.pipelines.photos.job import DroppedError
from facemill.pipelines.photos.plan import Shot
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.photos.still import Still
from facemill.storage.sample import Sample

NO_FACE = "showing no face"
FACE_SETTINGS = {"min_confidence", "min_face_px"}
"""The settings of `PhotoSettings` that decide which face is taken."""


@dataclass(frozen=True)
class PhotoCropper:
    photos: PhotoSettings
    crops: CropSettings
    models: Models | None
    """None where the pictures are aligned already."""

    @property
    def max_megapixels(self) -> float:
        return self.photos.max_megapixels

    def samples(self, still: Still, shot: Shot) -> list[Sample]:
        return self.crop(still, self.find(still))

    def find(self, picture: Picture) -> Central:
        if self.models is None:
            return Central(whole_face(picture), 0)
        detector = load_detector(self.models.detector, self.models.device)
        if not (central := central_face(detector, picture, self.photos.min_confidence)):
            raise DroppedError(NO_FACE, "photos.min_confidence")
        if central.face.size_px < self.photos.min_face_px:
            raise DroppedError("showing too small a face", "photos.min_face_px")
        return central

    def crop(self, picture: Picture, central: Central) -> list[Sample]:
        samples = face_samples(picture, central.face, self.crops)
        for sample in samples:
            sample.doubt = max(sample.doubt, round(central.rivalry, 3))
        return samples


def whole_face(picture: Picture) -> Face:
    """A face that is the whole picture. Its landmarks are nominal: those that make the aligned crop show all of it."""
    size = np.array([picture.width, picture.height], float)
    side = size.max()
    return Face(np.r_[0, 0, size], (TEMPLATE + 0.5) * side / TEMPLATE_PX - (side - size) / 2, 1.0)
