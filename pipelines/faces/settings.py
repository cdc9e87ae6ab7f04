"""Settings that every kind of source shares."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from facemill.common.settings import Section, as_list, as_names

CropName = Literal["aligned", "tight", "square", "wide"]
Device = Literal["cpu", "cuda"]
_IN_ORDER = AfterValidator(lambda names: tuple(sorted(names)))

DETECTORS = ("auto", "yunet", "yuface", "scrfd")


def is_plugin(name: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", name))


def _named(given: object) -> object:
    """A function stands for its name. Workers import it by that name, so it must be at the top of a module."""
    if callable(given):
        given = f"{getattr(given, '__module__', '')}:{getattr(given, '__qualname__', '<unnamed>')}"
    if isinstance(given, str) and (given.startswith("__main__:") or re.fullmatch(r"[\w.]*:[\w.]*<\w+>.*", given)):
        raise ValueError(
            f"worker processes cannot import {given}. Define it at the top level of a file of its own, such as mine.py "
            "in the working folder (in a notebook, `%%writefile mine.py`), and name it as mine:NAME"
        )
    return given


def _plugin_names(given: object) -> object:
    listed = given if isinstance(given, list | tuple) else [given] if callable(given) else as_list(given)
    if not isinstance(listed, list | tuple):
        return listed
    names = list(dict.fromkeys(str(_named(name)) for name in listed if name != ""))
    if wrong := [name for name in names if not is_plugin(name)]:
        raise ValueError(f"'{wrong[0]}' is not a plug-in's name, which is module:name, as in mine:no_profiles")
    return names


def _known_detector(name: str) -> str:
    if name not in DETECTORS and not is_plugin(name):
        raise ValueError(f"must be {', '.join(DETECTORS)} or a plug-in's module:name")
    return name


PluginNames = Annotated[tuple[str, ...], BeforeValidator(_plugin_names)]


class ModelSettings(Section):
    """Which models find and compare faces. `auto` keeps a dataset's models, or takes the best for a new one."""

    detector: Annotated[str, BeforeValidator(_named), AfterValidator(_known_detector)] = "auto"
    """`yunet`, `yuface` (no download), `scrfd` (insightface extra; non-commercial), or a plug-in's `module:name`."""
    embedder: Annotated[str, BeforeValidator(_named)] = "auto"
    """`sface`, `none`, the path of an ONNX file that `facemill train` wrote, or a plug-in's `module:name`."""
    allow_poor_embedder: bool = False
    """Take a model of `facemill train` as the embedder even if its validation does not show it fit to link people."""
    device: Device = "cpu"
    """Where the detector and the embedder run. The detector's small windows always run on the CPU."""


class PluginSettings(Section):
    """Your own functions, each named as `module:name`. They are given every face of a video, photo or capture."""

    filters: PluginNames = ()
    """Each returns a reason to drop the face, or `None` to keep it."""
    values: PluginNames = ()
    """Each returns a dict of named values, which are stored in the `details` of the face's samples."""


class CropSettings(Section):
    """The pictures stored for each face."""

    kinds: Annotated[tuple[CropName, ...], BeforeValidator(as_names), _IN_ORDER] = Field(("aligned",), min_length=1)
    """Any of `aligned`, `tight`, `square` and `wide`."""
    aligned_px: int = Field(112, ge=16, le=1024)
    """Side of the `aligned` crop."""
    box_px: int = Field(224, ge=16, le=1024)
    """Side of the `tight`, `square` and `wide` crops."""
    jpeg_quality: int = Field(95, ge=50, le=100)
    """JPEG quality of the stored pictures."""
