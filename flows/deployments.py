"""How a flow is deployed: its name, pool, parameters, schedule and triggers."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from prefect import Flow
from prefect.client.schemas.schedules import CronSchedule
from prefect.events import DeploymentEventTrigger
from pydantic import ValidationError

from facemill.common.errors import UsageError
from facemill.settings import Settings
from facemill.storage.dataset import Dataset


@dataclass(frozen=True)
class Deployment:
    flow: Flow[..., Any]
    name: str = "default"
    pool: Literal["cpu", "gpu"] = "cpu"
    description: str = ""
    """Left empty, the flow's docstring."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """JSON values. `dataset` and `settings` are filled in from the settings."""
    cron: str = ""
    """In the time zone of the settings. It is left off while a required parameter has no value."""
    triggers: Sequence[DeploymentEventTrigger] = ()
    limit: int | None = None
    """How many of its runs may be under way at once. The rest wait."""

    @property
    def full_name(self) -> str:
        return f"{self.flow.name}/{self.name}"

    def defaults(self, settings: Settings) -> dict[str, Any]:
        """The parameters of a run that gives none."""
        location = settings.schedule.dataset
        common = {
            "dataset": location and Dataset(location).location,
            "settings": settings.model_dump(mode="json", exclude_unset=True),
        }
        taken = inspect.signature(self.flow.fn).parameters
        return {name: value for name, value in common.items() if value and name in taken} | dict(self.parameters)

    def missing(self, settings: Settings) -> list[str]:
        """The parameters that every run has to give."""
        given, taken = self.defaults(settings), inspect.signature(self.flow.fn).parameters
        return [name for name, spec in taken.items() if spec.default is spec.empty and name not in given]

    def schedule(self, settings: Settings) -> CronSchedule | None:
        if not self.cron:
            return None
        try:
            schedule = CronSchedule(cron=self.cron, timezone=settings.schedule.timezone)
        except ValidationError as error:
            raise UsageError(
                f"{self.full_name} cannot run at '{self.cron}' in the time zone '{settings.schedule.timezone}'. "
                + (
                    "A cron schedule looks like '0 2 * * *'."
                    if error.errors()[0]["loc"] == ("cron",)
                    else "A time zone looks like 'Europe/Vienna'."
                )
            ) from error
        return None if self.missing(settings) else schedule
