"""Telling a user who lacks the training libraries how to get them."""

from importlib.util import find_spec

from facemill.common.errors import FacemillError

_MODULES = ("torch", "matplotlib", "onnxscript", "safetensors", "scipy", "tensorboard", "timm")


def require_train_extra() -> None:
    if missing := [name for name in _MODULES if find_spec(name) is None]:
        raise FacemillError(
            f"Training needs facemill's `train` extra ({missing[0]} is not installed). "
            "In facemill's folder, run `pip install '.[train]'` or `uv sync --extra train`."
        )
