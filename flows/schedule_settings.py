"""Settings of deployments and schedules."""

from pydantic import Field

from facemill.common.settings import Section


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
