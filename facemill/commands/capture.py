"""The commands that record NoIR captures and take them into a dataset."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.api import adding
from facemill.api.options import ConfigOption, DatasetArgument, Option, SettingsOption, SnapshotOption, settings_of
from facemill.commands.binding import JsonOption, command
from facemill.terminal import close_with, say, show_table

if TYPE_CHECKING:
    from PIL.Image import Image

app = typer.Typer()
capture = typer.Typer(help="Record visible, infrared and full-spectrum portraits, and add them.", no_args_is_help=True)
app.add_typer(capture, name="capture", short_help=capture.info.help)


class Lighting(StrEnum):
    SUN = "sun"
    SHADE = "shade"


class Keyboard:
    """The recorder's operator, at a terminal."""

    def tell(self, message: str) -> None:
        say(message)

    def show(self, picture: "Image") -> None:
        from facemill.capture.preview import print_picture

        print_picture(picture)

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


@command(capture)
def record(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where each subject gets a subfolder.")],
    subject: Annotated[str, typer.Option(metavar="ID", prompt="Subject's id", help="A code, rather than a name.")],
    lighting: Annotated[Lighting, typer.Option(prompt="Lighting", case_sensitive=False, help="Where the subject is.")],
    consent_reference: Annotated[str, typer.Option(metavar="TEXT", help="Where the signed form can be found.")] = "",
    consent_scope: Annotated[str, typer.Option(metavar="TEXT", help="What the pictures may be used for.")] = "",
    consent_expires: Annotated[str, typer.Option(metavar="YYYY-MM-DD", help="The consent's last day.")] = "",
    extra_frontal: Annotated[
        int | None,
        Option("Further frontal shots for each filter. Default: 2.", "N", setting="capture.record.extra_frontal"),
    ] = None,
    sensor: Annotated[
        str | None, Option("The camera's sensor. Default: imx219.", "NAME", setting="capture.record.sensor")
    ] = None,
    camera: Annotated[
        int | None, Option("Which camera, if there are several. Default: 0.", "N", setting="capture.record.camera")
    ] = None,
    preview: Annotated[
        bool | None,
        Option("Show a live window, if there is a desktop. Default: yes.", setting="capture.record.preview"),
    ] = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
) -> None:
    """On a Raspberry Pi: record a subject's consent and shots. Run it again to resume."""
    from facemill.capture import recorder
    from facemill.capture.camera import Camera
    from facemill.capture.session import Session

    chosen = settings_of(record, locals()).capture.record
    session, operator = Session(folder, subject.strip()), Keyboard()
    with Camera(chosen) as opened:
        operator.tell(opened.description)
        recorder.take_consent(session, operator, consent_reference, consent_scope, consent_expires)
        lacking = recorder.record(session, opened, operator, lighting.value, chosen)
    rest = f"Shots still to take: {len(lacking)}. Run this again to take them." if lacking else "All shots are taken."
    operator.tell(f"Saved in {session.folder}. {rest}")


@command(capture, adding.ingest_captures)
def ingest(**options: Any) -> None:
    done = adding.ingest_captures(**options, progress=True)

    from facemill.capture.summary import HEADER, summarise
    from facemill.storage.dataset import Dataset

    show_table(HEADER, (summary.row() for summary in summarise(Dataset(done.dataset).head())))
    close_with(done)
    if done.refused:
        raise typer.Exit(1)


@command(capture)
def report(dataset: DatasetArgument, snapshot: SnapshotOption = None, json: JsonOption = False) -> None:
    """Show the images, people, detection failures, missing poses and dynamic range of each spectrum."""
    from pydantic_core import to_json

    from facemill.capture.summary import HEADER, summarise
    from facemill.storage.dataset import Dataset

    summaries = summarise(Dataset(dataset).snapshot(snapshot))
    if json:
        typer.echo(to_json(summaries, indent=2))
    elif summaries:
        show_table(HEADER, (summary.row() for summary in summaries))
    else:
        say(f"{dataset} holds no captures.")
