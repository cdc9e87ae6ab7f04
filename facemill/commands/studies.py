"""`facemill train msida` and `facemill train spectral-study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.commands.evaluate import ImagesOption
from facemill.commands.train_options import PresetOption, RunOption, SeedOption, TrainDeviceOption
from facemill.options import ConfigOption, DatasetOption, SetOption, SnapshotOption, settings_from

if TYPE_CHECKING:
    from facemill.settings import Settings
    from facemill.training.runs import RunRecord

app = typer.Typer()

WeightsOption = Annotated[
    str | None,
    typer.Option("--weights", metavar="FOLDER", help="Where the backbones' files are. Default: FACEMILL_MODELS."),
]


def _listed(help_: str) -> Any:
    return typer.Option(metavar="LIST", help=help_)


@app.command()
def msida(
    dataset: DatasetOption,
    out: RunOption,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pairs to test on. Default: cross-validate on the dataset.")
    ] = None,
    images: ImagesOption = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="vggface, vggface2, timm/NAME, sface, a run or a file. Default: the preset's."
        ),
    ] = None,
    layers: Annotated[
        str | None, _listed("The layers that make the tensor. Default: the backbone's usual ones.")
    ] = None,
    resolutions: Annotated[str | None, _listed("Sides in pixels, besides the full size. Default: 48,32,16.")] = None,
    weights: WeightsOption = None,
    preset: PresetOption = None,
    snapshot: SnapshotOption = None,
    seed: SeedOption = None,
    device: TrainDeviceOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Fit SILD and MSIDA for low resolution, and compare them with plain cosine."""
    own: dict[str, Any] = {"backbone": backbone, "layers": layers, "resolutions": resolutions}
    own |= {"test_pairs": pairs and str(pairs), "test_images": images and str(images)}
    settings = _settings(config, set_, "msida", own, weights, preset=preset, seed=seed, device=device)

    from facemill.terminal import Bar
    from facemill.training.studies.msida import run_msida

    with Bar() as bar:
        record = run_msida(dataset, out, settings.study, settings.train, settings.models, bar, snapshot)
    _show(record, out)


@app.command("spectral-study")
def spectral_study(
    dataset: DatasetOption,
    out: RunOption,
    spectra: Annotated[str | None, _listed("Default: all that the dataset can test.")] = None,
    backbones: Annotated[str | None, _listed("Any of vggface,vggface2,timm/NAME. Default: the preset's.")] = None,
    modes: Annotated[str | None, _listed("Default: frozen,fine-tuned.")] = None,
    optimizers: Annotated[str | None, _listed("Default: adam,sgd,adagrad.")] = None,
    crops: Annotated[str | None, _listed("Default: those of square,tight,wide that are stored.")] = None,
    poses: Annotated[str | None, _listed("What to train on. Default: all,frontal.")] = None,
    faces: Annotated[
        int | None, typer.Option(metavar="N", help="People whose faces the report shows. Default: 0.")
    ] = None,
    weights: WeightsOption = None,
    preset: PresetOption = None,
    snapshot: SnapshotOption = None,
    seed: SeedOption = None,
    device: TrainDeviceOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Compare spectra, crops, poses and light by the grid of the infrared study."""
    own: dict[str, Any] = {"spectra": spectra, "backbones": backbones, "modes": modes, "optimizers": optimizers}
    own |= {"crops": crops, "poses": poses, "faces": faces}
    settings = _settings(config, set_, "spectral", own, weights, preset=preset, seed=seed, device=device)

    from facemill.terminal import Bar
    from facemill.training.studies.spectral import run_spectral_study

    with Bar() as bar:
        record = run_spectral_study(dataset, out, settings.study, settings.train, bar, snapshot)
    _show(record, out)


def _settings(
    config: Path | None, set_: list[str] | None, study: str, own: dict[str, Any], weights: str | None, **train: object
) -> "Settings":
    from facemill.training.extra import require_train_extra

    named = {f"study.{study}.{key}": value for key, value in own.items()} | {"study.weights": weights}
    settings = settings_from(config, set_, named | {f"train.{key}": value for key, value in train.items()})
    require_train_extra()
    return settings


def _show(record: "RunRecord", out: str) -> None:
    from facemill.terminal import say, show_table, warn
    from facemill.training.studies.tables import read_tables

    table = read_tables(out)[0]
    say(table.title, "bold")
    show_table(table.header, table.rows)
    say(table.caption)
    for note in record.notes:
        warn(note)
    say(f"The {record.recipe} run on snapshot {record.snapshot} is in {out}. Its report.md has the rest.", "bold")
