"""Reading a still picture as it is displayed, at no more than the resolution that is asked of it."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, ImageOps, UnidentifiedImageError
from PIL import Image as Pillow

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.photos.settings import MAX_MEGAPIXELS

_FORMATS = ("JPEG", "PNG", "PPM", "TIFF", "BMP", "WEBP", "GIF", "AVIF", "JPEG2000", "HEIF")
_FIRST_SIDE_PX = 448
"""The least shorter side of the first decode. Decoding costs nearly the same below this, and one is usually enough."""

pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Pillow.DecompressionBombWarning)  # `Still` has a limit of its own


class UnreadableError(FacemillError):
    """The file is not a picture that can be used. The message is the reason alone, with no path."""


class TooLargeError(UnreadableError):
    pass


class Still:
    """A `Picture` from a file or its bytes. A JPEG is decoded at up to an eighth of its size, and again if need be.

    Opening reads the header only, so damage may raise `UnreadableError` later, when pixels are first asked for.
    """

    def __init__(self, file: Path | bytes, max_megapixels: float = MAX_MEGAPIXELS) -> None:
        self._file = file
        self._decoded: ArrayPicture | None = None
        with self._opened() as image:
            self.codec = (image.format or "").lower()
            if image.width * image.height > max_megapixels * 1e6:
                raise TooLargeError(f"it has {image.width}x{image.height} pixels, over {max_megapixels:g} megapixels")
            self._reducible = self.codec in ("jpeg", "mpo")
            if self._reducible and min(image.size) >= 2 * _FIRST_SIDE_PX:
                turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                self.width, self.height = image.size[::-1] if turned else image.size
            else:
                self._decoded, self._reducible = ArrayPicture(self._stretched(_bgr(image))), False
                self.width, self.height = self._decoded.width, self._decoded.height

    def patch(self, box_xyxy: Floats, scale: float) -> tuple[Image, Floats]:
        return self._at(scale).patch(box_xyxy, scale)

    def whole(self) -> Image:
        """All the pixels, as BGR."""
        return self._at(1).image_bgr

    def _at(self, scale: float) -> ArrayPicture:
        scale = min(1, max(scale, _FIRST_SIDE_PX / min(self.width, self.height)))
        if not self._decoded or (self._reducible and self._decoded.image_bgr.shape[1] < int(self.width * scale)):
            with self._opened() as image:
                image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
                self._decoded = ArrayPicture(_bgr(image), (self.width, self.height))
        return self._decoded

    def _stretched(self, image_bgr: Image) -> Image:
        """A sensor's 8, 10 or 12 bits in a 16-bit file are black until they are scaled by their own depth."""
        if self.codec not in ("tiff", "png") or image_bgr.max() > 16:
            return image_bgr
        data = self._file if isinstance(self._file, bytes) else self._file.read_bytes()
        deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if deep is None or deep.dtype != np.uint16 or deep.max() >= 1 << 12 or deep.shape != image_bgr.shape:
            return image_bgr
        white = next(2**bits - 1 for bits in (8, 10, 12) if deep.max() < 2**bits)
        return np.asarray(cv2.convertScaleAbs(deep, alpha=255 / white), np.uint8)

    @contextmanager
    def _opened(self) -> Iterator[Pillow.Image]:
        file = io.BytesIO(self._file) if isinstance(self._file, bytes) else self._file
        try:
            with Pillow.open(file, formats=_FORMATS) as image:
                yield image
        except UnidentifiedImageError as error:
            raise UnreadableError("it is not a JPEG, PNG, PGM, TIFF, BMP, WebP, GIF, AVIF or HEIC picture") from error
        except Pillow.DecompressionBombError as error:
            raise TooLargeError("it has too many pixels to be opened safely") from error
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
            raise UnreadableError(getattr(error, "strerror", None) or f"it is damaged: {error}") from error


def _bgr(image: Pillow.Image) -> Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these to 255
        values = np.asarray(image)
        scale = (255 if values.max() <= 1 else 1) if image.mode == "F" else 1 / 257
        image = Pillow.fromarray(np.rint(values * scale).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Pillow.alpha_composite(Pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return np.frombuffer(image.tobytes("raw", "BGR"), np.uint8).reshape(image.height, image.width, 3)
