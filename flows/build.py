"""The flow `build-tracklets`."""

from pathlib import Path

from flows.deployments import Deployment
from flows.running import DEFAULTS, close_with, facemill_flow, running
from flows.settings import Settings
from pipelines.report import Report
from storage.dataset import Dataset


@facemill_flow("build-tracklets")
def build_tracklets(dataset: str, sources: list[str], settings: Settings = DEFAULTS) -> Report:
    """Turn videos into face tracklets, with a task for each video.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        sources: Video files and folders.
        settings: Changes to the deployment's settings.
    """
    from pipelines.video.build import build

    with running(settings, preload=["pipelines.video.job"]) as (executor, progress):
        report = build([Path(source) for source in sources], Dataset(dataset), settings, executor, progress)
    return close_with(report)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(build_tracklets)]
