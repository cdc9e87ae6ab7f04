"""From a face to its samples."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from facemill.pipelines.faces.crops import TEMPLATE_PX, Crop, align, encode_jpeg, make_crop
from facemill.pipelines.faces.face import Face, Image
from facemill.pipelines.faces.picture import Picture
from facemill.pipelines.faces.quality import Quality, estimate_pose, measure
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.sample import Sample

_UNKNOWN_YET = {"key", "shot", "tracklet_id", "identity_id", "split", "details"}


class CandidateFace:
    """A detected face on its way to becoming samples: what filters and value plug-ins are given.

    The columns of its aligned sample are its attributes, such as `yaw_deg`. Nothing is cropped or measured until it is
    asked for. `columns` are those that the caller knows, such as `source_id` and `time_s`.
    """

    def __init__(self, frame: Picture, detection: Face, settings: CropSettings, **columns: Any) -> None:
        self.frame, self.detection, self._settings, self._columns = frame, detection, settings, columns

    @cached_property
    def aligned(self) -> Crop:
        return make_crop(self.frame, self.detection, "aligned", self._settings)

    @cached_property
    def template_bgr(self) -> Image:
        """The aligned crop at 112 px, whatever size is stored."""
        return self.aligned.image_bgr if self._settings.aligned_px == TEMPLATE_PX else align(self.frame, self.detection)

    @cached_property
    def quality(self) -> Quality:
        return measure(self.template_bgr)

    @property
    def image(self) -> Image:
        """A copy of the aligned crop: RGB, height x width x 3."""
        return self.aligned.image_bgr[:, :, ::-1].copy()

    def measured(self) -> "CandidateFace":
        """Read the frame now, so that a fault in it is not taken for that of the plug-in that asks for a column."""
        _ = self._row
        return self

    def __getattr__(self, name: str) -> Any:
        if name in _UNKNOWN_YET:
            raise AttributeError(f"A face has no {name} yet: that is worked out after the filters.")
        if name not in Sample.__dataclass_fields__:
            raise AttributeError(f"A face has no column '{name}'.")
        return getattr(self._row, name)

    def samples(self, details: str = "") -> list[Sample]:
        """One sample for each kind of crop. The caller gives them their keys and labels."""
        frame, face, settings = self.frame, self.detection, self._settings
        crops = [
            self.aligned if name == "aligned" else make_crop(frame, face, name, settings) for name in settings.kinds
        ]
        made = (_sample(crop, face, self.quality, encode_jpeg(crop.image_bgr, settings.jpeg_quality)) for crop in crops)
        return [replace(sample, **self._columns, details=details) for sample in made]

    @cached_property
    def _row(self) -> Sample:
        return replace(_sample(self.aligned, self.detection, self.quality, b""), **self._columns)


def face_samples(picture: Picture, face: Face, settings: CropSettings) -> list[Sample]:
    """The samples of a face that no filter has to judge."""
    return CandidateFace(picture, face, settings).samples()


def _sample(crop: Crop, face: Face, quality: Quality, jpeg: bytes) -> Sample:
    pose = estimate_pose(face.landmarks)
    return Sample(
        image=jpeg,
        crop=crop.name,
        pose=pose.name,
        box_xyxy=face.box_xyxy.astype(float).round(2).tolist(),
        landmarks=face.landmarks.astype(float).round(2).ravel().tolist(),
        confidence=round(face.confidence, 3),
        doubt=round(1 - face.confidence, 3),
        face_px=round(face.size_px, 1),
        sharpness=round(quality.sharpness, 4),
        exposure=round(quality.exposure, 3),
        dynamic_range=round(quality.dynamic_range, 3),
        yaw_deg=round(pose.yaw_deg, 1),
        pitch_deg=round(pose.pitch_deg, 1),
        roll_deg=round(pose.roll_deg, 1),
        transform=crop.transform.round(6).ravel().tolist(),
        padded_share=round(crop.padded_share, 3),
        width=crop.image_bgr.shape[1],
        height=crop.image_bgr.shape[0],
    )
