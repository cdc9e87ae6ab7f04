"""The one tree of settings: `facemill.toml`, command options and flow parameters all fill it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from facemill.capture.settings import CaptureSettings
from facemill.common.errors import UsageError
from facemill.common.text import read_text
from facemill.flows.schedule_settings import ScheduleSettings
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.variants.settings import VariantSettings
from facemill.storage.steward.settings import StewardSettings
from facemill.training.settings import TrainSettings
from facemill.training.study_settings import StudySettings

DEFAULT_FILE = Path("facemill.toml")


class Settings(BuildSettings):
    """Every setting of facemill. A command or flow uses the sections that concern it."""

    crawl: CrawlSettings = Field(default_factory=CrawlSettings)
    photos: PhotoSettings = Field(default_factory=PhotoSettings)
    variants: VariantSettings = Field(default_factory=VariantSettings)
    capture: CaptureSettings = Field(default_factory=CaptureSettings)
    steward: StewardSettings = Field(default_factory=StewardSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)


def load_settings(file: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The settings in `file`, or in `facemill.toml` if there is one here, under `overrides` with dotted keys."""
    file = file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    try:
        tree = tomllib.loads(read_text(file)) if file else {}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{file} is not valid TOML: {error}. Text needs straight quotes, 'single' ones around a Windows path; "
            "numbers need a decimal point; true and false are lower case."
        ) from error
    for dotted, value in (overrides or {}).items():
        *sections, key = dotted.split(".")
        table = tree
        for section in sections:
            if not isinstance(table := table.setdefault(section, {}), dict):
                raise UsageError(f"{dotted}: '{section}' is a value, not a section.")
        table[key] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise UsageError("\n".join(_explain(fault) for fault in error.errors())) from error


def _explain(fault: Mapping[str, Any]) -> str:
    where = ".".join(map(str, fault["loc"]))
    given = "" if isinstance(fault["input"], dict) else f" = {fault['input']!r}"
    return f"Setting{f' {where}' if where else 's'}{given}: {fault['msg'].removeprefix('Value error, ')}"
