"""The calls that a clip export sends to workers. Only the workers import the decoder."""

from importlib import import_module
from typing import Any

PRELOAD = ("facemill.pipelines.clips.cut",)  # for `Processes`


def call(function: str, *arguments: object) -> Any:
    return getattr(import_module(PRELOAD[0]), function)(*arguments)
