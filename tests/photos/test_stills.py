from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from facemill.pipelines.faces.crops import align
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.photos.central import central_face
from facemill.pipelines.photos.still import Still, TooLargeError, UnreadableError
from tests.photos.support import EYES, portrait, put


@pytest.fixture(params=["yuface", pytest.param("yunet", marks=pytest.mark.shared)])
def detector(request):
    return load_detector(request.param)


def bgr(picture):
    return np.asarray(picture.convert("RGB"))[:, :, ::-1].copy()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "CMYK"),
        ("a.tif", "CMYK"),
        ("a.png", "RGBA"),
        ("a.webp", "RGB"),
        ("a.bmp", "RGB"),
        ("a.pgm", "L"),
        ("a.png", "LA"),
        ("a.gif", "L"),
    ],
)
def test_formats_give_the_same_pixels(tmp_path, name, mode):
    picture = portrait().convert(mode)
    assert np.abs(Still(put(tmp_path / name, picture)).whole() - bgr(picture).astype(int)).mean() < 4


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, name):
    grey = np.asarray(portrait().convert("L"))
    assert (Still(put(tmp_path / name, Image.fromarray(grey.astype(np.uint16) * 257))).whole()[..., 0] == grey).all()


def test_what_is_transparent_stays_hidden(tmp_path):
    picture = portrait()
    picture.putalpha(0)
    assert (Still(put(tmp_path / "a.png", picture)).whole() == 255).all()


@pytest.mark.parametrize("size", [(250, 200), (1250, 1000)])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, size):
    exif = Image.Exif()
    exif[0x112] = orientation
    path = put(tmp_path / "a.jpg", portrait().resize(size), exif=exif)
    still, shown = Still(path), ImageOps.exif_transpose(Image.open(path))
    assert (still.width, still.height) == shown.size
    assert (still.whole() == bgr(shown)).all()


def test_damage_and_excess_are_named(tmp_path):
    data = put(tmp_path / "a.jpg", 0).read_bytes()
    with pytest.raises(UnreadableError, match="damaged"):
        Still(data[: len(data) // 2]).whole()
    with pytest.raises(UnreadableError, match="not a JPEG"):
        Still(b"<html>")
    with pytest.raises(TooLargeError, match="250x250"):
        Still(data[: len(data) // 2], max_megapixels=0.05)


def test_a_full_size_magenta_still_is_decoded_once_at_a_quarter(tmp_path, detector, monkeypatch):
    scale, grey = 10, np.asarray(portrait().convert("L"))[..., None]
    canvas = Image.new("RGB", (3280, 2464), (90, 30, 100))
    canvas.paste(Image.fromarray((grey * [1, 0.4, 1]).astype(np.uint8)).resize((250 * scale,) * 2), (300, 0))
    path, decoded, load = put(tmp_path / "a.jpg", canvas), [], ImageFile.ImageFile.load
    monkeypatch.setattr(
        ImageFile.ImageFile, "load", lambda self: (self.tile and decoded.append(self.size), load(self))[1]
    )
    face = central_face(detector, still := Still(path)).face
    align(still, face)
    assert np.abs(face.landmarks[:2] - (EYES * scale + [300, 0])).max() < 0.07 * face.size_px
    assert 1000 < face.size_px < 1400
    assert decoded == [(820, 616)]


def test_a_close_up_that_fills_the_picture_is_found(detector):
    face = central_face(detector, ArrayPicture(bgr(portrait().crop((70, 62, 180, 172)).resize((1200, 1200))))).face
    assert np.abs(face.landmarks[:2] - (EYES - [70, 62]) * 1200 / 110).max() < 90


@pytest.mark.parametrize("side", [250, 90])
def test_the_central_face_wins_over_a_larger_one(detector, side):
    canvas = Image.new("RGB", (1000, 600), "grey")
    canvas.paste(portrait().resize((360, 360)), (0, 100))
    canvas.paste(portrait().resize((side, side)), (500 - side // 2, 300 - side // 2))
    central = central_face(detector, ArrayPicture(bgr(canvas)))
    assert abs(central.face.centre[0] - 500) < 20
    assert central.rivalry == 0


def test_two_faces_equally_central_are_in_doubt(detector):
    canvas = Image.new("RGB", (500, 250))
    canvas.paste(portrait(), (0, 0))
    canvas.paste(portrait(), (250, 0))
    assert central_face(detector, ArrayPicture(bgr(canvas))).rivalry > 0.8


def test_a_very_dark_face_is_found(detector):
    face = central_face(detector, ArrayPicture(bgr(portrait()) // 24)).face
    assert np.abs(face.landmarks[:2] - EYES).max() < 8


@pytest.mark.parametrize(("bits", "shape"), [(10, (40, 40)), (12, (40, 40, 3))])
def test_a_sensors_few_bits_in_a_16_bit_tiff_are_not_black(tmp_path, bits, shape):
    cv2.imwrite(str(tmp_path / "raw.tif"), np.full(shape, 3 * 2 ** (bits - 2), np.uint16))
    assert Still(tmp_path / "raw.tif").whole().mean() == pytest.approx(191, abs=1)


def test_a_heic_picture_is_read_as_it_is_displayed():
    picture = Still(Path(__file__).with_name("turned.heic")).whole()  # red beside blue, to be turned clockwise
    assert picture.shape == (96, 64, 3)
    assert (picture[10, 32].argmax(), picture[85, 32].argmax()) == (2, 0)
