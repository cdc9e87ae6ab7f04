"""Arguments and options that several commands share, so that each is named and explained once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facemill.common.errors import UsageError

if TYPE_CHECKING:
    from facemill.settings import Settings

DatasetArgument = Annotated[str, typer.Argument(metavar="DIR", help="The dataset: a folder, or s3://bucket/prefix.")]
DatasetOption = Annotated[
    str, typer.Option("--dataset", metavar="DIR", help="The dataset: a folder, or s3://bucket/prefix.")
]
SnapshotOption = Annotated[
    int | None, typer.Option("--snapshot", metavar="N", min=1, help="A snapshot's number. Default: the newest.")
]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", metavar="N", min=1, help="Cores to use. Default: all that are allowed.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A settings file. Default: ./facemill.toml, if any.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as video.min_face_px=48. May be repeated."),
]
DeviceOption = Annotated[str | None, typer.Option("--device", metavar="cpu|cuda", help="Where the models run.")]
DetectorOption = Annotated[
    str | None,
    typer.Option("--detector", metavar="yunet|yuface|scrfd", help="Default: the dataset's, or the best here."),
]
CropsOption = Annotated[
    str | None,
    typer.Option("--crops", "--crop", metavar="LIST", help="Any of aligned,tight,square,wide. Default: aligned."),
]
ByOption = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who you are. Default: your login name.")]
WhyOption = Annotated[str, typer.Option("--why", metavar="TEXT", help="A reason, for the record.")]


def acting_as(by: str | None) -> str:
    from facemill.storage.steward.journal import current_user

    return current_user() if by is None else by


def settings_from(
    config: Path | None, assignments: list[str] | None, named: dict[str, Any] | None = None
) -> "Settings":
    """The file, then `--set`, then the options in `named` that were given, by the dotted key of each."""
    import tomllib

    from facemill.settings import load_settings

    overrides: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as video.min_face_px=48; got '{assignment}'.")
        try:
            # Lists and tables are written as in the file. Each field reads its own type from plain text.
            overrides[key] = tomllib.loads(f"v = {text}")["v"] if text.startswith(("[", "{", '"')) else text
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return load_settings(config, overrides | {key: value for key, value in (named or {}).items() if value is not None})
