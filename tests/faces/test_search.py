import cv2
import numpy as np
import pytest
from skimage import data

from facemill.common.progress import Progress
from facemill.demo import still
from facemill.pipelines.faces.crops import TEMPLATE, make_crop
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.quality import estimate_pose
from facemill.pipelines.faces.settings import CropSettings
from facemill.pipelines.photos.central import Central, central_face
from facemill.pipelines.photos.importer import import_photos
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from tests.photos.support import InProcess
from tests.support import SHARED


def turned(image, clockwise_deg):
    size = image.shape[1::-1]
    centre = (size[0] - 1) / 2, (size[1] - 1) / 2
    return ArrayPicture(cv2.warpAffine(image, cv2.getRotationMatrix2D(centre, -clockwise_deg, 1), size))


def roll_error(detector, image, degrees):
    rolls = [estimate_pose(central_face(detector, turned(image, d)).face.landmarks).roll_deg for d in (0, degrees)]
    return abs((rolls[1] - rolls[0] - degrees + 180) % 360 - 180)


@pytest.mark.shared
@pytest.mark.parametrize("degrees", [12, -25, 33, 90, 180, 270])
def test_roll_is_the_true_roll(degrees):
    photos = sorted(SHARED.glob("faces/lfw_train/*/*_0002.jpg"))[:40]
    errors = [roll_error(load_detector("yunet"), cv2.imread(str(path)), degrees) for path in photos]
    assert np.median(errors) < 3
    assert np.percentile(errors, 90) < 9


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("name", ["aligned", "tight", "wide"])
def test_every_crop_of_a_face_on_its_side_or_upside_down_is_upright(name, degrees):
    def crop(picture):
        face = central_face(load_detector("yuface"), picture).face
        image = make_crop(picture, face, name, CropSettings()).image_bgr
        return cv2.resize(image, (14, 14), interpolation=cv2.INTER_AREA).ravel()

    assert np.corrcoef(crop(turned(still(0), 0)), crop(turned(still(0), degrees)))[0, 1] > 0.85


@pytest.mark.parametrize("quarters", [1, 3])
def test_a_bystander_does_not_take_the_place_of_a_person_on_their_side(quarters):
    photo = np.full((300, 600, 3), 120, np.uint8)
    photo[22:278, 172:428] = np.rot90(still(0), quarters)
    photo[60:220, 440:600] = cv2.resize(still(1), (160, 160))
    face = central_face(load_detector("yuface"), ArrayPicture(photo)).face
    assert np.allclose(face.centre, (300, 150), atol=25)


@pytest.mark.parametrize(("confidence", "gain", "kept"), [(0.72, 1, False), (0.72, 0.2, True), (0.9, 1, True)])
def test_an_import_drops_a_weak_detection_unless_bad_light_explains_it(tmp_path, monkeypatch, confidence, gain, kept):
    cat = Face(np.array([130, 50, 350, 290.0]), TEMPLATE * 2.2 + [120, 20], confidence)
    monkeypatch.setattr("facemill.pipelines.photos.cropper.central_face", lambda *_: Central(cat, 0))
    (folder := tmp_path / "photos").mkdir()
    cv2.imwrite(str(folder / "cat.png"), (data.chelsea()[:, :, ::-1] * gain).astype(np.uint8))
    settings = load_settings(None, {})
    report = import_photos(folder, Dataset(tmp_path / "d"), settings, settings.photos, InProcess(), Progress())
    assert report.samples == kept


@pytest.mark.shared
def test_a_tight_crop_s_eyes_are_found_where_its_makers_put_them():
    paths = sorted((SHARED / "faces/yaleb").glob("*/*A+000E+00.png"))
    faces = [central_face(load_detector("yunet"), ArrayPicture(cv2.imread(str(path)))).face for path in paths]
    off_px = np.linalg.norm([face.landmarks[:2] - [(35, 43), (130, 43)] for face in faces], axis=2)
    assert np.median(off_px) < 8 and np.quantile(off_px, 0.9) < 16
