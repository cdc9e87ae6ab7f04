"""Exporting a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from facemill.api.options import DatasetArgument, Location, Option, Several, SnapshotOption, check_options, listed
from facemill.api.running import watching
from facemill.common.errors import UsageError
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.storage.export.request import Exported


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
    pairs: Annotated[int, Option("Most verification pairs in a list; 0 for none.", "N", min=0, max=100_000)] = 6000,
    pairs_split: Annotated[
        Literal["train", "validation", "test"] | None,
        Option("Where pairs come from. Default: test, or else validation."),
    ] = None,
    shard_mb: Annotated[float, Option("Size of a shard.", "MB", min=0.001, max=1000)] = 128,
    seed: Annotated[int, Option("Decides the shuffle and the pairs.", "N", min=0)] = 0,
    snapshot: SnapshotOption = None,
    progress: Progress | bool = False,
) -> "Exported":
    """Write a copy for other programs, with verification pairs, Croissant metadata, a datasheet and credits."""
    check_options(export, locals())
    if "://" in str(out):
        raise UsageError(f"{out} is not a folder on this machine. Export to one, and upload that.")

    from facemill.storage.dataset import Dataset
    from facemill.storage.export.export import export as write_export
    from facemill.storage.export.request import Request

    lists = {"split": split, "crop": crop, "variant": variant, "spectrum": spectrum}
    filters = {column: ",".join(listed(given)).strip(", ").split(",") for column, given in lists.items() if given}
    request = Request(format, filters, shard_mb, seed, pairs, pairs_split or "")
    with watching(progress) as progress:
        return write_export(Dataset(dataset).snapshot(snapshot), Path(out), request, progress)
