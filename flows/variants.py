"""The flow `synthesize-variants`."""

from flows.deployments import Deployment
from flows.running import DEFAULTS, close_with, facemill_flow, running
from flows.settings import Settings
from pipelines.report import Report
from storage.dataset import Dataset


@facemill_flow("synthesize-variants")
def synthesize_variants(dataset: str, settings: Settings = DEFAULTS) -> Report:
    """Add the low-light and low-resolution variants that a dataset lacks.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        settings: Changes to the deployment's settings. `variants` says what to make.
    """
    from pipelines.variants.augment import augment

    with running(settings, preload=["pipelines.variants.job"]) as (executor, progress):
        report = augment(Dataset(dataset), settings, settings.variants, executor, progress)
    return close_with(report)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(synthesize_variants)]
