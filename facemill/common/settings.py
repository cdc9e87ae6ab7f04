"""The base of every settings section."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings by their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def as_list(given: object) -> object:
    """For a list setting that may also be written as one value, or as text with commas. Each value is kept once."""
    values = given.split(",") if isinstance(given, str) else [given] if isinstance(given, int) else given
    if not isinstance(values, list | tuple):
        return values
    return list(dict.fromkeys(filter(None, (str(value).strip() for value in values))))


def as_names(given: object) -> object:
    """Like `as_list`, for names that are lower case and have dashes for spaces."""
    names = as_list(given)
    return as_list(["-".join(name.lower().split()) for name in names]) if isinstance(names, list) else names


def _describe_defaults(schema: dict[str, Any]) -> None:
    """A form sends the defaults that it was filled with, and they would then beat what a dataset has recorded."""
    for field in schema["properties"].values():
        if (default := field.pop("default", None)) not in (None, "", []):
            field["description"] = f"{field.get('description', '')} Default: {json.dumps(default)}."


class Section(BaseModel):
    """One table of `facemill.toml`. A field's docstring is its description in forms and in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
        json_schema_extra=_describe_defaults,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key).lower(), cls._keys(), n=1, cutoff=0)[0]
                raise ValueError(f"unknown key '{key}'; did you mean '{nearest}'?")
        return given

    @classmethod
    def _keys(cls) -> list[str]:
        keys = list(cls.model_fields)
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                keys += [f"{name}.{key}" for key in field.annotation._keys()]
        return keys
