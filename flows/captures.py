"""The flow `ingest-captures`."""

from facemill.api import adding
from facemill.common.errors import FacemillError
from facemill.common.markdown import markdown_table
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.running import close_with, facemill_flow, running
from facemill.pipelines.report import Report
from facemill.settings import Settings
from facemill.storage.dataset import Dataset


@facemill_flow("ingest-captures")
def ingest_captures(dataset: str, folder: str, settings: Settings | None = None, rebuild: bool = False) -> Report:
    """Add the shots of subjects who have consented, and report on each spectrum.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        folder: Recorded sessions, or pictures with a CSV.
        settings: Changes to the deployment's settings.
        rebuild: Build stored sources again, though no setting differs.
    """
    from facemill.capture.summary import HEADER, summarise

    with running(settings) as run:
        report = adding.ingest_captures(folder, dataset, rebuild=rebuild, **run)
    rows = [summary.row() for summary in summarise(Dataset(dataset).head())]
    publish("captures-by-spectrum", "Captures by spectrum", markdown_table(HEADER, rows))
    close_with(report)
    if refused := report.refused:
        raise FacemillError(f"Subjects refused for want of valid consent: {len(refused):,}. The log gives each cause.")
    return report


def deployments(settings: Settings) -> list[Deployment]:
    inbox = settings.capture.inbox
    return [Deployment(ingest_captures, parameters={"folder": inbox} if inbox else {}, cron=settings.capture.cron)]
