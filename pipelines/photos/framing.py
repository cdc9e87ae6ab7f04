"""Where the face lies in a set of pictures that are said to be aligned already, but may be so to another template."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from facemill.pipelines.faces.crops import TEMPLATE, TEMPLATE_PX, align
from facemill.pipelines.faces.detectors import load_detector
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.models import choose_models
from facemill.pipelines.faces.picture import Picture
from facemill.pipelines.faces.quality import measure
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.photos.central import central_face
from facemill.pipelines.photos.still import Still, UnreadableError
from facemill.pipelines.registry import ModelUnavailableError
from facemill.storage.records import Manifest

Framing = tuple[float, ...]
"""Five landmarks' x and y, as shares of a picture's width and height. Empty: where the template has them."""

REFRAMED = (
    "The pictures are not on the ArcFace template, so one transform, fitted to the well-lit ones, puts them all on it."
)
_SAMPLED, _LEAST_FOUND = 60, 5
_OFF_PX = 4
"""In a 112 px crop. On crops that are on the template, the detector's mean landmarks are 2 to 3 px off."""


def whole_face(picture: Picture, framing: Framing = ()) -> Face:
    """A face that is the whole picture. With no framing, its landmarks make the aligned crop show all of it."""
    size = np.array([picture.width, picture.height], float)
    nominal = (TEMPLATE + 0.5) * size.max() / TEMPLATE_PX - (size.max() - size) / 2
    return Face(np.r_[0, 0, size], np.reshape(framing, (5, 2)) * size if framing else nominal, 1.0)


def fit_framing(pictures: Sequence[Path | bytes], settings: ModelSettings, manifest: Manifest) -> Framing:
    """The median landmarks of the brighter half of a sample, if they are off the template."""
    stills = []
    for picture in pictures[:: len(pictures) // _SAMPLED + 1] if len(pictures) >= _LEAST_FOUND else ():
        with suppress(UnreadableError):
            still = Still(picture)
            stills.append((measure(align(still, whole_face(still))).exposure, still))
    try:
        models = choose_models(settings, manifest, with_embedder=False)
    except ModelUnavailableError:  # aligned pictures need no detector
        return ()
    found, off_px = [], []
    for _, still in sorted(stills, key=lambda lit: -lit[0])[: max(len(stills) // 2, _LEAST_FOUND)]:
        if central := central_face(load_detector(models.detector, models.device), still):
            size, landmarks = np.array([still.width, still.height]), central.face.landmarks
            found.append(landmarks / size)
            off_px.append((landmarks - whole_face(still).landmarks) * TEMPLATE_PX / size.max())
    if len(found) < _LEAST_FOUND or np.linalg.norm(np.median(off_px, axis=0), axis=1).mean() < _OFF_PX:
        return ()
    return tuple(np.median(found, axis=0).round(4).ravel().tolist())
