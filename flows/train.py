"""A flow for each training recipe and each study, for the GPU pool."""

from collections.abc import Callable

from prefect import Flow, task
from prefect.cache_policies import NO_CACHE

from facemill.api import models
from facemill.common.markdown import markdown_table, markdown_text
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.progress import RunProgress
from facemill.flows.running import facemill_flow, run_settings
from facemill.settings import Settings
from facemill.training.runs import RunRecord, improvement_blocks, metric_rows
from facemill.training.studies.tables import read_tables

_PARAMETERS = """

Args:
    dataset: The dataset: a folder, or s3://bucket/prefix.
    out: The run's folder on the worker. An unfinished run there is resumed.
    snapshot: A snapshot's number. Default: the newest.
    settings: Changes to the deployment's settings. See `train` for a recipe, `study` for a study, and `selection`.
"""


def _flow_of(recipe: str) -> Flow[..., None]:
    def train(dataset: str, out: str, snapshot: int | None = None, settings: Settings | None = None) -> None:
        chosen = run_settings(settings)
        with RunProgress() as progress:
            record = models.train(
                recipe,
                dataset,
                out,
                snapshot=snapshot,
                config=False,
                settings=chosen,
                progress=progress,
                run_cell=_as_task,
            )
        if record:
            _publish(record, out)

    # A deployment finds its flow in this module by the function's name.
    train.__name__ = train.__qualname__ = f"train_{recipe.replace('-', '_')}"
    train.__doc__ = (models.RECIPES | models.STUDIES)[recipe] + _PARAMETERS
    return facemill_flow(f"train-{recipe}")(train)


train_contrastive = _flow_of("contrastive")
train_finetune = _flow_of("finetune")
train_defface = _flow_of("defface")
train_diu = _flow_of("diu")
train_msida = _flow_of("msida")
train_spectral_study = _flow_of("spectral-study")


def deployments(settings: Settings) -> list[Deployment]:
    flows = train_contrastive, train_finetune, train_defface, train_diu, train_msida, train_spectral_study
    return [Deployment(flow, pool="gpu") for flow in flows]


def _as_task(name: str, work: Callable[[], None]) -> None:
    """Cells share one device and their features, so they run in turn, and their work is no argument to be hashed."""

    @task(task_run_name=name, cache_policy=NO_CACHE)
    def study_cell() -> None:
        work()

    study_cell()


def _publish(record: RunRecord, out: str) -> None:
    """The artifacts `training-metrics` and, of a study, `study-tables`."""
    title = f"{record.recipe} on snapshot {record.snapshot}"
    facts = [("dataset", record.dataset), ("manifest SHA-256", record.snapshot_sha256), ("run", out)]
    publish(
        "training-metrics",
        title,
        *improvement_blocks(record),
        *map(markdown_text, [*record.selection_lines(), *record.notes]),
        markdown_table(("figure", "value"), metric_rows(record)),
        markdown_table(("fact", "value"), facts),
    )
    if record.recipe in models.STUDIES:
        blocks = []
        for table in read_tables(out):
            if grid := markdown_table(table.header, table.rows):
                blocks += [f"**{markdown_text(table.title)}**", markdown_text(table.caption), grid]
        publish("study-tables", title, *blocks)
