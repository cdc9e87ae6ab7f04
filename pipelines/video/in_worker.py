"""The calls that a video job sends to workers. Only the workers import the decoder."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

PRELOAD = ("facemill.pipelines.video.probe", "facemill.pipelines.video.scan")
"""For `Processes`."""


@dataclass(frozen=True)
class _Deferred:
    module: str
    function: str

    def __call__(self, *arguments: object) -> Any:
        return getattr(import_module(self.module), self.function)(*arguments)


probe = _Deferred(PRELOAD[0], "probe")
same_person_cosine, survey, scan = (_Deferred(PRELOAD[1], name) for name in ("same_person_cosine", "survey", "scan"))
