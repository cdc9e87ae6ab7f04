"""The flow `synthesize-variants`."""

from facemill.flows.deployments import Deployment
from facemill.flows.running import DEFAULTS, close_with, facemill_flow, running
from facemill.pipelines.report import Report
from facemill.settings import Settings
from facemill.storage.dataset import Dataset


@facemill_flow("synthesize-variants")
def synthesize_variants(dataset: str, settings: Settings = DEFAULTS) -> Report:
    """Add the low-light and low-resolution variants that a dataset lacks.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        settings: Changes to the deployment's settings. `variants` says what to make.
    """
    from facemill.pipelines.variants.augment import augment

    with running(settings, preload=["facemill.pipelines.variants.job"]) as (executor, progress):
        report = augment(Dataset(dataset), settings, settings.variants, executor, progress)
    return close_with(report)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(synthesize_variants)]
