"""Exporting a dataset, or its table of samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from facemill.api.options import (
    ConfigOption,
    DatasetArgument,
    DistinctOption,
    Location,
    MainSubjectOption,
    MaxPerPersonOption,
    MinPerPersonOption,
    Option,
    SettingsOption,
    Several,
    SnapshotOption,
    WhereOption,
    listed,
    settings_of,
)
from facemill.api.running import watching
from facemill.common.errors import UsageError
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.storage.export.request import Exported
    from facemill.storage.selection.selected import SelectionReport


def export(
    dataset: DatasetArgument,
    out: Annotated[Location, Option("A new or empty folder.", "OUT", positional=True)],
    *,
    format: Annotated[
        Literal["webdataset", "parquet", "imagefolder", "recordio"],
        Option("recordio is for insightface's arcface_torch."),
    ] = "webdataset",
    split: Annotated[Several, Option("Keep only these, such as train,validation.", "LIST")] = None,
    crop: Annotated[Several, Option("Keep only these, such as aligned.", "LIST", flags=("--crop", "--crops"))] = None,
    variant: Annotated[Several, Option("Keep only these, such as original.", "LIST")] = None,
    spectrum: Annotated[Several, Option("Keep only these, such as visible,infrared.", "LIST")] = None,
    where: WhereOption = None,
    main_subject: MainSubjectOption = None,
    distinct: DistinctOption = None,
    min_per_person: MinPerPersonOption = None,
    max_per_person: MaxPerPersonOption = None,
    pairs: Annotated[int, Option("Most verification pairs in a list; 0 for none.", "N", min=0, max=100_000)] = 6000,
    pairs_split: Annotated[
        Literal["train", "validation", "test"] | None,
        Option("Where pairs come from. Default: test, or else validation."),
    ] = None,
    shard_mb: Annotated[float, Option("Size of a shard.", "MB", min=0.001, max=1000)] = 128,
    seed: Annotated[int, Option("Decides the shuffle and the pairs.", "N", min=0)] = 0,
    snapshot: SnapshotOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
) -> "Exported":
    """Write a copy for other programs, with verification pairs, Croissant metadata, a datasheet and credits."""
    chosen = settings_of(export, locals())
    if "://" in str(out):
        raise UsageError(f"{out} is not a folder on this machine. Export to one, and upload that.")

    from facemill.storage.dataset import Dataset
    from facemill.storage.export.export import export as write_export
    from facemill.storage.export.request import Request

    lists = {"split": split, "crop": crop, "variant": variant, "spectrum": spectrum}
    filters = {column: ",".join(listed(given)).strip(", ").split(",") for column, given in lists.items() if given}
    request = Request(format, filters, shard_mb, seed, pairs, pairs_split or "", chosen.selection)
    with watching(progress) as progress:
        return write_export(Dataset(dataset).snapshot(snapshot), Path(out), request, progress)


def write_samples(
    dataset: DatasetArgument,
    out: Annotated[Path | str, Option("A .parquet or .csv file to write.", "FILE")],
    *,
    where: WhereOption = None,
    main_subject: MainSubjectOption = None,
    distinct: DistinctOption = None,
    min_per_person: MinPerPersonOption = None,
    max_per_person: MaxPerPersonOption = None,
    snapshot: SnapshotOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
) -> "SelectionReport":
    """Write the table of samples, without those whose consent has ended."""
    chosen = settings_of(write_samples, locals())

    from facemill.storage.consent import Permission
    from facemill.storage.dataset import Dataset
    from facemill.storage.schema import LOCATED
    from facemill.storage.selection.select import select
    from facemill.storage.tables import save_table

    opened = Dataset(dataset)
    selected = select(opened.snapshot(snapshot), chosen.selection, Permission(opened))
    save_table(selected.tables(), LOCATED, Path(out))  # a shard at a time, to need little memory
    return selected.report
