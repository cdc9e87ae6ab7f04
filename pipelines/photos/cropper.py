"""From an imported photo to its crops."""

from collections.abc import Mapping
from dataclasses import dataclass

from facemill.pipelines import thresholds
from facemill.pipelines.faces.crops import make_crop
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.filters import NO_PLUGINS, Filter, Plugins, min_size
from facemill.pipelines.faces.models import Models
from facemill.pipelines.faces.picture import Picture
from facemill.pipelines.faces.quality import NON_FACE, measure, non_face_score
from facemill.pipelines.faces.samples import CandidateFace
from facemill.pipelines.faces.settings import CropSettings
from facemill.pipelines.photos.central import Central, central_face
from facemill.pipelines.photos.framing import whole_face
from facemill.pipelines.photos.job import DroppedError
from facemill.pipelines.photos.plan import LabelledPhoto
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.photos.still import Still
from facemill.storage.sample import Sample

NO_FACE = "showing no face"
FACE_SETTINGS = {"min_confidence", "min_face_px"}
"""The settings of `PhotoSettings` that decide which face is taken."""
_LABELS = ("spectrum", "lighting", "pose")


@dataclass(frozen=True)
class PhotoCropper:
    photos: PhotoSettings
    crops: CropSettings
    models: Models | None
    """None where the pictures are aligned already."""
    plugins: Plugins = NO_PLUGINS

    @property
    def max_megapixels(self) -> float:
        return self.photos.max_megapixels

    @property
    def checks(self) -> dict[str, Filter]:
        small = min_size(self.photos.min_face_px, "showing too small a face")
        return {"photos.min_face_px": small} if self.models else {}

    def samples(self, still: Still, item: LabelledPhoto) -> list[Sample]:
        central = self.find(still)
        if self.models and self._is_no_person(still, central.face, self.models):
            raise DroppedError("showing no clear human face", "photos.min_confidence")
        return self.crop(still, central, item)

    def _is_no_person(self, picture: Picture, face: Face, models: Models) -> bool:
        """An animal, a cartoon or a pattern: a weak detection in good light, which the embedder does not vouch for."""
        if face.confidence >= thresholds.PHOTO_CLEAR_CONFIDENCE:
            return False
        aligned = (crop := make_crop(picture, face, "aligned", CropSettings())).image_bgr
        if measure(aligned).exposure < thresholds.WELL_LIT or 1 - crop.padded_share < thresholds.MOSTLY_SHOWN:
            return False
        quality = load_embedder(models.embedder, models.device).embed_with_quality(aligned)[1] if models.embedder else 1
        least = self.photos.min_confidence
        return (
            non_face_score(face.confidence, least + (1 - least) * thresholds.PHOTO_SURE_CONFIDENCE, quality) > NON_FACE
        )

    def find(self, picture: Picture) -> Central:
        if self.models is None:
            return Central(whole_face(picture, self.photos.aligned_landmarks), 0)
        detector = load_detector(self.models.detector, self.models.device)
        if not (central := central_face(detector, picture, self.photos.min_confidence)):
            raise DroppedError(NO_FACE, "photos.min_confidence")
        return central

    def crop(
        self, picture: Picture, central: Central, item: LabelledPhoto, details: Mapping[str, object] | None = None
    ) -> list[Sample]:
        """The samples of a face that passes the filters."""
        labels = {name: item.photo.labels[name] for name in _LABELS if name in item.photo.labels}
        doubt = round(max(1 - central.face.confidence, central.rivalry), 3)
        face = CandidateFace(picture, central.face, self.crops, source_id=item.source.source_id, doubt=doubt, **labels)
        if drop := self.plugins.first_drop(face, self.checks):
            raise DroppedError(*drop)
        return self.plugins.samples(face, details)
