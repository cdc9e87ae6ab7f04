"""`facemill evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facemill.common.errors import UsageError
from facemill.options import (
    ConfigOption,
    DetectorOption,
    DeviceOption,
    JsonOption,
    SetOption,
    SnapshotOption,
    WorkersOption,
    settings_from,
)

if TYPE_CHECKING:
    from facemill.training.evaluation.evaluate import Result

app = typer.Typer()

PairsOption = Annotated[
    Path | None,
    typer.Option("--pairs", metavar="FILE", help="Pairs to verify: LFW's pairs.txt, or an insightface .bin."),
]
ImagesOption = Annotated[
    Path | None, typer.Option("--images", metavar="FOLDER", help="The pairs' pictures. Default: beside the file.")
]
_FACES = "a folder of people's folders, a quoted pattern of files, or with --dataset a filter such as"


@app.command()
def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run, an ONNX file, an MSIDA projection, or sface.")],
    pairs: PairsOption = None,
    images: ImagesOption = None,
    gallery: Annotated[
        str | None, typer.Option(metavar="FACES", help=f"Known faces: {_FACES} spectrum=visible.")
    ] = None,
    probe: Annotated[
        str | None, typer.Option(metavar="FACES", help="Faces to rank the gallery for, named alike.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="DIR", help="Take the faces from a dataset.")] = None,
    snapshot: SnapshotOption = None,
    split: Annotated[
        str, typer.Option(metavar="LIST", help="The dataset's splits to take, or all.")
    ] = "validation,test",
    dark: Annotated[bool, typer.Option("--dark", help="Darken both faces of each pair, or the probes.")] = False,
    resolution: Annotated[
        int | None, typer.Option(min=4, max=112, metavar="PX", help="Shrink both faces of each pair, or the probes.")
    ] = None,
    aligned: Annotated[bool, typer.Option("--aligned", help="The pictures are face crops already.")] = False,
    mirror: Annotated[
        bool | None,
        typer.Option(help="Add each face's mirror image. Default: for .bin files only.", show_default=False),
    ] = None,
    trained_on: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Report test people who are in this dataset. Default: a run's own."),
    ] = None,
    json: JsonOption = False,
    detector: DetectorOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Measure a model on pairs (accuracy, AUC, EER), or on a gallery and probes (rank-k).

    With neither, pairs are drawn from the held-out people of --dataset, or of the snapshot that a run learned from.
    """
    if (pairs and (gallery or probe or dataset)) or bool(gallery) != bool(probe):
        raise UsageError("Give either --pairs FILE, or both --gallery and --probe, or only --dataset DIR.")
    if (snapshot and not dataset) or (images and not pairs):
        raise UsageError("--images goes with --pairs, and --snapshot with --dataset.")
    settings = settings_from(config, set_, {"models.detector": detector, "models.device": device})

    from pydantic_core import to_json

    from facemill.storage.dataset import Dataset
    from facemill.storage.splits import SPLITS
    from facemill.terminal import Bar, warn
    from facemill.training.evaluation.conditions import Condition
    from facemill.training.evaluation.evaluate import Evaluation

    splits = SPLITS if split == "all" else [name.strip() for name in split.split(",")]
    if not set(splits) <= set(SPLITS):
        raise UsageError(f"--split takes all, or any of {','.join(SPLITS)}; got '{split}'.")
    with Bar() as bar:
        test = Evaluation(
            model, Condition(dark, resolution), mirror, not aligned, trained_on, settings.models, workers, bar
        )
        stored = Dataset(dataset).snapshot(snapshot) if dataset else None
        if pairs:
            result = test.of_pairs(pairs, images)
        elif gallery and probe:
            result = test.of_samples(stored, gallery, probe, splits) if stored else test.of_files(gallery, probe)
        else:
            result = test.of_held_out(stored, splits)
    if json:
        typer.echo(to_json(result.as_json(), indent=2))
    else:
        _show(result)
    for note in result.notes:
        warn(note)


def _show(result: "Result") -> None:
    from facemill.terminal import say, show_table
    from facemill.training.evaluation.metrics import Verification

    figures, condition = result.figures, result.condition
    if isinstance(figures, Verification):
        test = f"{figures.pairs:,} pairs in {figures.folds} folds"
        rows = [
            ("accuracy", f"{figures.accuracy:.2%} (standard deviation over folds {figures.accuracy_std:.2%})"),
            ("same-person cosine", f"{figures.threshold:.3f}"),
        ]
    else:
        test = f"{figures.probes:,} probes against {figures.gallery:,} faces of {figures.gallery_people:,} people"
        rows = [(f"rank-{rank}", f"{rate:.2%}") for rank, rate in figures.ranks.items()]
        if figures.probes_left_out:
            rows.append(("left out", f"{figures.probes_left_out:,} probes with no other picture in the gallery"))
    rows += [("AUC", f"{figures.auc:.4f}"), ("EER", f"{figures.eer:.2%}")]
    rows += [(f"verified at FAR {100 * far:g}%", f"{rate:.2%}") for far, rate in figures.rates.items()]
    ways = {
        "darkened": condition.dark,
        f"at {condition.resolution_px} px": condition.resolution_px,
        "mirrored": result.mirror,
    }
    say(", ".join([f"{result.model} on {test}", *(way for way, used in ways.items() if used)]), "bold")
    show_table(("", ""), rows)
    if result.overlap == []:
        say("No one in the test is in the training data under the same name, or by the same file.")
