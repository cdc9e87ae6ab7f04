"""Making a command from the options that a job declares."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar, get_origin

import typer

from facemill.api.options import Option, first_type, options_of
from facemill.common.errors import UsageError

F = TypeVar("F", bound=Callable[..., None])

JsonOption = Annotated[bool, Option("Print JSON.")]


def command(
    app: typer.Typer, job: Callable[..., object] | None = None, name: str = "", help_: str = "", *, hidden: bool = False
) -> Callable[[F], F]:
    """Register a function as a command. It gets the options of `job` as keywords, beside its own."""

    def register(function: F) -> F:
        def run(**given: Any) -> None:
            if "settings" in given:
                given["settings"] = parse_assignments(given["settings"] or ())
            function(**given)

        called = name or function.__name__.replace("_", "-")
        parameters = [each for source in (job, function) if source for each in _parameters(source, called)]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        text = inspect.cleandoc(help_ or function.__doc__ or job.__doc__ or "")
        app.command(called, help=text, short_help=text.partition("\n")[0], hidden=hidden)(run)
        return function

    return register


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """The values of `--set`, by their dotted keys."""
    import tomllib

    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as video.min_face_px=48; got '{assignment}'.")
        try:
            # Lists and tables are written as in the file. Each field reads its own type from plain text.
            values[key] = tomllib.loads(f"v = {text}")["v"] if text.startswith(("[", "{", '"')) else text
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def _parameters(function: Callable[..., object], command_name: str) -> list[inspect.Parameter]:
    """Those that have an `Option` or a declaration of Typer's own, as Typer reads them."""
    options, found = options_of(function), []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in options:
            hint, option = options[name]
            if option.only and command_name not in option.only:
                continue
            parameter = parameter.replace(annotation=_for_typer(parameter, first_type(hint), option))
        if get_origin(parameter.annotation) is Annotated:
            found.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    return found


def _for_typer(parameter: inspect.Parameter, parsed: Any, option: Option) -> Any:
    flag, default = parameter.name.replace("_", "-"), parameter.default
    shared: dict[str, Any] = {"help": option.help, "metavar": option.metavar, "min": option.min, "max": option.max}
    shared["show_default"] = default not in (None, "") and parsed is not bool
    flags = option.flags or [f"--{flag}/--no-{flag}" if parsed is bool and default is not False else f"--{flag}"]
    declared = typer.Argument(**shared) if option.positional else typer.Option(*flags, case_sensitive=False, **shared)
    return Annotated[list[str] if get_origin(parsed) in (Sequence, Mapping) else parsed, declared]
