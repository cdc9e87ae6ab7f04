"""The faces of a test as aligned crops, from picture files or from a snapshot."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Protocol, Self, cast

import cv2
import pyarrow as pa

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.crops import TEMPLATE_PX, align
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.face import Image
from facemill.pipelines.faces.models import choose_models
from facemill.pipelines.faces.plugins import Plugin
from facemill.pipelines.faces.settings import Device, ModelSettings
from facemill.pipelines.photos.central import central_face
from facemill.pipelines.photos.framing import Framing, fit_framing, whole_face
from facemill.pipelines.photos.still import Still, UnreadableError
from facemill.storage.consent import Purpose
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Manifest
from facemill.training.evaluation.pairs import Photo
from facemill.training.loader import Images

_REMEMBERED_CROPS = 8192  # 300 MB


class FaceCrops(Protocol):
    """Square BGR crops. Any number of threads may ask at once."""

    def __len__(self) -> int: ...

    def crop(self, place: int) -> Image: ...


class PhotoFaces:
    """The central face of each photo. One that shows none is taken whole, so that no model gains by a missed face."""

    def __init__(self, photos: Sequence[Photo], *, detect: bool = True, models: ModelSettings | None = None) -> None:
        self.photos, self._detect, self._models = photos, detect, models or ModelSettings()
        self.without_face: set[int] = set()
        self.framing: Framing = ()

    @classmethod
    def of_one_set(
        cls, *sides: Sequence[Photo], detect: bool = True, models: ModelSettings | None = None
    ) -> list[Self]:
        """Without `detect`, one transform puts the files of all the sides on the template."""
        faces = [cls(side, detect=detect, models=models) for side in sides]
        if not detect and (files := [photo for side in sides for photo in side if isinstance(photo, Path)]):
            framing = fit_framing(files, faces[0]._models, Manifest())
            for side in faces:
                side.framing = framing
        return faces

    def __len__(self) -> int:
        return len(self.photos)

    @cached_property
    def _detector(self) -> str | Plugin:
        return choose_models(self._models, Manifest(), with_embedder=False).detector

    def crop(self, place: int) -> Image:
        photo = self.photos[place]
        try:
            if isinstance(photo, bytes) or not self._detect:
                return _whole(Still(photo), self.framing)
            crop, found = _central_crop(photo, photo.stat().st_mtime_ns, self._detector, self._models.device)
        except UnreadableError as error:
            name = photo if isinstance(photo, Path) else f"Picture {place + 1:,} of the pairs"
            raise FacemillError(f"{name} cannot be used: {error}.") from error
        if not found:
            self.without_face.add(place)
        return crop


class StoredFaces:
    def __init__(self, snapshot: Snapshot, rows: pa.Table, purpose: Purpose = "") -> None:
        self._images = Images(snapshot, rows, TEMPLATE_PX, cache_mb=0, purpose=purpose)

    def __len__(self) -> int:
        return len(self._images)

    def crop(self, place: int) -> Image:
        return cast(Image, cv2.cvtColor(self._images[[place]][0], cv2.COLOR_RGB2BGR))


def resized(image: Image, side_px: int) -> Image:
    if image.shape[:2] == (side_px, side_px):
        return image
    smaller = min(image.shape[:2]) > side_px
    return cast(
        Image, cv2.resize(image, (side_px, side_px), interpolation=cv2.INTER_AREA if smaller else cv2.INTER_LINEAR)
    )


@lru_cache(_REMEMBERED_CROPS)
def _central_crop(path: Path, _modified_ns: int, detector: str | Plugin, device: Device) -> tuple[Image, bool]:
    """A picture of the template's own size is a crop already, and would only lose by being aligned again."""
    still = Still(path)
    if still.width == still.height == TEMPLATE_PX:
        return still.whole(), True
    if central := central_face(load_detector(detector, device), still):
        return align(still, central.face), True
    return _whole(still), False


def _whole(still: Still, framing: Framing = ()) -> Image:
    """As `facemill import --aligned` stores it."""
    return align(still, whole_face(still, framing))
