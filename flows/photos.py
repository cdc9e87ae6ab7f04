"""The flow `import-photos`."""

from facemill.api import adding
from facemill.flows.deployments import Deployment
from facemill.flows.running import close_with, facemill_flow, running
from facemill.pipelines.report import Report
from facemill.settings import Settings


@facemill_flow("import-photos")
def import_photos(dataset: str, folder: str, settings: Settings | None = None, rebuild: bool = False) -> Report:
    """Add the central face of each photo in a folder.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        folder: One subfolder of photos for each person.
        settings: Changes to the deployment's settings. See `photos` for labels and the licence.
        rebuild: Build stored sources again, though no setting differs.
    """
    with running(settings) as run:
        report = adding.import_photos(folder, dataset, rebuild=rebuild, **run)
    return close_with(report)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(import_photos)]
