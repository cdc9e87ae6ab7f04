"""Which settings a source is built with. Those given beat the source's own, or for a new source the dataset's."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from facemill.common.errors import UsageError
from facemill.common.settings import Section
from facemill.pipelines.files import id_of
from facemill.pipelines.settings import BuildSettings
from facemill.storage.records import ModelUse, Provenance, Source

S = TypeVar("S", bound=Section)
T = TypeVar("T")

Record = Mapping[str, Mapping[str, Any]]
"""Settings as a manifest or a ledger row holds them, by section."""


def recalled(given: S, recorded: Mapping[str, Any] | None) -> S:
    """The settings that were given, and the recorded ones in place of defaults."""
    known = {key: value for key, value in (recorded or {}).items() if key in type(given).model_fields}
    try:
        return given.model_validate(known | given.model_dump(exclude_unset=True))
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UsageError(
            f"The settings given do not fit those that the dataset has recorded, {known}: {cause}"
        ) from error


@dataclass(frozen=True)
class SourceRecipe(Generic[T]):
    """All that decides a source's samples."""

    version: str
    """Names the code, and changes when its results do."""
    settings: Record
    uses: Mapping[str, ModelUse]
    maker: T
    """What a job needs in order to make them."""

    @cached_property
    def text(self) -> str:
        return json.dumps({**self.settings, "hashes": {r: use.sha256 for r, use in self.uses.items()}}, sort_keys=True)

    def mark(self, source: Source, labels: str = "") -> Source:
        """`labels` is whatever else this one source's samples depend on."""
        return source.model_copy(update={"recipe": id_of(self.version + self.text + labels), "settings": self.text})


class Recipes(Generic[T]):
    """One run's recipes. `shaping` has the given sections, each with those of its keys that decide samples."""

    def __init__(
        self,
        version: str,
        given: BuildSettings,
        shaping: Mapping[str, tuple[Section, Collection[str]]],
        make: Callable[[Mapping[str, Any]], tuple[T, Mapping[str, ModelUse]]],
        record: Record,
        rebuild: bool,
    ) -> None:
        self._version, self._shaping, self._make, self._rebuild = version, shaping, make, rebuild
        self._outdated: dict[str, bool] = {"": rebuild}
        self._recipes = {"": self._recipe(record)}
        named = {role for role in ("detector", "embedder") if getattr(given.models, role) != "auto"}
        plugins = {*given.plugins.filters, *given.plugins.values}
        self._named_hashes = {
            role: use.sha256 for role, use in self.of("").uses.items() if role in named or use.name in plugins
        }

    def of(self, stored: str) -> SourceRecipe[T]:
        """For a source whose ledger row has these `settings`, which are empty for a new source."""
        if stored not in self._recipes:
            self._recipes[stored] = self._recipe(json.loads(stored))
        return self._recipes[stored]

    def outdate(self, stored: str) -> bool:
        """Whether this run was given anything that differs from a source's `settings`, or was told to rebuild."""
        if stored not in self._outdated:
            record = json.loads(stored)
            own = {name: recalled(type(section)(), record.get(name)) for name, (section, _) in self._shaping.items()}
            self._outdated[stored] = (
                self._rebuild
                or self._dump(self._sections(record)) != self._dump(own)
                or any(record["hashes"].get(role, sha256) != sha256 for role, sha256 in self._named_hashes.items())
            )
        return self._outdated[stored]

    def provenance(self, operation: str) -> Provenance:
        new = self.of("")
        return Provenance(operation=operation, settings=new.settings, models=new.uses, rebuild=self._rebuild)

    def _recipe(self, record: Record) -> SourceRecipe[T]:
        maker, uses = self._make(sections := self._sections(record))
        return SourceRecipe(self._version, self._dump(sections), uses, maker)

    def _sections(self, record: Record) -> dict[str, Section]:
        return {
            name: recalled(section, {key: value for key, value in record.get(name, {}).items() if key in keys})
            for name, (section, keys) in self._shaping.items()
        }

    def _dump(self, sections: Mapping[str, Section]) -> Record:
        return {name: s.model_dump(mode="json", include=set(self._shaping[name][1])) for name, s in sections.items()}


def all_but(section: Section, *keys: str) -> tuple[Section, Collection[str]]:
    """An entry of `shaping`."""
    return section, type(section).model_fields.keys() - keys
