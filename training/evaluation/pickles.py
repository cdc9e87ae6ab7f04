"""Reading pickles of plain data and numpy arrays. Nothing that a file names is imported or run."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from facemill.common.errors import UsageError


def _latin1(text: str, _encoding: str = "latin1") -> bytes:
    """How Python 3 spells bytes in the pickle protocols of Python 2."""
    return text.encode("latin1")


def _dtype(code: str | bytes, *_: object) -> np.dtype[Any]:
    dtype = np.dtype(code.decode() if isinstance(code, bytes) else code, copy=True)
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}")
    return dtype


def _empty_array(*_: object) -> np.ndarray[Any, Any]:
    return np.empty(0)


_NUMPY = {
    "dtype": _dtype,
    "ndarray": None,  # only ever named as the argument of _reconstruct
    "_reconstruct": _empty_array,
    "_frombuffer": lambda data, dtype, shape, order: np.frombuffer(data, dtype).reshape(shape, order=order),
    "scalar": lambda dtype, data: np.frombuffer(data if isinstance(data, bytes) else _latin1(data), dtype)[0],
}
_OTHERS = {("_codecs", "encode"): _latin1, ("collections", "OrderedDict"): dict, ("__builtin__", "bytes"): lambda: b""}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) in _OTHERS:
            return _OTHERS[module, name]
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def read_plain_pickle(path: Path, kind: str) -> Any:
    """Text in a file from Python 2 comes back as bytes. `kind` names what the file should be, for the error."""
    with path.open("rb") as file:
        try:
            return _DataOnly(file, encoding="bytes").load()
        except Exception as error:  # a damaged pickle may raise anything
            raise UsageError(f"{path} is not {kind}: {error}.") from error
