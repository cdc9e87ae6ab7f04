"""onnxruntime sessions: one thread each, on the provider asked for, from a graph tuned once and cached."""

import mmap
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import onnxruntime as ort

from facemill.common.errors import FacemillError
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.registry import MODELS, cache_folder, locate
from facemill.storage.store import LocalStore

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
Rewrite = Literal["for_speed", "for_any_size", "with_merged_heads"]
_TUNING_VERSION = 6
_CUDA_OPTIONS = {
    "use_tf32": "0",  # TF32 keeps three digits, which changes the samples
    "cudnn_conv_algo_search": "HEURISTIC",
    "arena_extend_strategy": "kSameAsRequested",
}


def provider(device: Device) -> str:
    if PROVIDERS[device] not in ort.get_available_providers():
        raise FacemillError(
            "The device is cuda, but this onnxruntime has no CUDA provider. "
            "Install onnxruntime-gpu in place of onnxruntime, or use --device cpu."
        )
    return PROVIDERS[device]


def open_session(model: Path | bytes, device: Device) -> ort.InferenceSession:
    name, tuning = provider(device), {}
    if name == "CUDAExecutionProvider":
        ort.preload_dlls()  # onnxruntime does not find by itself a CUDA that was installed as wheels
        tuning = _CUDA_OPTIONS
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=[(name, tuning)], enable_fallback=False)
    if session.get_providers()[0] != name:  # onnxruntime falls back to the CPU with only a warning
        raise FacemillError(
            "The CUDA provider did not start. Check the GPU, its driver and cuDNN, or use --device cpu."
        )
    return session


@dataclass(frozen=True)
class Graph:
    """An ONNX file, and the rewrite of `graphs` that is run in its place."""

    file: Path | str
    """Or a registered model's name, which is located and checked only if no rewritten graph is stored."""
    sha256: str
    rewrite: Rewrite = "for_speed"
    cached: bool = False
    """Never for a trained model: it is made from faces, and erasure does not reach the cache."""
    any_batch: bool = False
    """Whether the graph also works on a batch of several pictures."""

    @classmethod
    def registered(cls, name: str, rewrite: Rewrite = "for_speed") -> Self:
        return cls(name, MODELS[name].sha256, rewrite, cached=True, any_batch=True)

    def load(self) -> Path | bytes:
        """The rewritten graph. `graphs` is slow to import, so the result is stored, with its checksum in its name."""
        folder, stem = cache_folder() / "tuned", f"{self.sha256[:32]}-{_TUNING_VERSION}-{ort.__version__}"
        for path in folder.glob(f"{stem}-*.onnx") if self.cached else ():
            with suppress(OSError, ValueError), path.open("rb") as file:
                if path.name == _stored_name(stem, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)):
                    return path
        from facemill.pipelines.faces import graphs

        model: bytes = getattr(graphs, self.rewrite)(locate(self.file) if isinstance(self.file, str) else self.file)
        if self.cached:
            with suppress(OSError):  # with a read-only home, the graph is tuned on every start
                LocalStore(folder).write(_stored_name(stem, model), model)
        return model


def _stored_name(stem: str, model: bytes | mmap.mmap) -> str:
    return f"{stem}-{zlib.crc32(model):08x}.onnx"
