"""Telling people apart. Vectors are compared within one video and never stored."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.runtime import open_session, tuned
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.registry import MODELS, locate

SFACE_THRESHOLD = 0.363
THRESHOLD_KEY = "facemill.same_person_cosine"


class Embedder:
    """An ONNX model from aligned RGB crops, 0 to 255 and channels first, to one vector each.

    Its metadata may give, under `THRESHOLD_KEY`, the cosine that best separates one person from two.
    """

    def __init__(self, model: bytes, device: Device) -> None:
        self._session = open_session(model, device)
        image = self._session.get_inputs()[0]
        if len(image.shape) != 4 or image.shape[1] != 3 or not isinstance(image.shape[2], int):
            raise UsageError(f"An embedder takes square RGB pictures, channels first; this one takes {image.shape}.")
        self._input, self.size_px = image.name, int(image.shape[2])
        self.threshold = float(self._session.get_modelmeta().custom_metadata_map.get(THRESHOLD_KEY, SFACE_THRESHOLD))

    def embed(self, aligned_bgr: Image) -> Floats:
        """The unit vector of one aligned crop."""
        resized = cv2.resize(aligned_bgr, (self.size_px, self.size_px), interpolation=cv2.INTER_AREA)
        batch = resized[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32, order="C")
        vector: Floats = self._session.run(None, {self._input: batch})[0].ravel()
        return vector / max(float(np.linalg.norm(vector)), 1e-12)


@cache
def load_embedder(name: str, device: Device = "cpu") -> Embedder:
    """`sface`, or the path of an ONNX file."""
    if name == "sface":
        return Embedder(tuned(locate(name), MODELS[name].sha256), device)
    if not Path(name).is_file():
        raise UsageError(f"The embedder '{name}' is neither sface, none nor a file.")
    from facemill.pipelines.faces.graphs import for_speed

    try:  # never cached: a trained model is made from faces, and erasure does not reach the cache
        return Embedder(for_speed(Path(name)), device)
    except FacemillError:
        raise
    except Exception as error:  # onnx, protobuf and onnxruntime share no base class
        raise UsageError(f"{name} is not an ONNX model that can be run: {error}") from error
