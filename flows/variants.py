"""The flow `synthesize-variants`."""

from facemill.api import adding
from facemill.flows.deployments import Deployment
from facemill.flows.running import close_with, facemill_flow, running
from facemill.pipelines.report import Report
from facemill.settings import Settings


@facemill_flow("synthesize-variants")
def synthesize_variants(dataset: str, settings: Settings | None = None) -> Report:
    """Add the low-light and low-resolution variants that a dataset lacks.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        settings: Changes to the deployment's settings. `variants` says what to make, and `selection` of which samples.
    """
    with running(settings) as run:
        report = adding.augment(dataset, **run)
    return close_with(report)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(synthesize_variants)]
