"""Where training runs: the device, and the other processes that `torchrun` started."""

import os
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


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise FacemillError("The device is cuda, but torch finds no GPU. Check the driver, or use --device cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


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
