"""Dynamic batching: one thread owns the GPU, and runs together the pictures of one shape that are waiting for it.

onnxruntime plans every convolution again when an input's shape changes, so each shape has a session of its own, and
a short batch is padded. A picture then meets the same kernels whatever it is batched with, and gets the same result.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.runtime import Graph, open_session

Pixels = npt.NDArray[Any]
Outputs = list[npt.NDArray[np.float32]]

_MAX_BATCH, _MAX_BATCH_PIXELS, _SESSIONS = 16, 2**20, 16


class _Input(NamedTuple):
    model: Graph
    shape: tuple[int, ...]
    dtype: str

    @property
    def batch_size(self) -> int:
        fitting = _MAX_BATCH_PIXELS // (self.shape[1] * self.shape[2])
        return min(max(fitting, 1), _MAX_BATCH) if self.model.any_batch else 1


_owner, _lock = ThreadPoolExecutor(1, "gpu"), threading.Lock()
_waiting: dict[_Input, list[tuple[Pixels, Future[Outputs]]]] = {}


def start_gpu() -> None:
    """Fails where there is no working GPU, even if the run would have sent it nothing."""
    _owner.submit(_start).result()


def run_on_gpu(model: Graph, images: Pixels) -> list[Outputs]:
    """Each picture's outputs. Any number of threads may call this."""
    kind, futures = _Input(model, images.shape[1:], images.dtype.name), [Future[Outputs]() for _ in images]
    with _lock:
        _waiting.setdefault(kind, []).extend(zip(images, futures, strict=True))
    _owner.submit(_run_waiting)
    return [future.result() for future in futures]


def _run_waiting() -> None:
    """The shapes take turns. There is no pause for a batch to fill: pictures gather while the one before runs."""
    while _waiting:
        with _lock:
            queue = _waiting.pop(kind := next(iter(_waiting)))
            if rest := queue[kind.batch_size :]:
                _waiting[kind] = rest
        images, futures = zip(*queue[: kind.batch_size], strict=True)
        try:
            batch = np.zeros((kind.batch_size, *kind.shape), kind.dtype)
            batch[: len(images)] = images
            session = _session(kind)
            outputs = session.run(None, {session.get_inputs()[0].name: batch})
            results = [list(each) for each in zip(*(np.split(output, len(batch)) for output in outputs), strict=True)]
        except Exception as error:  # noqa: BLE001 (onnxruntime's share no base class)
            for future in futures:
                future.set_exception(_failure(error))
        else:
            for future, result in zip(futures, results, strict=False):
                future.set_result(result)


@lru_cache(_SESSIONS)
def _session(kind: _Input) -> ort.InferenceSession:
    from facemill.pipelines.faces.graphs import for_batches

    return open_session(for_batches(kind.model.load(), (kind.batch_size, *kind.shape), kind.dtype), "cuda")


@cache
def _start() -> None:
    from facemill.pipelines.faces.graphs import trivial

    try:
        open_session(trivial(), "cuda")
    except Exception as error:
        raise _failure(error) from error


def _failure(error: Exception) -> Exception:
    """Never an exception that a job would blame on its source."""
    if isinstance(error, FacemillError):
        return error
    return FacemillError(f"The GPU failed. Check its driver and its free memory, or use --device cpu. ({error})")
