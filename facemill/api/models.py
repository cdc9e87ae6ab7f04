"""Training a face model, and measuring one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from facemill.api.options import (
    CommaList,
    ConfigOption,
    DatasetOption,
    DetectorOption,
    DeviceOption,
    DistinctOption,
    Location,
    MainSubjectOption,
    MaxPerPersonOption,
    MinPerPersonOption,
    Option,
    SettingsOption,
    SnapshotOption,
    WhereOption,
    WorkersOption,
    listed,
    settings_of,
)
from facemill.api.running import watching
from facemill.common.errors import UsageError
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.training.evaluation.results import Result
    from facemill.training.runs import RunRecord

RECIPES = {
    "contrastive": "Pretrain a vision transformer on pairs of one person.",
    "finetune": "Train a prediction layer, and the encoder under it, on a label column.",
    "defface": "Train DeFFace for low light, on a pretrained model or from scratch.",
    "diu": "Adapt a face model to a second spectrum.",
}
STUDIES = {
    "msida": "Fit SILD and MSIDA for low resolution, and compare them with plain cosine.",
    "spectral-study": "Compare spectra, crops, poses and light by the grid of the infrared study.",
}
_IMAGES = "The pairs' pictures. Default: beside the file."
_FACES = "a folder of people's folders, a quoted pattern of files, or with --dataset a filter such as"


def _of(recipes: str | Sequence[str], key: str, help_: str, metavar: str, *flags: str) -> Option:
    """An option that sets `key` in a recipe's or a study's own section of the settings."""
    only = tuple(listed(recipes))
    section = {"msida": "study.msida", "spectral-study": "study.spectral"}.get(only[0], "train.{recipe}")
    return Option(help_, metavar, setting=f"{section}.{key}", flags=flags, only=only)


def train(
    recipe: str,
    dataset: DatasetOption,
    out: Annotated[Location, Option("The run's folder. An unfinished run there is resumed.", "RUN")],
    *,
    start: Annotated[
        Location | None,
        _of(
            ("finetune", "defface"),
            "start",
            "A run or a model to start from, or scratch. Default: sface for defface's small preset, else scratch.",
            "MODEL",
            "--from",
        ),
    ] = None,
    low_light: Annotated[
        str | None,
        _of("defface", "low_light", "How to darken. Default: sensor, or from scratch curve.", "sensor|curve"),
    ] = None,
    label: Annotated[str | None, _of("finetune", "label", "What to predict. Default: identity_id.", "COLUMN")] = None,
    ablation: Annotated[
        str | None, _of("defface", "ablation", "The paper's row. Default: full.", "baseline|d-net|f-net|full|paired")
    ] = None,
    loss: Annotated[
        str | None,
        _of(
            ("finetune", "defface"),
            "loss",
            "Default: adaface for defface, and softmax for finetune, which alone takes it.",
            "softmax|adaface|arcface|cosface",
        ),
    ] = None,
    teacher: Annotated[
        Location | None, _of("diu", "teacher", "An ONNX file, an AdaFace checkpoint or a run. Default: sface.", "MODEL")
    ] = None,
    source: Annotated[str | None, _of("diu", "source", "The teacher's. Default: visible.", "SPECTRUM")] = None,
    target: Annotated[str | None, _of("diu", "target", "To learn. Default: all the others.", "SPECTRUM")] = None,
    blocks: Annotated[int | None, _of("diu", "blocks", "Lower blocks that train. Default: the preset's.", "N")] = None,
    epochs: Annotated[int | None, _of([*RECIPES], "epochs", "Default: the preset's.", "N")] = None,
    batch_size: Annotated[
        int | None, _of([*RECIPES], "batch_size", "For each process. Default: the preset's.", "N")
    ] = None,
    pairs: Annotated[
        Location | None, _of("msida", "test_pairs", "Pairs to test on. Default: cross-validate on the dataset.", "FILE")
    ] = None,
    images: Annotated[Location | None, _of("msida", "test_images", _IMAGES, "FOLDER")] = None,
    backbone: Annotated[
        Location | None,
        _of(
            "msida", "backbone", "vggface, vggface2, timm/NAME, sface, a run or a file. Default: the preset's.", "MODEL"
        ),
    ] = None,
    layers: Annotated[
        CommaList,
        _of("msida", "layers", "The layers that make the tensor. Default: the backbone's usual ones.", "LIST"),
    ] = None,
    resolutions: Annotated[
        str | Sequence[int] | None,
        _of("msida", "resolutions", "Sides in pixels, besides the full size. Default: 48,32,16.", "LIST"),
    ] = None,
    spectra: Annotated[
        CommaList, _of("spectral-study", "spectra", "Default: all that the dataset can test.", "LIST")
    ] = None,
    backbones: Annotated[
        CommaList,
        _of("spectral-study", "backbones", "Any of vggface,vggface2,timm/NAME. Default: the preset's.", "LIST"),
    ] = None,
    modes: Annotated[CommaList, _of("spectral-study", "modes", "Default: frozen,fine-tuned.", "LIST")] = None,
    optimizers: Annotated[CommaList, _of("spectral-study", "optimizers", "Default: adam,sgd,adagrad.", "LIST")] = None,
    crops: Annotated[
        CommaList, _of("spectral-study", "crops", "Default: those of square,tight,wide that are stored.", "LIST")
    ] = None,
    poses: Annotated[
        CommaList, _of("spectral-study", "poses", "What to train on. Default: all,frontal.", "LIST")
    ] = None,
    faces: Annotated[
        int | None, _of("spectral-study", "faces", "People whose faces the report shows. Default: 0.", "N")
    ] = None,
    weights: Annotated[
        Location | None,
        Option(
            "Where the backbones' files are. Default: FACEMILL_MODELS.",
            "FOLDER",
            setting="study.weights",
            only=tuple(STUDIES),
        ),
    ] = None,
    preset: Annotated[
        str | None, Option("`small` learns in minutes on a CPU. Default: paper.", "paper|small", setting="train.preset")
    ] = None,
    where: WhereOption = None,
    main_subject: MainSubjectOption = None,
    distinct: DistinctOption = None,
    min_per_person: MinPerPersonOption = None,
    max_per_person: MaxPerPersonOption = None,
    snapshot: SnapshotOption = None,
    seed: Annotated[int | None, Option("Decides every random choice. Default: 0.", "N", setting="train.seed")] = None,
    device: Annotated[
        str | None, Option("Default: a GPU, if there is one.", "auto|cpu|cuda", setting="train.device")
    ] = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
    run_cell: Callable[[str, Callable[[], None]], None] = lambda name, work: work(),
) -> "RunRecord | None":
    """Train a face model on a snapshot by one of the recipes, or run one of the studies.

    Returns the run's record. Under `torchrun`, only the first process gets it. `run_cell` is given the name and the
    work of each cell of the spectral study's grid.
    """
    if recipe not in RECIPES | STUDIES:
        raise UsageError(f"There is no recipe '{recipe}'. There are {', '.join(RECIPES | STUDIES)}.")
    chosen = settings_of(train, locals())

    from facemill.storage.dataset import Dataset
    from facemill.training.extra import require_train_extra
    from facemill.training.settings import RecipeName

    require_train_extra()
    Dataset(dataset := str(dataset)).snapshot(snapshot)  # a mistyped path should not wait for torch to load
    with watching(progress) as progress:
        if recipe == "msida":
            from facemill.training.studies.msida import run_msida

            return run_msida(
                dataset, out, chosen.study, chosen.train, chosen.models, progress, snapshot, chosen.selection
            )
        if recipe == "spectral-study":
            from facemill.training.studies.spectral import run_spectral_study

            return run_spectral_study(
                dataset, out, chosen.study, chosen.train, progress, snapshot, run_cell, chosen.selection
            )

        from facemill.training.train import train as run_recipe

        return run_recipe(cast(RecipeName, recipe), dataset, out, chosen.train, snapshot, progress, chosen.selection)


def evaluate(
    model: Annotated[
        Sequence[Location] | Location,
        Option(
            "Runs, ONNX files, MSIDA projections, or sface. Each is compared with the first.",
            "MODEL...",
            positional=True,
        ),
    ],
    *,
    pairs: Annotated[
        Path | str | None, Option("Pairs to verify: LFW's pairs.txt, or an insightface .bin.", "FILE")
    ] = None,
    images: Annotated[Path | str | None, Option(_IMAGES, "FOLDER")] = None,
    all_pairs: Annotated[bool, Option("Take the error rates from every pair of the pairs' pictures.")] = False,
    gallery: Annotated[Location | None, Option(f"Known faces: {_FACES} spectrum=visible.", "FACES")] = None,
    probe: Annotated[Location | None, Option("Faces to rank the gallery for, named alike.", "FACES")] = None,
    dataset: Annotated[Location | None, Option("Take the faces from a dataset.", "DIR")] = None,
    snapshot: SnapshotOption = None,
    split: Annotated[str | Sequence[str], Option("The dataset's splits to take, or all.", "LIST")] = "validation,test",
    where: WhereOption = None,
    main_subject: MainSubjectOption = None,
    distinct: DistinctOption = None,
    min_per_person: MinPerPersonOption = None,
    max_per_person: MaxPerPersonOption = None,
    low_light: Annotated[
        Literal["sensor", "curve"] | None, Option("Darken both faces of each pair, or the probes.", "sensor|curve")
    ] = None,
    dark: Annotated[bool, Option("The same as --low-light curve.")] = False,
    resolution: Annotated[
        int | None, Option("Shrink both faces of each pair, or the probes.", "PX", min=4, max=112)
    ] = None,
    aligned: Annotated[bool, Option("The pictures are face crops already.")] = False,
    mirror: Annotated[bool | None, Option("Add each face's mirror image. Default: for .bin files only.")] = None,
    trained_on: Annotated[
        Location | None, Option("Report test people who are in this dataset. Default: a run's own.", "DIR")
    ] = None,
    detector: DetectorOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
) -> "Result | list[Result]":
    """Measure or compare models on pairs (accuracy, AUC, EER), or on a gallery and probes (rank-k).

    With neither, pairs are drawn from the held-out people of --dataset, or of the snapshot that a run learned from.
    Each run's result is saved in its folder. From Python, a list of models gives a list of results.
    """
    if (pairs and (gallery or probe or dataset)) or bool(gallery) != bool(probe):
        raise UsageError("Give either --pairs FILE, or both --gallery and --probe, or only --dataset DIR.")
    if (snapshot and not dataset) or ((images or all_pairs) and not pairs):
        raise UsageError("--images and --all-pairs go with --pairs, and --snapshot with --dataset.")
    if dark and low_light == "sensor":
        raise UsageError("--dark is --low-light curve. Give only one of them.")
    if not (names := listed(model)):
        raise UsageError("Name a model to evaluate.")
    if (pairs or (gallery and not dataset)) and any((where, main_subject, distinct, min_per_person, max_per_person)):
        raise UsageError("A selection chooses among a dataset's samples, so it does not go with --pairs or with files.")
    chosen = settings_of(evaluate, locals())

    from facemill.storage.dataset import Dataset
    from facemill.storage.splits import SPLITS
    from facemill.training.evaluation.conditions import Condition
    from facemill.training.evaluation.evaluate import Evaluation

    splits = SPLITS if split == "all" else [name.strip() for name in ",".join(listed(split)).split(",")]
    if not set(splits) <= set(SPLITS):
        raise UsageError(f"--split takes all, or any of {','.join(SPLITS)}; got '{split}'.")
    with watching(progress) as progress:
        condition, trained_on = (
            Condition("curve" if dark else low_light, resolution),
            str(trained_on) if trained_on else None,
        )
        stored = Dataset(dataset).snapshot(snapshot) if dataset else None
        test = Evaluation(
            names, condition, mirror, not aligned, trained_on, chosen.models, workers, progress, chosen.selection
        )
        if pairs:
            results = test.of_pairs(Path(pairs), Path(images) if images else None, all_pairs=all_pairs)
        elif gallery and probe:
            sides = str(gallery), str(probe)
            results = test.of_samples(stored, *sides, splits) if stored else test.of_files(*sides)
        else:
            results = test.of_held_out(stored, splits)
    return results[0] if isinstance(model, str | Path) else results
