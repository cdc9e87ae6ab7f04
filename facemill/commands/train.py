"""`facemill train`: one command for each recipe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.commands import studies
from facemill.commands.train_options import PresetOption, RunOption, SeedOption, TrainDeviceOption, show_run
from facemill.options import ConfigOption, DatasetOption, SetOption, SnapshotOption, settings_from

if TYPE_CHECKING:
    from facemill.training.settings import RecipeName

app = typer.Typer()
recipes = typer.Typer(
    help="Train a face model on a snapshot, by one of the recipes.",
    no_args_is_help=True,
    subcommand_metavar="RECIPE --dataset DIR --out RUN",
)
app.add_typer(recipes, name="train")
recipes.add_typer(studies.app)

EpochsOption = Annotated[int | None, typer.Option("--epochs", metavar="N", help="Default: the preset's.")]
BatchOption = Annotated[
    int | None, typer.Option("--batch-size", metavar="N", help="For each process. Default: the preset's.")
]


@recipes.command()
def contrastive(
    dataset: DatasetOption,
    out: RunOption,
    preset: PresetOption = None,
    epochs: EpochsOption = None,
    batch_size: BatchOption = None,
    snapshot: SnapshotOption = None,
    seed: SeedOption = None,
    device: TrainDeviceOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Pretrain a vision transformer on pairs of one person."""
    own = {"epochs": epochs, "batch_size": batch_size}
    _train("contrastive", dataset, out, snapshot, config, set_, own, preset=preset, seed=seed, device=device)


@recipes.command()
def finetune(
    dataset: DatasetOption,
    out: RunOption,
    start: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="A run or a model to start from. Default: scratch.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="What to predict. Default: identity_id.")] = None,
    loss: Annotated[
        str | None, typer.Option(metavar="softmax|adaface|arcface|cosface", help="Default: softmax.")
    ] = None,
    preset: PresetOption = None,
    epochs: EpochsOption = None,
    batch_size: BatchOption = None,
    snapshot: SnapshotOption = None,
    seed: SeedOption = None,
    device: TrainDeviceOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Train a prediction layer, and the encoder under it, on a label column."""
    own = {"epochs": epochs, "batch_size": batch_size, "start": start, "label": label, "loss": loss}
    _train("finetune", dataset, out, snapshot, config, set_, own, preset=preset, seed=seed, device=device)


@recipes.command()
def defface(
    dataset: DatasetOption,
    out: RunOption,
    ablation: Annotated[
        str | None, typer.Option(metavar="baseline|d-net|f-net|full|paired", help="The paper's row. Default: full.")
    ] = None,
    loss: Annotated[str | None, typer.Option(metavar="adaface|arcface|cosface", help="Default: adaface.")] = None,
    preset: PresetOption = None,
    epochs: EpochsOption = None,
    batch_size: BatchOption = None,
    snapshot: SnapshotOption = None,
    seed: SeedOption = None,
    device: TrainDeviceOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Train DeFFace, a small model for low light."""
    own = {"epochs": epochs, "batch_size": batch_size, "ablation": ablation, "loss": loss}
    _train("defface", dataset, out, snapshot, config, set_, own, preset=preset, seed=seed, device=device)


@recipes.command()
def diu(
    dataset: DatasetOption,
    out: RunOption,
    teacher: Annotated[
        str | None, typer.Option(metavar="MODEL", help="An ONNX file, an AdaFace checkpoint or a run. Default: sface.")
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="SPECTRUM", help="The teacher's. Default: visible.")] = None,
    target: Annotated[str | None, typer.Option(metavar="SPECTRUM", help="To learn. Default: all the others.")] = None,
    blocks: Annotated[
        int | None, typer.Option(metavar="N", help="Lower blocks that train. Default: the preset's.")
    ] = None,
    preset: PresetOption = None,
    epochs: EpochsOption = None,
    batch_size: BatchOption = None,
    snapshot: SnapshotOption = None,
    seed: SeedOption = None,
    device: TrainDeviceOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Adapt a face model to a second spectrum."""
    own = {"epochs": epochs, "batch_size": batch_size, "blocks": blocks}
    domains = {"teacher": teacher, "source": source, "target": target}
    _train("diu", dataset, out, snapshot, config, set_, own | domains, preset=preset, seed=seed, device=device)


def _train(
    recipe: "RecipeName",
    dataset: str,
    out: str,
    snapshot: int | None,
    config: Path | None,
    set_: list[str] | None,
    own: dict[str, Any],
    **common: object,
) -> None:
    from facemill.storage.dataset import Dataset
    from facemill.terminal import Bar
    from facemill.training.extra import require_train_extra

    named = common | {f"{recipe}.{key}": value for key, value in own.items()}
    settings = settings_from(config, set_, {f"train.{key}": value for key, value in named.items()})
    require_train_extra()
    Dataset(dataset).snapshot(snapshot)  # a mistyped path should not wait for torch to load

    from facemill.training.train import train

    with Bar() as bar:
        record = train(recipe, dataset, out, settings.train, snapshot, bar)
    if record:
        show_run(record, out)
