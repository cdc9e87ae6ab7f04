"""The commands that import photos and make variants."""

from pathlib import Path
from typing import Annotated

import typer

from facemill.options import (
    ConfigOption,
    CropsOption,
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
    from pipelines.workers import Processes

    with Processes(workers, preload=["pipelines.photos.cropper"]) as processes:
        from facemill.terminal import Bar, close_with
        from pipelines.jobs import LocalExecutor
        from pipelines.photos.importer import import_photos
        from storage.dataset import Dataset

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
