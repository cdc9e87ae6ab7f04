"""The base of every settings section."""

import ast
import inspect
import json
import textwrap
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import pairwise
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


def descriptions(section: type[BaseModel]) -> dict[str, str]:
    """The fields' docstrings. pydantic would read them as each class is made, which slows every start."""
    found: dict[str, str] = {}
    for each in reversed([base for base in section.__mro__ if issubclass(base, Section)]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(each))).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


def _describe(schema: dict[str, Any], section: type[BaseModel]) -> None:
    """A form sends the defaults that it was filled with, and they would then beat what a dataset has recorded."""
    described = descriptions(section)
    for name, field in schema["properties"].items():
        field |= {"description": described[name]} if name in described else {}
        if (default := field.pop("default", None)) not in (None, "", []):
            field["description"] = f"{field.get('description', '')} Default: {json.dumps(default)}."


class Section(BaseModel):
    """One table of `facemill.toml`. A field's docstring is its description in forms and in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        json_schema_extra=_describe,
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
