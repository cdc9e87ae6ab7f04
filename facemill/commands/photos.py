"""The commands that import photos and make variants."""

from pathlib import Path
from typing import Annotated

import typer

from facemill.common.errors import UsageError
from facemill.options import (
    ConfigOption,
    CropsOption,
    DatasetArgument,
    DatasetOption,
    DetectorOption,
    DeviceOption,
    SetOption,
    WorkersOption,
    settings_from,
)

app = typer.Typer()

CollectionOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Folders given the same NAME share their people.")
]


@app.command("import")
def import_(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="One subfolder of photos for each person.")],
    dataset: DatasetOption,
    aligned: Annotated[bool, typer.Option("--aligned", help="The pictures are face crops: take each whole.")] = False,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV with file or person, and spectrum, pose or split.")
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Labels in the paths, such as '{spectrum}_{pose}_*'.")
    ] = None,
    licence: Annotated[
        str | None, typer.Option("--licence", "--license", metavar="TEXT", help="The photos' terms of use.")
    ] = None,
    collection: CollectionOption = None,
    crops: CropsOption = None,
    detector: DetectorOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Add the central face of each photo in a folder."""
    from facemill.pipelines.workers import Processes

    with Processes(workers, preload=["facemill.pipelines.photos.cropper"]) as processes:
        from facemill.pipelines.jobs import LocalExecutor
        from facemill.pipelines.photos.importer import import_photos
        from facemill.storage.dataset import Dataset
        from facemill.terminal import Bar, close_with

        named = {
            "photos.aligned": aligned or None,
            "photos.labels": labels,
            "photos.pattern": pattern,
            "photos.licence": licence,
            "photos.collection": collection,
            "crops.kinds": crops,
            "models.detector": detector,
            "models.device": device,
        }
        settings = settings_from(config, set_, named)
        with Bar() as bar:
            report = import_photos(folder, Dataset(dataset), settings, settings.photos, LocalExecutor(processes), bar)
    close_with(report)


@app.command()
def augment(
    dataset: DatasetArgument,
    low_light: Annotated[
        bool, typer.Option("--low-light", help="Make a dark variant of each sample. The default, without --low-res.")
    ] = False,
    low_res: Annotated[str | None, typer.Option(metavar="LIST", help="Sides to shrink to, such as 16,32,48.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="sensor|curve", help="A noisy sensor (the default), or DeFFace's curve.")
    ] = None,
    preset: Annotated[str | None, typer.Option(metavar="A|B|C", help="Darken with this DeFFace curve.")] = None,
    people: Annotated[int | None, typer.Option(metavar="N", help="Take N people only.")] = None,
    images_each: Annotated[int | None, typer.Option(metavar="K", help="Take K pictures of each person.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Another seed makes further dark variants.")] = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Add low-light and low-resolution variants of a dataset's samples."""
    from facemill.pipelines.workers import Processes

    if preset and model == "sensor":
        raise UsageError("--preset names a DeFFace curve, so it does not go with --model sensor.")
    with Processes(workers, preload=["facemill.pipelines.variants.job"]) as processes:
        from facemill.pipelines.jobs import LocalExecutor
        from facemill.pipelines.variants.augment import augment
        from facemill.storage.dataset import Dataset
        from facemill.terminal import Bar, close_with

        named = {
            "variants.low_light": bool(low_light or model or preset) or None,
            "variants.low_res": low_res,
            "variants.model": model or ("curve" if preset else None),
            "variants.curve.preset": preset,
            "variants.people": people,
            "variants.images_each": images_each,
            "variants.seed": seed,
        }
        settings = settings_from(config, set_, named)
        with Bar() as bar:
            report = augment(Dataset(dataset), settings, settings.variants, LocalExecutor(processes), bar)
    close_with(report)
