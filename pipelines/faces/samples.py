"""From a face to its samples."""

from collections.abc import Sequence

from facemill.pipelines.faces.crops import TEMPLATE_PX, Crop, align, encode_jpeg, make_crop
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import Picture
from facemill.pipelines.faces.quality import Quality, estimate_pose, measure
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.sample import Sample


def face_samples(
    picture: Picture, face: Face, settings: CropSettings, measured: tuple[Crop, Quality] | None = None
) -> list[Sample]:
    """One sample for each kind of crop. The caller gives them their keys and labels.

    `measured` is the result of `measure_face`, for a caller that has it already.
    """
    aligned, quality = measured or measure_face(picture, face, settings)
    crops = [aligned if name == "aligned" else make_crop(picture, face, name, settings) for name in settings.kinds]
    return crop_samples(crops, face, quality, settings.jpeg_quality)


def measure_face(picture: Picture, face: Face, settings: CropSettings) -> tuple[Crop, Quality]:
    aligned = make_crop(picture, face, "aligned", settings)
    return aligned, measure(aligned.image_bgr if settings.aligned_px == TEMPLATE_PX else align(picture, face))


def crop_samples(crops: Sequence[Crop], face: Face, quality: Quality, jpeg_quality: int) -> list[Sample]:
    pose = estimate_pose(face.landmarks)
    return [
        Sample(
            image=encode_jpeg(crop.image_bgr, jpeg_quality),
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
        for crop in crops
    ]
