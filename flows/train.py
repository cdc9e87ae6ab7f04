"""A flow for each training recipe, for the GPU pool."""

from facemill.common.markdown import markdown_table, markdown_text
from facemill.flows.artifacts import publish
from facemill.flows.deployments import Deployment
from facemill.flows.progress import RunProgress
from facemill.flows.running import DEFAULTS, facemill_flow
from facemill.settings import Settings
from facemill.training.extra import require_train_extra
from facemill.training.runs import RunRecord, metric_rows
from facemill.training.settings import RecipeName


@facemill_flow("train-contrastive")
def train_contrastive(dataset: str, out: str, snapshot: int | None = None, settings: Settings = DEFAULTS) -> None:
    """Pretrain a vision transformer on pairs of one person.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        out: The run's folder on the worker. An unfinished run there is resumed.
        snapshot: A snapshot's number. Default: the newest.
        settings: Changes to the deployment's settings.
    """
    _train("contrastive", dataset, out, snapshot, settings)


@facemill_flow("train-finetune")
def train_finetune(dataset: str, out: str, snapshot: int | None = None, settings: Settings = DEFAULTS) -> None:
    """Train a prediction layer, and the encoder under it, on a label column.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        out: The run's folder on the worker. An unfinished run there is resumed.
        snapshot: A snapshot's number. Default: the newest.
        settings: Changes to the deployment's settings. `train.finetune.start` names the encoder.
    """
    _train("finetune", dataset, out, snapshot, settings)


@facemill_flow("train-defface")
def train_defface(dataset: str, out: str, snapshot: int | None = None, settings: Settings = DEFAULTS) -> None:
    """Train DeFFace, a small model for low light.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        out: The run's folder on the worker. An unfinished run there is resumed.
        snapshot: A snapshot's number. Default: the newest.
        settings: Changes to the deployment's settings.
    """
    _train("defface", dataset, out, snapshot, settings)


@facemill_flow("train-diu")
def train_diu(dataset: str, out: str, snapshot: int | None = None, settings: Settings = DEFAULTS) -> None:
    """Adapt a face model to a second spectrum.

    Args:
        dataset: The dataset: a folder, or s3://bucket/prefix.
        out: The run's folder on the worker. An unfinished run there is resumed.
        snapshot: A snapshot's number. Default: the newest.
        settings: Changes to the deployment's settings. `train.diu.teacher` names the model.
    """
    _train("diu", dataset, out, snapshot, settings)


def publish_metrics(record: RunRecord, out: str) -> None:
    """The artifact `training-metrics`."""
    facts = [("dataset", record.dataset), ("manifest SHA-256", record.snapshot_sha256), ("run", out)]
    publish(
        "training-metrics",
        f"{record.recipe} on snapshot {record.snapshot}",
        *map(markdown_text, record.notes),
        markdown_table(("figure", "value"), metric_rows(record)),
        markdown_table(("fact", "value"), facts),
    )


def deployments(settings: Settings) -> list[Deployment]:
    return [Deployment(flow, pool="gpu") for flow in (train_contrastive, train_finetune, train_defface, train_diu)]


def _train(recipe: RecipeName, dataset: str, out: str, snapshot: int | None, settings: Settings) -> None:
    require_train_extra()

    from facemill.training.train import train

    with RunProgress() as progress:
        record = train(recipe, dataset, out, settings.train, snapshot, progress)
    if record:
        publish_metrics(record, out)
