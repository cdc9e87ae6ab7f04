"""The one tree of settings: `facemill.toml`, command options and flow parameters all fill it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from facemill.capture.settings import CaptureSettings
from facemill.common.errors import UsageError
from facemill.common.settings import Section
from facemill.common.text import read_text
from facemill.pipelines.crawl.settings import CrawlSettings
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.variants.settings import VariantSettings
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
