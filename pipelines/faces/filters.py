"""Filters: a face in, and a reason to drop it or `None` out. facemill's own quality checks are filters too."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from facemill.pipelines.faces.face import iou
from facemill.pipelines.faces.plugins import Plugin
from facemill.pipelines.faces.samples import CandidateFace
from facemill.pipelines.faces.settings import PluginSettings
from facemill.storage.records import ModelUse
from facemill.storage.sample import Sample

VALUES_KEY = "values"
"""Where a sample's `details` hold the values that plug-ins gave it."""

Filter = Callable[[CandidateFace], str | None]


def first_drop(face: CandidateFace, filters: Mapping[str, Filter]) -> tuple[str, str] | None:
    """The first reason to drop a face, and the key of the filter that gave it: a setting, or a plug-in's name."""
    return next(((reason, setting) for setting, check in filters.items() if (reason := check(face))), None)


def min_size(face_px: float, reason: str = "too small") -> Filter:
    return lambda face: reason if face.detection.size_px < face_px else None


def max_outside(share: float) -> Filter:
    def check(face: CandidateFace) -> str | None:
        box, size = face.detection.box_xyxy, [face.frame.width, face.frame.height]
        return "mostly outside the frame" if 1 - iou(box, box.clip(0, size * 2)) > share else None

    return check


def min_sharpness(sharpness: float) -> Filter:
    return lambda face: "blurred" if face.quality.sharpness < sharpness else None


@dataclass(frozen=True)
class Plugins:
    """A run's filter and value plug-ins. It pickles, and each worker imports them for itself."""

    filters: tuple[Plugin, ...] = ()
    values: tuple[Plugin, ...] = ()

    @classmethod
    def choose(cls, settings: PluginSettings) -> "Plugins":
        return cls(
            tuple(Plugin.find("filter", name) for name in settings.filters),
            tuple(Plugin.find("values", name) for name in settings.values),
        )

    @property
    def uses(self) -> dict[str, ModelUse]:
        """To go with the models', in the manifest and in the recipe hash."""
        return {f"{plugin.role} {plugin.name}": plugin.use for plugin in (*self.filters, *self.values)}

    def first_drop(self, face: CandidateFace, checks: Mapping[str, Filter]) -> tuple[str, str] | None:
        """As `first_drop`, with the user's filters after facemill's own `checks`."""
        return first_drop(face, {**checks, **{plugin.name: partial(_reason, plugin) for plugin in self.filters}})

    def samples(self, face: CandidateFace, details: Mapping[str, object] | None = None) -> list[Sample]:
        """The samples of a face that was kept, with `details` and the plug-ins' values."""
        values = {name: value for plugin in self.values for name, value in _values(plugin, face).items()}
        details = {**(details or {}), **({VALUES_KEY: values} if values else {})}
        return face.samples(json.dumps(details) if details else "")


NO_PLUGINS = Plugins()


def _reason(plugin: Plugin, face: CandidateFace) -> str | None:
    result = plugin(face.measured())
    if result is None or (isinstance(result, str) and result):
        return result
    raise plugin.wrong_result(result, "a reason, as text, to drop the face, or None to keep it")


def _values(plugin: Plugin, face: CandidateFace) -> dict[str, object]:
    """Single values only: a list could hold an embedding, which no export may."""
    result = plugin(face.measured())
    if isinstance(result, Mapping):
        values = {name: value.item() if isinstance(value, np.generic) else value for name, value in result.items()}
        if all(isinstance(name, str) and isinstance(value, str | int | float | None) for name, value in values.items()):
            return {n: None if isinstance(v, float) and not np.isfinite(v) else v for n, v in values.items()}
    raise plugin.wrong_result(result, "a dict from names to numbers, text, booleans or None")
