"""The one tree of settings: `facemill.toml`, command options and flow parameters all fill it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, ValidationError, model_serializer

from facemill.capture.settings import CaptureSettings
from facemill.common.errors import UsageError
from facemill.common.settings import Section
from facemill.common.text import read_text
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.variants.settings import VariantSettings
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.steward.settings import StewardSettings
from facemill.training.settings import TrainSettings
from facemill.training.study_settings import StudySettings

DEFAULT_FILE = Path("facemill.toml")


class ScheduleSettings(Section):
    """What the deployments work on, and when and where they run."""

    dataset: str = ""
    """The dataset of runs that name none: a folder, or s3://bucket/prefix. No schedule runs without it."""
    nightly_cron: str = "0 2 * * *"
    """When `build-tracklets/nightly` crawls and builds. Empty: only when asked."""
    nightly_sources: list[str] = []
    """Files, folders and URLs that the nightly run builds, beside what it crawls."""
    timezone: str = "UTC"
    """The time zone of every cron schedule, such as Europe/Vienna."""
    workers: int | None = Field(None, ge=1)
    """Cores that one run uses, without Dask. Default: all that are allowed."""
    dask_address: str = ""
    """A Dask scheduler, such as tcp://10.0.0.5:8786, whose workers then run the tasks."""
    cpu_pool: str = Field("facemill-cpu", min_length=1)
    """The work pool of the deployments that make and tend datasets."""
    gpu_pool: str = Field("facemill-gpu", min_length=1)
    """The work pool of the deployments that train."""


class Settings(BuildSettings):
    """Every setting of facemill. A command or flow uses the sections that concern it."""

    crawl: CrawlSettings = Field(default_factory=CrawlSettings)
    photos: PhotoSettings = Field(default_factory=PhotoSettings)
    selection: SelectionSettings = Field(default_factory=SelectionSettings)
    variants: VariantSettings = Field(default_factory=VariantSettings)
    capture: CaptureSettings = Field(default_factory=CaptureSettings)
    steward: StewardSettings = Field(default_factory=StewardSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)

    def __init__(self, /, **sections: Any) -> None:
        """Each section is a dictionary: `Settings(video={"min_face_px": 48})`."""
        try:
            super().__init__(**sections)
        except ValidationError as error:
            raise UsageError("\n".join(_explain(fault) for fault in error.errors())) from error

    @model_serializer(mode="wrap", when_used="json")
    def _as_json(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Only what was given. Prefect sends parameters as JSON, and a default must not arrive as a choice."""
        return _without_defaults(self, dump(self))


def load_settings(
    file: Path | str | Literal[False] | None = None, *overrides: Settings | Mapping[str, Any] | None
) -> Settings:
    """The settings in `file`, under each of `overrides` in turn. Only what one of them gives counts as set.

    With None, the file is `facemill.toml` if there is one here; False reads none. A mapping's keys may be dotted.
    """
    if file is None and DEFAULT_FILE.exists():
        file = DEFAULT_FILE
    try:
        tree = tomllib.loads(read_text(Path(file))) if file else {}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{file} is not valid TOML: {error}. Text needs straight quotes, 'single' ones around a Windows path; "
            "numbers need a decimal point; true and false are lower case."
        ) from error
    for override in overrides:
        for dotted, value in _given(override or {}).items():
            *sections, key = dotted.split(".")
            table = tree
            for section in sections:
                if not isinstance(table := table.setdefault(section, {}), dict):
                    raise UsageError(f"{dotted}: '{section}' is a value, not a section.")
            table[key] = _overlay(table.get(key), value)
    return Settings(**tree)


def _without_defaults(section: Section, dumped: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_defaults(inner, value) if isinstance(inner := getattr(section, key), Section) else value
        for key, value in dumped.items()
        if key in section.model_fields_set
    }


def _given(value: Any) -> Any:
    return value.model_dump(exclude_unset=True) if isinstance(value, Section) else value


def _overlay(base: object, top: object) -> object:
    if not isinstance(top := _given(top), Mapping):
        return top
    base = base if isinstance(base, dict) else {}
    return base | {key: _overlay(base.get(key), value) for key, value in top.items()}


def _explain(fault: Mapping[str, Any]) -> str:
    where = ".".join(map(str, fault["loc"]))
    given = "" if isinstance(fault["input"], dict) else f" = {fault['input']!r}"
    return f"Setting{f' {where}' if where else 's'}{given}: {fault['msg'].removeprefix('Value error, ')}"
