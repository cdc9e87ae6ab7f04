"""The face embedders, behind one interface."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.faces.crops import TEMPLATE_PX
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.network import Network
from facemill.pipelines.faces.plugins import Plugin
from facemill.pipelines.faces.runtime import Graph
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.registry import sha256_of

SFACE_THRESHOLD = 0.363
SFACE_CLEAR_NORM = 12  # its vector is this long for a clear face, and half as long for what is no face
THRESHOLD_KEY, CLEAR_NORM_KEY = "facemill.same_person_cosine", "facemill.clear_norm"


class Embedder(Protocol):
    size_px: int
    threshold: float
    """The cosine that best separates one person from two."""

    def embed(self, aligned_bgr: Image) -> Floats:
        """The unit vector of one aligned crop."""

    def embed_all(self, crops_bgr: Iterable[Image]) -> Floats:
        """The same vectors, one a row. A GPU takes the crops together."""

    def embed_with_quality(self, aligned_bgr: Image) -> tuple[Floats, float]:
        """A vector, and how recognisable the face is: 1 for a clear one, and for any if the model cannot tell."""


class OnnxEmbedder:
    """An ONNX model from aligned RGB crops, 0 to 255 and channels first, to one vector each.

    Its metadata may give, under `THRESHOLD_KEY`, the cosine that best separates one person from two, and under
    `CLEAR_NORM_KEY` the length of a clear face's vector.
    """

    def __init__(self, model: Graph, device: Device, clear_norm: float = 0) -> None:
        self._network = Network(model, device)
        image = self._network.input
        if len(image.shape) != 4 or image.shape[1] != 3 or not isinstance(image.shape[2], int):
            raise UsageError(f"An embedder takes square RGB pictures, channels first; this one takes {image.shape}.")
        self.size_px, self.metadata = int(image.shape[2]), self._network.session.get_modelmeta().custom_metadata_map
        self.threshold = float(self.metadata.get(THRESHOLD_KEY, SFACE_THRESHOLD))
        self._clear_norm = float(self.metadata.get(CLEAR_NORM_KEY, clear_norm))

    def embed(self, aligned_bgr: Image) -> Floats:
        return self.embed_with_quality(aligned_bgr)[0]

    def embed_all(self, crops_bgr: Iterable[Image]) -> Floats:
        return np.array([_unit(vector) for vector in self._vectors(crops_bgr)])

    def embed_with_quality(self, aligned_bgr: Image) -> tuple[Floats, float]:
        (vector,) = self._vectors([aligned_bgr])
        return _unit(vector), min(float(np.linalg.norm(vector)) / self._clear_norm, 0.999) if self._clear_norm else 1

    def _vectors(self, crops_bgr: Iterable[Image]) -> list[Floats]:
        images = [_as_rgb(crop, self.size_px).transpose(2, 0, 1) for crop in crops_bgr]
        return [outputs[0].ravel() for outputs in self._network.run(images)]


class PluginEmbedder:
    """A plug-in from an aligned RGB crop to a vector. No threshold suits every model, so it must state its own."""

    size_px = TEMPLATE_PX

    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._length = plugin, 0
        threshold = getattr(plugin.load(), "same_person_cosine", None)
        if not (isinstance(threshold, float | np.floating) and -1 < threshold < 1):
            raise UsageError(
                f"The embedder plug-in {plugin.name} needs the attribute same_person_cosine: the cosine, between -1 "
                f"and 1, that best separates one person from two. SFace's is {SFACE_THRESHOLD}."
            )
        self.threshold = float(threshold)

    def embed(self, aligned_bgr: Image) -> Floats:
        result = self._plugin(_as_rgb(aligned_bgr, self.size_px).copy())
        wrong = partial(self._plugin.wrong_result, result, "a vector of finite numbers, always of the same length")
        try:
            vector = np.asarray(result, np.float32).ravel()
        except (TypeError, ValueError, RuntimeError) as error:  # the last is torch's, for a tensor that has gradients
            raise wrong() from error
        self._length = self._length or len(vector)
        if not (1 < len(vector) == self._length and np.isfinite(vector).all()):
            raise wrong()
        return _unit(vector)

    def embed_all(self, crops_bgr: Iterable[Image]) -> Floats:
        return np.array([self.embed(crop) for crop in crops_bgr])

    def embed_with_quality(self, aligned_bgr: Image) -> tuple[Floats, float]:
        return self.embed(aligned_bgr), 1


def _as_rgb(aligned_bgr: Image, size_px: int) -> Image:
    return np.asarray(cv2.resize(aligned_bgr, (size_px, size_px), interpolation=cv2.INTER_AREA), np.uint8)[:, :, ::-1]


def _unit(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


@cache
def load_embedder(name: str | Plugin, device: Device = "cpu") -> Embedder:
    """`sface`, the path of an ONNX file, or a plug-in."""
    if isinstance(name, Plugin):
        return PluginEmbedder(name)
    if name == "sface":
        return OnnxEmbedder(Graph.registered(name), device, SFACE_CLEAR_NORM)
    if not Path(name).is_file():
        raise UsageError(f"The embedder '{name}' is neither sface, none nor a file.")
    try:
        return OnnxEmbedder(Graph(Path(name).absolute(), sha256_of(Path(name))), device)
    except FacemillError:
        raise
    except Exception as error:  # onnx, protobuf and onnxruntime share no base class
        raise UsageError(f"{name} is not an ONNX model that can be run: {error}") from error
