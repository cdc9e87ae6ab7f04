"""How a job declares its options, and the options that several jobs share.

An option is a parameter of the job's function, annotated with an `Option`. The job's command is made from that
signature, and parses the first type of a union: in `str | Path`, text.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from facemill.common.errors import UsageError

if TYPE_CHECKING:
    from facemill.settings import Settings


@dataclass(frozen=True, eq=False)
class Option:
    help: str
    metavar: str | None = None
    _: KW_ONLY
    setting: str = ""
    """The dotted key of the setting that it overrides, when it is not None. `{recipe}` stands for the recipe."""
    flags: tuple[str, ...] = ()
    """Its names on the command line, where they are not the parameter's."""
    positional: bool = False
    min: float | None = None
    max: float | None = None
    only: tuple[str, ...] = ()
    """Of `train`, the recipes that take it. Left empty, all."""


Location = str | Path
Several = Sequence[str] | str | None
"""An option that may be repeated. From Python, a list or one value."""
CommaList = str | Sequence[str] | None
"""On the command line, values with commas between them. From Python, that or a list."""

_DATASET = "The dataset: a folder, or s3://bucket/prefix."
_BEST_MODEL = "Default: the dataset's, or the best here."
DatasetArgument = Annotated[Location, Option(_DATASET, "DIR", positional=True)]
DatasetOption = Annotated[Location, Option(_DATASET, "DIR")]
SnapshotOption = Annotated[int | None, Option("A snapshot's number. Default: the newest.", "N", min=1)]
WorkersOption = Annotated[int | None, Option("Cores to use. Default: all that are allowed.", "N", min=1)]
ConfigOption = Annotated[
    Path | str | Literal[False] | None, Option("A settings file. Default: ./facemill.toml, if any.", "FILE")
]
SettingsOption = Annotated[
    Union[Mapping[str, Any], "Settings", None],
    Option("Any setting, such as video.min_face_px=48. May be repeated.", "KEY=VALUE", flags=("--set",)),
]
DeviceOption = Annotated[str | None, Option("Where the models run.", "cpu|cuda", setting="models.device")]
DetectorOption = Annotated[str | None, Option(_BEST_MODEL, "yunet|yuface|scrfd|MODULE:NAME", setting="models.detector")]
EmbedderOption = Annotated[
    str | Path | None, Option(_BEST_MODEL, "sface|none|FILE|MODULE:NAME", setting="models.embedder")
]
ByOption = Annotated[str | None, Option("Who you are. Default: your login name.", "NAME")]
WhyOption = Annotated[str, Option("A reason, for the record.", "TEXT")]
WhereOption = Annotated[
    str | None, Option('Keep the faces that pass, such as "abs(yaw_deg) < 60".', "SQL", setting="selection.where")
]
MainSubjectOption = Annotated[
    bool | None, Option("Of each video, keep only the person whom it is about.", setting="selection.main_subject")
]
DistinctOption = Annotated[bool | None, Option("Leave out near-copies.", setting="selection.distinct")]
MinPerPersonOption = Annotated[
    int | None, Option("Leave out people who have fewer faces.", "N", setting="selection.min_per_person", min=1)
]
MaxPerPersonOption = Annotated[
    int | None, Option("Keep each person's N most varied faces.", "N", setting="selection.max_per_person", min=1)
]


def options_of(job: Callable[..., object]) -> dict[str, tuple[Any, Option]]:
    """The type and the declaration of each of a job's options."""
    hints = {name: get_args(parameter.annotation) for name, parameter in inspect.signature(job).parameters.items()}
    return {name: (parts[0], parts[-1]) for name, parts in hints.items() if parts and isinstance(parts[-1], Option)}


def check_options(job: Callable[..., object], given: Mapping[str, Any]) -> dict[str, Any]:
    """The job's arguments by name, once each is known to be within its option's range or choices."""
    for name, (hint, option) in options_of(job).items():
        if (value := given[name]) is None:
            continue
        if option.only and given["recipe"] not in option.only:
            raise UsageError(f"{name} is an option of {' and '.join(option.only)}, not of {given['recipe']}.")
        if option.min is not None and value < option.min:
            raise UsageError(f"{name} must be at least {option.min:,}; got {value}.")
        if option.max is not None and value > option.max:
            raise UsageError(f"{name} must be at most {option.max:,}; got {value}.")
        if get_origin(first := first_type(hint)) is Literal and value not in get_args(first):
            raise UsageError(f"{name} must be one of {', '.join(get_args(first))}; got '{value}'.")
    return dict(given)


def settings_of(job: Callable[..., object], given: Mapping[str, Any]) -> "Settings":
    """The settings of one call: its options, over its `settings`, over its `config` file. Only those count as set."""
    from facemill.settings import load_settings

    check_options(job, given)
    named = {
        option.setting.format_map(given): str(value) if isinstance(value, Path) else value
        for name, (_, option) in options_of(job).items()
        if option.setting and (value := given[name]) is not None
    }
    return load_settings(given["config"], given["settings"], named)


def first_type(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Union, type(int | None)) else hint


def listed(values: Sequence[Location] | Location | None) -> list[str]:
    return [str(value) for value in ([values] if isinstance(values, str | Path) else values or ())]


def acting_as(by: str | None) -> str:
    from facemill.storage.steward.journal import current_user

    return current_user() if by is None else by
