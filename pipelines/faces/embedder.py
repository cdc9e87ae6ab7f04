"""The face embedders, behind one interface."""

from functools import cache, partial
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.faces.crops import TEMPLATE_PX
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.plugins import Plugin
from facemill.pipelines.faces.runtime import open_session, tuned
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.registry import MODELS, locate

SFACE_THRESHOLD = 0.363
_SFACE_CLEAR_NORM = 12  # its vector is this long for a clear face, and half as long for what is no face
THRESHOLD_KEY = "facemill.same_person_cosine"


class Embedder(Protocol):
    size_px: int
    threshold: float
    """The cosine that best separates one person from two."""

    def embed(self, aligned_bgr: Image) -> Floats:
        """The unit vector of one aligned crop."""

    def embed_with_quality(self, aligned_bgr: Image) -> tuple[Floats, float]:
        """That vector, and how recognisable the face is: 1 for a clear one, and for any if the model cannot tell."""


class OnnxEmbedder:
    """An ONNX model from aligned RGB crops, 0 to 255 and channels first, to one vector each.

    Its metadata may give, under `THRESHOLD_KEY`, the cosine that best separates one person from two.
    """

    def __init__(self, model: bytes, device: Device, clear_norm: float = 0) -> None:
        self._clear_norm = clear_norm
        self._session = open_session(model, device)
        image = self._session.get_inputs()[0]
        if len(image.shape) != 4 or image.shape[1] != 3 or not isinstance(image.shape[2], int):
            raise UsageError(f"An embedder takes square RGB pictures, channels first; this one takes {image.shape}.")
        self._input, self.size_px = image.name, int(image.shape[2])
        self.threshold = float(self._session.get_modelmeta().custom_metadata_map.get(THRESHOLD_KEY, SFACE_THRESHOLD))

    def embed(self, aligned_bgr: Image) -> Floats:
        return self.embed_with_quality(aligned_bgr)[0]

    def embed_with_quality(self, aligned_bgr: Image) -> tuple[Floats, float]:
        batch = _as_rgb(aligned_bgr, self.size_px)[None].transpose(0, 3, 1, 2).astype(np.float32, order="C")
        vector = self._session.run(None, {self._input: batch})[0].ravel()
        return _unit(vector), min(float(np.linalg.norm(vector)) / self._clear_norm, 0.999) if self._clear_norm else 1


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
        return OnnxEmbedder(tuned(locate(name), MODELS[name].sha256), device, _SFACE_CLEAR_NORM)
    if not Path(name).is_file():
        raise UsageError(f"The embedder '{name}' is neither sface, none nor a file.")
    from facemill.pipelines.faces.graphs import for_speed

    try:  # never cached: a trained model is made from faces, and erasure does not reach the cache
        return OnnxEmbedder(for_speed(Path(name)), device)
    except FacemillError:
        raise
    except Exception as error:  # onnx, protobuf and onnxruntime share no base class
        raise UsageError(f"{name} is not an ONNX model that can be run: {error}") from error
