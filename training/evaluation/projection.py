"""A fitted SILD or MSIDA projection, and its file."""

import io
import math
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facemill.common.errors import UsageError
from facemill.pipelines.faces.face import Floats
from facemill.storage.store import LocalStore

FEATURES_FILE = "features.onnx"
"""Beside a run's projections: the model whose output ends in the flattened tensor that they take."""
_FITTED_FOR = re.compile(r"msida-(\d+)px\.npz")


@dataclass(frozen=True)
class Projection:
    mean: Floats
    """In the shape of one tensor."""
    matrices: tuple[Floats, ...]
    """One for each mode: its length by the length that it is projected to."""

    def __call__(self, features: Floats) -> Floats:
        """From tensors, or from rows that end in a flattened one, to vectors."""
        flat = features.reshape(len(features), -1)[:, -self.mean.size :]
        tensors: Floats = flat.reshape(-1, *self.mean.shape) - self.mean
        for mode, matrix in enumerate(self.matrices):
            tensors = along_mode(tensors, matrix, mode)
        return tensors.reshape(len(features), -1)

    def save(self, path: Path) -> None:
        np.savez(file := io.BytesIO(), self.mean, *self.matrices)
        LocalStore(path.parent).write(path.name, file.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Projection":
        try:
            with np.load(path, allow_pickle=False) as file:
                mean, *matrices = file.values()
            if mean.shape != tuple(len(matrix) for matrix in matrices):
                raise ValueError("its matrices do not fit its mean")
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(f"{path} is not a projection that `facemill train msida` wrote.") from error
        return cls(mean, tuple(matrices))


def along_mode(tensors: Floats, matrix: Floats, mode: int) -> Floats:
    """The mode product of each of a batch of tensors."""
    return np.moveaxis(np.tensordot(tensors, matrix, (mode + 1, 0)), -1, mode + 1)


def projection_file(method: str, resolution_px: int | None) -> str:
    return f"{method}-{resolution_px}px.npz" if resolution_px else f"{method}-full.npz"


def nearest_projection(run: Path, resolution_px: int | None, full_px: int) -> Path:
    """A run's MSIDA projection for the resolution that is nearest by ratio."""
    sides = {
        path: int(m[1]) if (m := _FITTED_FOR.fullmatch(path.name)) else full_px for path in run.glob("msida-*.npz")
    }
    if not sides:
        raise UsageError(f"{run} holds no MSIDA projection.")
    return min(sorted(sides), key=lambda path: abs(math.log(sides[path] / (resolution_px or full_px))))
