"""The main job, and its demonstration."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from facemill.commands.crawl import KeepVideosOption, LicencesOption
from facemill.common.errors import UsageError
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

CONTACT_SHEET = "cache/contact-sheet.jpg"  # erasure empties cache/


@app.command()
def build(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE", help="Video files, folders of them, or URLs.")],
    dataset: DatasetOption,
    licence: Annotated[
        str | None,
        typer.Option("--licence", "--license", metavar="TEXT", help="The terms of the local files, for the ledger."),
    ] = None,
    crops: CropsOption = None,
    min_face: Annotated[float | None, typer.Option(metavar="PX", help="Smallest face kept. Default: 64.")] = None,
    detector: DetectorOption = None,
    embedder: Annotated[
        str | None, typer.Option(metavar="sface|none|FILE", help="Default: the dataset's, or the best here.")
    ] = None,
    licences: LicencesOption = None,
    keep_videos: KeepVideosOption = False,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Turn videos into face tracklets, and add them to a dataset."""
    from facemill.pipelines.video.in_worker import PRELOAD
    from facemill.pipelines.workers import Processes

    with Processes(workers, PRELOAD) as processes:  # the workers start up while this process does
        from facemill.pipelines.crawl.build import build_sources
        from facemill.pipelines.jobs import LocalExecutor
        from facemill.storage.dataset import Dataset
        from facemill.terminal import Bar, close_with

        named = {
            "video.licence": licence,
            "crawl.licences": licences,
            "crawl.keep_videos": keep_videos or None,
            "crops.kinds": crops,
            "video.min_face_px": min_face,
            "models.detector": detector,
            "models.embedder": embedder,
            "models.device": device,
        }
        settings = settings_from(config, set_, named)
        with Bar() as bar:
            report = build_sources(sources, Dataset(dataset), settings, settings.crawl, LocalExecutor(processes), bar)
    close_with(report)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the dataset goes.")] = Path("facemill-demo"),
    workers: WorkersOption = None,
) -> None:
    """Render a synthetic interview, build it, and write a contact sheet. Needs no input."""
    from facemill.contact_sheet import contact_sheet
    from facemill.demo import render_interview
    from facemill.pipelines.jobs import LocalExecutor
    from facemill.pipelines.video.build import build
    from facemill.pipelines.video.in_worker import PRELOAD
    from facemill.pipelines.workers import Processes
    from facemill.settings import Settings
    from facemill.storage.dataset import Dataset
    from facemill.terminal import Bar, close_with, say

    dataset, video = Dataset(folder), folder.expanduser() / "interview.mp4"
    say("Rendering a synthetic interview from two public-domain portraits (NASA, US Navy).")
    with Processes(workers, PRELOAD) as processes, Bar() as bar, TemporaryDirectory() as scratch:
        render_interview(Path(scratch, video.name))
        rendered = Path(scratch, video.name).read_bytes()
        if not dataset.store.create(video.name, rendered) and video.read_bytes() != rendered:
            raise UsageError(f"{video} exists and is not this demo's. Name another folder.")
        settings = Settings.model_validate({"video": {"licence": "public domain"}})
        report = build([video], dataset, settings, LocalExecutor(processes), bar)
    close_with(report)
    dataset.store.write(CONTACT_SHEET, contact_sheet(dataset.snapshot()))
    say(f"Contact sheet: {dataset.store.url(CONTACT_SHEET)}. Next: facemill review {shlex.quote(str(folder))}")
