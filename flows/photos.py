"""The flow `import-photos`."""

from pathlib import Path

from facemill.flows.deployments import Deployment
from facemill.flows.running import DEFAULTS, close_with, facemill_flow, running
from facemill.pipelines.report import Report
from facemill.settings import Settings
from facemill.storage.dataset import Dataset


@facemill_flow("import-photos")
def import_photos(dataset: str, folder: str, settings: Settings = DEFAULTS) -> Report:
    """Add the central face of each photo in a folder.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        folder: One subfolder of photos for each person.
        settings: Changes to the deployment's settings. See `photos` for labels and the licence.
    """
    from facemill.pipelines.photos import importer

    with running(settings, preload=["facemill.pipelines.photos.cropper"]) as (executor, progress):
        report = importer.import_photos(Path(folder), Dataset(dataset), settings, settings.photos, executor, progress)
    return close_with(report)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(import_photos)]
