import cv2
import numpy as np
import pytest
from skimage.transform import SimilarityTransform

from facemill.pipelines.faces.crops import TEMPLATE, alignment, make_crop
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.quality import estimate_pose, measure
from facemill.pipelines.faces.settings import CropSettings

WHITE = ArrayPicture(np.full((1000, 1200, 3), 255, np.uint8))


def face_at(left, top):
    return Face(np.array([left, top, left + 370, top + 505.0]), TEMPLATE * 4 + [left - 40, top], 0.9)


@pytest.mark.parametrize("seed", range(5))
def test_alignment_is_the_least_squares_similarity(seed):
    landmarks = TEMPLATE * 3 + np.random.default_rng(seed).normal(50, 9, (5, 2))
    reference = SimilarityTransform.from_estimate(landmarks, TEMPLATE + 0.5)
    assert np.allclose(alignment(landmarks), reference.params[:2])


@pytest.mark.parametrize("name", ["aligned", "tight", "square", "wide"])
def test_the_transform_says_where_a_source_pixel_lands(name):
    image = np.zeros((1000, 1200, 3), np.uint8)
    image[440:460, 590:610] = 255
    crop = make_crop(ArrayPicture(image), face_at(400, 200), name, CropSettings())
    moments = cv2.moments(crop.image_bgr[..., 0])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert np.allclose(centre, crop.transform @ [600, 450, 1], atol=0.3)
    assert crop.transform[0, 0] == pytest.approx(crop.transform[1, 1])


@pytest.mark.parametrize(
    ("name", "left", "share"),
    [("tight", 400, 135 / 505), ("square", 400, 0), ("square", -100, 0.33), ("wide", 0, 0.18)],
)
def test_the_padded_share_is_what_is_black(name, left, share):
    crop = make_crop(WHITE, face_at(left, 200), name, CropSettings())
    assert crop.padded_share == pytest.approx(share, abs=0.01)
    assert (crop.image_bgr < 128).mean() == pytest.approx(share, abs=0.015)


def test_fine_patterns_do_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (1000, 600))[..., None].repeat(3, axis=2)
    assert make_crop(ArrayPicture(stripes), face_at(400, 200), "aligned", CropSettings()).image_bgr.std() < 25


def test_sharpness_falls_with_blur_and_not_with_darkness():
    image = cv2.resize(np.random.default_rng(0).integers(0, 255, (28, 28, 3), np.uint8), (112, 112))
    assert measure(image // 4).sharpness == pytest.approx(measure(image).sharpness, rel=0.05)
    assert measure(cv2.GaussianBlur(image, (0, 0), 3)).sharpness < 0.5 * measure(image).sharpness


def test_pose_follows_the_nose():
    assert estimate_pose(TEMPLATE).name == "frontal"
    turned = TEMPLATE.copy()
    turned[2, 0] += 12
    assert estimate_pose(turned).name == "left"
    assert estimate_pose(turned[[1, 0, 2, 4, 3]] * [-1, 1]).yaw_deg == pytest.approx(
        -estimate_pose(turned).yaw_deg, abs=0.1
    )
