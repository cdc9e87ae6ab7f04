"""Settings of deployments and schedules."""

from storage.settings import Section


class ScheduleSettings(Section):
    """Settings of deployments and schedules."""
