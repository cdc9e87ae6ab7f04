"""onnxruntime sessions: one thread each, on the provider asked for, from a graph tuned once and cached."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import onnxruntime as ort

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.registry import cache_folder
from facemill.storage.store import LocalStore

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_TUNING_VERSION = 5


def provider(device: Device) -> str:
    if PROVIDERS[device] not in ort.get_available_providers():
        raise FacemillError(
            "The device is cuda, but this onnxruntime has no CUDA provider. "
            "Install onnxruntime-gpu in place of onnxruntime, or use --device cpu."
        )
    return PROVIDERS[device]


def open_session(model: bytes, device: Device) -> ort.InferenceSession:
    if device == "cuda":
        ort.preload_dlls()  # onnxruntime does not find by itself a CUDA that was installed as wheels
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=[provider(device)])
    if session.get_providers()[0] != PROVIDERS[device]:  # onnxruntime falls back to the CPU with only a warning
        raise FacemillError(
            "The CUDA provider did not start. Check the GPU, its driver and cuDNN, or use --device cpu."
        )
    return session


def tuned(
    path: Path, sha256: str, rewrite: Literal["for_speed", "for_any_size", "with_merged_heads"] = "for_speed"
) -> bytes:
    """The model at `path` after a `rewrite` of `graphs`, which is slow to import. The stored result is checked."""
    cache, name = LocalStore(cache_folder()), f"tuned/{sha256[:32]}-{_TUNING_VERSION}-{ort.__version__}"
    with suppress(OSError):
        stored = cache.read(name)
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    from facemill.pipelines.faces import graphs

    model: bytes = getattr(graphs, rewrite)(path)
    with suppress(OSError):  # with a read-only home, the graph is tuned on every start
        cache.write(name, hashlib.sha256(model).digest() + model)
    return model
