"""A flow for each study, for the GPU pool."""

from collections.abc import Callable

from prefect import task
from prefect.cache_policies import NO_CACHE

from facemill.common.markdown import markdown_table, markdown_text
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.progress import RunProgress
from facemill.flows.running import DEFAULTS, facemill_flow
from facemill.flows.train import publish_metrics
from facemill.settings import Settings
from facemill.training.extra import require_train_extra
from facemill.training.runs import RunRecord
from facemill.training.studies.tables import read_tables


@facemill_flow("train-msida")
def train_msida(dataset: str, out: str, snapshot: int | None = None, settings: Settings = DEFAULTS) -> None:
    """Fit SILD and MSIDA for low resolution, and compare them with plain cosine.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        out: The run's folder on the worker. An unfinished run there is resumed.
        snapshot: A snapshot's number. Default: the newest.
        settings: Changes to the deployment's settings. `study.msida` holds this study's.
    """
    require_train_extra()

    from facemill.training.studies.msida import run_msida

    with RunProgress() as progress:
        record = run_msida(dataset, out, settings.study, settings.train, settings.models, progress, snapshot)
    _publish(record, out)


@facemill_flow("train-spectral-study")
def train_spectral_study(dataset: str, out: str, snapshot: int | None = None, settings: Settings = DEFAULTS) -> None:
    """Compare spectra, crops, poses and light by the grid of the infrared study, with a task for each cell.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        out: The run's folder on the worker. An unfinished run there is resumed.
        snapshot: A snapshot's number. Default: the newest.
        settings: Changes to the deployment's settings. `study.spectral` holds the grid.
    """
    require_train_extra()

    from facemill.training.studies.spectral import run_spectral_study

    with RunProgress() as progress:
        record = run_spectral_study(dataset, out, settings.study, settings.train, progress, snapshot, _as_task)
    _publish(record, out)


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(flow, pool="gpu") for flow in (train_msida, train_spectral_study)]


def _as_task(name: str, work: Callable[[], None]) -> None:
    """Cells share one device and their features, so they run in turn, and their work is no argument to be hashed."""

    @task(task_run_name=name, cache_policy=NO_CACHE)
    def study_cell() -> None:
        work()

    study_cell()


def _publish(record: RunRecord, out: str) -> None:
    publish_metrics(record, out)
    blocks = [
        block
        for table in read_tables(out)
        if table.rows
        for block in (
            f"**{markdown_text(table.title)}**",
            markdown_text(table.caption),
            markdown_table(table.header, table.rows),
        )
    ]
    publish("study-tables", f"{record.recipe} on snapshot {record.snapshot}", *blocks)
