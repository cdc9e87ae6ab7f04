"""A model that takes pictures one at a time on the CPU, and in batches on a GPU."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from facemill.pipelines.faces.batching import Outputs, Pixels, run_on_gpu, start_gpu
from facemill.pipelines.faces.runtime import Graph, open_session
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.launcher import call_in_parent


class Network:
    """With `cuda`, a worker opens no CUDA context: it sends its pictures to the process that started it.

    Pictures of under `min_gpu_pixels` run here: each takes a core under a millisecond, and the next waits for it.
    """

    def __init__(self, model: Graph, device: Device, min_gpu_pixels: int = 0) -> None:
        self.session = open_session(model.load(), "cpu")
        self.input = self.session.get_inputs()[0]
        self._name, self._model, self._device, self.min_gpu_pixels = self.input.name, model, device, min_gpu_pixels
        if device == "cuda":
            self._model = replace(model, any_batch=model.any_batch or self.input.shape[:1] != [1])
            call_in_parent(start_gpu)

    def run(self, images: Sequence[Pixels]) -> list[Outputs]:
        """The outputs for each picture, as for a batch of one. The pictures have one shape, channels first."""
        if self._device == "cuda" and images[0][0].size >= self.min_gpu_pixels:
            return call_in_parent(partial(run_on_gpu, self._model, np.array(images, order="C")))
        return [self.session.run(None, {self._name: image[None].astype(np.float32, order="C")}) for image in images]
