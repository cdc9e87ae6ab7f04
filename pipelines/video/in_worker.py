"""The calls that a video job sends to workers. Only the workers import the decoder and the shot detector."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facemill.pipelines.video.recipe import Recipe
    from facemill.pipelines.video.results import Part, Scan, Video
    from facemill.pipelines.video.settings import LimitSettings

PRELOAD = ("facemill.pipelines.video.probe", "facemill.pipelines.video.scan")
"""For `Processes`."""


def probe(path: Path, limits: "LimitSettings") -> "tuple[Video, list[Part]]":
    from facemill.pipelines.video.probe import probe

    return probe(path, limits)


def warm_up(recipe: "Recipe") -> None:
    from facemill.pipelines.video.scan import load_models

    load_models(recipe.models)


def scan(video: "Video", part: "Part", recipe: "Recipe") -> "Scan":
    from facemill.pipelines.video.scan import scan

    return scan(video, part, recipe)
