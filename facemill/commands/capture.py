"""The commands that record NoIR captures and take them into a dataset."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from facemill.commands.photos import CollectionOption
from facemill.options import (
    ConfigOption,
    DatasetArgument,
    DatasetOption,
    DetectorOption,
    DeviceOption,
    JsonOption,
    SetOption,
    SnapshotOption,
    WorkersOption,
    settings_from,
)

app = typer.Typer()
capture = typer.Typer(help="Record visible, infrared and full-spectrum portraits, and add them.", no_args_is_help=True)
app.add_typer(capture, name="capture")


class Lighting(StrEnum):
    SUN = "sun"
    SHADE = "shade"


class Keyboard:
    """The recorder's operator, at a terminal."""

    def tell(self, message: str) -> None:
        from facemill.terminal import say

        say(message)

    def ask(self, question: str) -> str:
        while not (answer := str(typer.prompt(question)).strip()):
            pass
        return answer

    def choose(self, question: str, choices: Mapping[str, str], *, default: bool = True) -> str:
        self.tell(question)
        first = next(iter(choices))
        menu = ", ".join(f"{'Enter' if default and key == first else key} = {does}" for key, does in choices.items())
        while True:
            typed = str(typer.prompt(f"  {menu}", first if default else None, show_default=False)).strip().lower()
            for key, does in choices.items():
                if typed in (key, does):
                    return key


@capture.command()
def record(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where each subject gets a subfolder.")],
    subject: Annotated[str, typer.Option(metavar="ID", prompt="Subject's id", help="A code, rather than a name.")],
    lighting: Annotated[Lighting, typer.Option(prompt="Lighting", case_sensitive=False, help="Where the subject is.")],
    consent_reference: Annotated[str, typer.Option(metavar="TEXT", help="Where the signed form can be found.")] = "",
    consent_scope: Annotated[str, typer.Option(metavar="TEXT", help="What the pictures may be used for.")] = "",
    consent_expires: Annotated[str, typer.Option(metavar="YYYY-MM-DD", help="The consent's last day.")] = "",
    extra_frontal: Annotated[
        int | None, typer.Option(metavar="N", help="Further frontal shots for each filter. Default: 2.")
    ] = None,
    sensor: Annotated[str | None, typer.Option(metavar="NAME", help="The camera's sensor. Default: imx219.")] = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """On a Raspberry Pi: record a subject's consent and shots. Run it again to resume."""
    from facemill.capture import recorder
    from facemill.capture.camera import Camera
    from facemill.capture.session import Session

    named = {"capture.record.extra_frontal": extra_frontal, "capture.record.sensor": sensor}
    settings = settings_from(config, set_, named).capture.record
    session, operator = Session(folder, subject.strip()), Keyboard()
    with Camera(settings.sensor) as camera:
        recorder.take_consent(session, operator, consent_reference, consent_scope, consent_expires)
        lacking = recorder.record(session, camera, operator, lighting.value, settings)
    rest = f"Shots still to take: {len(lacking)}. Run this again to take them." if lacking else "All shots are taken."
    operator.tell(f"Saved in {session.folder}. {rest}")


@capture.command()
def ingest(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Recorded sessions, or pictures with a CSV.")],
    dataset: DatasetOption,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="The CSV of a plain folder. Default: those in the folder.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="people|paper", help="By person, or the paper's closed set. Default: the dataset's."),
    ] = None,
    collection: CollectionOption = None,
    detector: DetectorOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Add the shots of subjects who have consented."""
    from facemill.pipelines.workers import Processes

    with Processes(workers, preload=["facemill.capture.cropper"]) as processes:
        from facemill.capture.ingest import ingest
        from facemill.capture.summary import HEADER, summarise
        from facemill.pipelines.jobs import LocalExecutor
        from facemill.storage.dataset import Dataset
        from facemill.terminal import Bar, close_with, show_table

        named = {
            "capture.labels": labels,
            "capture.split": split,
            "capture.collection": collection,
            "models.detector": detector,
            "models.device": device,
        }
        settings, target = settings_from(config, set_, named), Dataset(dataset)
        with Bar() as bar:
            executor = LocalExecutor(processes)
            report, refused = ingest(folder, target, settings, settings.photos, settings.capture, executor, bar)
    show_table(HEADER, (summary.row() for summary in summarise(target.head())))
    close_with(report)
    if refused:
        raise typer.Exit(1)


@capture.command()
def report(dataset: DatasetArgument, snapshot: SnapshotOption = None, json: JsonOption = False) -> None:
    """Show the images, people, detection failures, missing poses and dynamic range of each spectrum."""
    from pydantic_core import to_json

    from facemill.capture.summary import HEADER, summarise
    from facemill.storage.dataset import Dataset
    from facemill.terminal import say, show_table

    summaries = summarise(Dataset(dataset).snapshot(snapshot))
    if json:
        typer.echo(to_json(summaries, indent=2))
    elif summaries:
        show_table(HEADER, (summary.row() for summary in summaries))
    else:
        say(f"{dataset} holds no captures.")
