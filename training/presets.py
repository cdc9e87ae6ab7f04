"""Filling the settings that were not given from a preset."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from facemill.common.settings import Section

S = TypeVar("S", bound=Section)
Preset = Mapping[str, dict[str, Any]]
"""Values by section."""


def fill_from_preset(given: dict[str, Any], preset: Preset, validate: Callable[[dict[str, Any]], S]) -> S:
    """A preset's values still count as not given, so that a deployment's settings override them."""
    sections = {name: own for name in preset if isinstance(own := given.get(name, {}), dict)}
    settings = validate(given | {name: preset[name] | own for name, own in sections.items()})
    for name, own in sections.items():
        getattr(settings, name).model_fields_set.intersection_update(own)
    return settings
