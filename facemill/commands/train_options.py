"""What the commands under `facemill train` share."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from pathlib import Path

    from facemill.training.runs import RunRecord

RunOption = Annotated[
    str, typer.Option("--out", metavar="RUN", help="The run's folder. An unfinished run there is resumed.")
]
PresetOption = Annotated[
    str | None,
    typer.Option("--preset", metavar="paper|small", help="`small` learns in minutes on a CPU. Default: paper."),
]
SeedOption = Annotated[int | None, typer.Option("--seed", metavar="N", help="Decides every random choice. Default: 0.")]
TrainDeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="auto|cpu|cuda", help="Default: a GPU, if there is one.")
]


def show_run(record: "RunRecord", out: "str | Path") -> None:
    from facemill.terminal import say, show_table, warn
    from facemill.training.runs import metric_rows

    show_table(("", ""), metric_rows(record))
    for note in record.notes:
        warn(note)
    say(f"The {record.recipe} run on snapshot {record.snapshot} is in {out}. Start with its report.md.", "bold")
    say(f"To measure it on held-out people: facemill evaluate {shlex.quote(str(out))}")
