"""Exporting a dataset, or its table of samples."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
    WorkersOption,
    listed,
    settings_of,
)
from facemill.api.running import watching
from facemill.api.tracks import VideosOption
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
        Literal["webdataset", "parquet", "imagefolder", "recordio", "clips"],
        Option("recordio is for insightface's arcface_torch. clips is a video of each tracklet, with its sound."),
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
    size: Annotated[int | None, Option("Of clips, the side. Default: 224.", "PX", min=32, max=1024)] = None,
    margin: Annotated[
        float | None, Option("Of clips, the space on each side, in face sizes. Default: 0.25.", "SHARE", min=0, max=2)
    ] = None,
    fps: Annotated[
        float | None, Option("Of clips, the frame rate. Default: each video's.", "N", min=1, max=120)
    ] = None,
    min_length: Annotated[float | None, Option("Of clips, the least length. Default: 1.", "S", min=0)] = None,
    videos: VideosOption = None,
    workers: WorkersOption = None,
    snapshot: SnapshotOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
) -> "Exported":
    """Write a copy for other programs, with verification pairs, Croissant metadata, a datasheet and credits."""
    chosen = settings_of(export, locals())
    given = {"size_px": size, "margin": margin, "fps": fps, "min_length_s": min_length}
    of_clips: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if format != "clips" and (of_clips or videos):
        raise UsageError("--size, --margin, --fps, --min-length and --videos are options of --format clips.")

    from facemill.storage.dataset import Dataset
    from facemill.storage.export.export import export as write_export
    from facemill.storage.export.folder import outside
    from facemill.storage.export.request import Request

    lists = {"split": split, "crop": crop, "variant": variant, "spectrum": spectrum}
    filters = {column: ",".join(listed(kept)).strip(", ").split(",") for column, kept in lists.items() if kept}
    request = Request(format, filters, shard_mb, seed, pairs, pairs_split or "", chosen.selection)
    folder = outside((opened := Dataset(dataset)).location, out)
    with watching(progress) as progress:
        if format != "clips":
            return write_export(opened.snapshot(snapshot), folder, request, progress)

        from facemill.pipelines.clips.in_worker import PRELOAD
        from facemill.pipelines.workers import Processes

        with Processes(workers, PRELOAD) as processes:
            from facemill.pipelines.clips.export import export_clips
            from facemill.pipelines.clips.records import ClipSettings

            asked = replace(request, pairs=0), ClipSettings(**of_clips), listed(videos)
            return export_clips(opened.snapshot(snapshot), folder, *asked, processes, progress)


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
