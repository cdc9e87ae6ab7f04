"""Where training runs: the device, and the other processes that `torchrun` started."""

import ctypes
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn import functional

from facemill.common.errors import FacemillError
from facemill.common.grouping import Indices
from facemill.pipelines.faces.face import Image
from facemill.training.loader import Images

T = TypeVar("T")
_DRIVERS = {12: 525, 13: 580}
"""The oldest NVIDIA driver for each major version of CUDA."""
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        cause = why_no_gpu() or "torch finds no GPU. Check the driver."
        raise FacemillError(f"The device is cuda, but {cause} To train without one, use --device cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def why_no_gpu() -> str:
    """Why torch cannot use a GPU that this machine has. Empty if it can, or if there is none."""
    if not torch.version.cuda:
        return "this build of torch has no CUDA. Install one that has." if shutil.which("nvidia-smi") else ""
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        if "too old" in str(error):
            major = int(torch.version.cuda.partition(".")[0])
            needed = f"version {_DRIVERS[major]} or later" if major in _DRIVERS else f"one for CUDA {major}"
            return (
                f"the NVIDIA driver is too old for this torch, whose CUDA {torch.version.cuda} needs {needed}. "
                "Update the driver, or install a torch that is built for an older CUDA."
            )
        if torch.cuda.device_count():
            return f"torch cannot start CUDA ({str(error).splitlines()[0]})."
    return ""


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type in which a device computes faster than in float32, if it has one."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Have glibc keep what is freed. Otherwise it maps and clears each step's activations anew, which is slow."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes, if `torchrun` started several."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def from_first_rank(value: T) -> T:
    values = [value]
    if world_size() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


def to_batch(pictures: Image | Tensor, device: torch.device | None = None) -> Tensor:
    """Bytes with colour last as floats from 0 to 255, N x 3 x H x W. In memory colour stays last, which is faster."""
    return torch.as_tensor(pictures).to(device).flatten(0, -4).permute(0, 3, 1, 2).float()


@torch.no_grad()
def embed(model: Callable[[Tensor], Tensor], images: Images, indices: Indices, device: torch.device) -> Tensor:
    """Unit vectors of some pictures from a model in evaluation mode."""
    # On a CPU, activations that stay in the cache are worth more than a large batch.
    size = 256 if device.type == "cuda" else max(4, 100_000 // images.size_px**2)
    parts = (to_batch(images[part], device) for part in np.split(indices, range(size, len(indices), size)))
    return functional.normalize(torch.cat([model(part).float() for part in parts]))
