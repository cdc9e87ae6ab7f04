"""The `facemill` command."""

import gc
import os
import sys
from typing import Annotated

import typer

from facemill.commands import (
    build,
    capture,
    changing,
    crawl,
    erasure,
    evaluate,
    export,
    history,
    inspect,
    models,
    people,
    photos,
    review,
    serve,
    steward,
    tracks,
    train,
)
from facemill.common.errors import FacemillError, UsageError
from facemill.terminal import warn

app = typer.Typer(
    help="Turn videos, captures and photo folders into face datasets that can be audited and erased from.",
    epilog="To see it work, with no input: facemill demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_GROUPS = (
    build,
    crawl,
    photos,
    capture,
    people,
    inspect,
    review,
    steward,
    changing,
    history,
    erasure,
    export,
    tracks,
    train,
    evaluate,
    models,
    serve,
)
for module in _GROUPS:
    app.add_typer(module.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"facemill {version('facemill')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every package's metadata
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # idle threads would spin while the workers start
    gc.set_threshold(20_000)  # importing makes many objects and no garbage
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (FacemillError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            warn(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}", "red")
        else:
            warn(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and str(error) != "can't start new thread":  # it has no class of its own
            raise
        warn("Error: memory or threads ran out. Finished work is kept. Raise `ulimit`, or use fewer --workers.", "red")
        sys.exit(1)
    finally:
        if "onnx" not in sys.modules:  # it reports as leaked whatever is not collected
            gc.freeze()  # or the interpreter walks every object again as it ends
