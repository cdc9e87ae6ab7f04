"""The jobs that add samples to a dataset. An input that fails is listed in the report, and the rest are committed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from facemill.api.options import (
    CommaList,
    ConfigOption,
    DatasetArgument,
    DatasetOption,
    DetectorOption,
    DeviceOption,
    DistinctOption,
    EmbedderOption,
    Location,
    MainSubjectOption,
    MaxPerPersonOption,
    MinPerPersonOption,
    Option,
    SettingsOption,
    Several,
    WhereOption,
    WorkersOption,
    check_options,
    listed,
    settings_of,
)
from facemill.api.running import Runner, local_runner, watching
from facemill.common.errors import DamagedError, UsageError
from facemill.common.progress import Progress

if TYPE_CHECKING:
    from facemill.api.reports import CaptureReport
    from facemill.pipelines.report import Report

_LICENCE = ("--licence", "--license")
_COLLECTION = "Folders given the same NAME share their people."
CropsOption = Annotated[
    CommaList,
    Option(
        "Any of aligned,tight,square,wide. Default: aligned.",
        "LIST",
        setting="crops.kinds",
        flags=("--crops", "--crop"),
    ),
]
LicencesOption = Annotated[
    CommaList,
    Option(
        "Of URLs, the licences to take, or any. Default: cc0,public-domain,cc-by,cc-by-sa.",
        "LIST",
        setting="crawl.licences",
    ),
]
PluginList = Sequence[str | Callable[..., object]] | str | Callable[..., object] | None
FiltersOption = Annotated[
    PluginList,
    Option(
        "Your own function that gives a reason to drop a face. May be repeated.",
        "MODULE:NAME",
        setting="plugins.filters",
        flags=("--filter",),
    ),
]
ValuesOption = Annotated[
    PluginList,
    Option(
        "Your own function that adds named values to a sample. May be repeated.",
        "MODULE:NAME",
        setting="plugins.values",
    ),
]
RebuildOption = Annotated[bool, Option("Build stored sources again, as after an upgrade, though no setting differs.")]
KeepSoundOption = Annotated[
    bool | None, Option("Keep downloads, and fetch their sound too, for clips.", setting="crawl.keep_sound")
]
KeepVideosOption = Annotated[
    bool | None, Option("Keep downloads in the dataset once built.", setting="crawl.keep_videos")
]


def build(
    sources: Annotated[
        Sequence[Location] | Location, Option("Video files, folders of them, or URLs.", "SOURCE", positional=True)
    ],
    dataset: DatasetOption,
    *,
    licence: Annotated[
        str | None,
        Option("The terms of the local files, for the ledger.", "TEXT", setting="video.licence", flags=_LICENCE),
    ] = None,
    crops: CropsOption = None,
    min_face: Annotated[
        float | None, Option("Smallest face kept. Default: 64.", "PX", setting="video.min_face_px")
    ] = None,
    filters: FiltersOption = None,
    values: ValuesOption = None,
    rebuild: RebuildOption = False,
    detector: DetectorOption = None,
    embedder: EmbedderOption = None,
    licences: LicencesOption = None,
    keep_videos: KeepVideosOption = None,
    keep_sound: KeepSoundOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
    runner: Runner = local_runner,
) -> "Report":
    """Turn videos into face tracklets, and add them to a dataset."""
    given = check_options(build, locals())
    from facemill.pipelines.video.in_worker import PRELOAD

    with runner(workers, PRELOAD) as executor, watching(progress) as progress:
        from facemill.pipelines.crawl.settings import is_url
        from facemill.pipelines.report import combined
        from facemill.pipelines.video.build import build as build_files
        from facemill.storage.dataset import Dataset

        chosen, target, named = settings_of(build, given), Dataset(dataset), listed(sources)
        if not named:
            raise UsageError("There is nothing to build. Give video files, folders or URLs.")
        if other := next((source for source in named if "://" in source and not is_url(source)), None):
            raise UsageError(f"{other} is neither a path nor a URL that starts with https:// or http://.")
        urls, paths = list(filter(is_url, named)), [Path(source) for source in named if not is_url(source)]
        if urls:
            from facemill.pipelines.crawl.crawler import download_and_build
            from facemill.pipelines.crawl.targets import targets_of_urls

            targets = targets_of_urls(urls, chosen, chosen.crawl)  # a wrong URL is refused before the files are built
            local = [build_files(paths, target, chosen, executor, progress, rebuild)] if paths else []
            report = combined([*local, *download_and_build(targets, target, chosen, executor, progress, rebuild)])
        else:
            report = build_files(paths, target, chosen, executor, progress, rebuild)

        from facemill.api.contact_sheet import store_contact_sheet

        try:
            report.contact_sheet = store_contact_sheet(target, replace=report.changed) if report.snapshot else ""
        except (DamagedError, OSError) as error:  # the build itself is committed
            report.notes.append(f"No contact sheet was written: {error}")
        return report


def crawl(
    dataset: DatasetOption,
    *,
    names: Annotated[Path | str | None, Option("Names to search for: one a line, or a CSV file.", "FILE")] = None,
    urls: Annotated[Several, Option("A channel, playlist or video. May be repeated.", "URL", flags=("--url",))] = None,
    videos_per_name: Annotated[
        int | None,
        Option("Videos of each name in the dataset. Default: 5.", "N", setting="crawl.videos_per_name", min=1),
    ] = None,
    licences: LicencesOption = None,
    keep_videos: KeepVideosOption = None,
    keep_sound: KeepSoundOption = None,
    filters: FiltersOption = None,
    values: ValuesOption = None,
    rebuild: RebuildOption = False,
    dry_run: Annotated[bool, Option("List what would be taken; download nothing.")] = False,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
    runner: Runner = local_runner,
) -> "Report":
    """Find openly licensed interviews by name, channel or playlist, and build them.

    With neither names nor URLs, those of the crawl settings are used.
    """
    chosen = settings_of(crawl, locals())

    from facemill.api.reports import CrawlPreview
    from facemill.pipelines.crawl.crawler import download_and_build, preview
    from facemill.pipelines.crawl.targets import targets_of_crawl
    from facemill.pipelines.report import combined
    from facemill.pipelines.video.in_worker import PRELOAD
    from facemill.storage.dataset import Dataset

    targets = targets_of_crawl(chosen, chosen.crawl.aimed_at(Path(names) if names else None, listed(urls)))
    with watching(progress) as progress:
        if dry_run:
            videos, report = preview(targets, Dataset(dataset), progress)
            return CrawlPreview(**dict(report), videos=videos)
        with runner(workers, PRELOAD) as executor:
            return combined(download_and_build(targets, Dataset(dataset), chosen, executor, progress, rebuild))


def import_photos(
    folder: Annotated[Path | str, Option("One subfolder of photos for each person.", "FOLDER", positional=True)],
    dataset: DatasetOption,
    *,
    aligned: Annotated[
        bool | None, Option("The pictures are face crops: take each whole.", setting="photos.aligned")
    ] = None,
    labels: Annotated[
        Location | None,
        Option("A CSV with file or person, and spectrum, pose or split.", "FILE", setting="photos.labels"),
    ] = None,
    pattern: Annotated[
        str | None, Option("Labels in the paths, such as '{spectrum}_{pose}_*'.", "TEXT", setting="photos.pattern")
    ] = None,
    licence: Annotated[
        str | None, Option("The photos' terms of use.", "TEXT", setting="photos.licence", flags=_LICENCE)
    ] = None,
    collection: Annotated[str | None, Option(_COLLECTION, "NAME", setting="photos.collection")] = None,
    crops: CropsOption = None,
    filters: FiltersOption = None,
    values: ValuesOption = None,
    rebuild: RebuildOption = False,
    detector: DetectorOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
    runner: Runner = local_runner,
) -> "Report":
    """Add the central face of each photo in a folder."""
    given = check_options(import_photos, locals())
    with runner(workers, ["facemill.pipelines.photos.cropper"]) as executor, watching(progress) as progress:
        from facemill.pipelines.photos import importer
        from facemill.storage.dataset import Dataset

        chosen = settings_of(import_photos, given)
        return importer.import_photos(
            Path(folder), Dataset(dataset), chosen, chosen.photos, executor, progress, rebuild
        )


def augment(
    dataset: DatasetArgument,
    *,
    low_light: Annotated[
        bool | None,
        Option("Make a dark variant of each sample. The default, without --low-res.", setting="variants.low_light"),
    ] = None,
    low_res: Annotated[
        str | Sequence[int] | int | None,
        Option("Sides to shrink to, such as 16,32,48.", "LIST", setting="variants.low_res"),
    ] = None,
    model: Annotated[
        str | None,
        Option("A noisy sensor (the default), or DeFFace's curve.", "sensor|curve", setting="variants.model"),
    ] = None,
    preset: Annotated[
        str | None, Option("Darken with this DeFFace curve.", "A|B|C", setting="variants.curve.preset")
    ] = None,
    where: WhereOption = None,
    main_subject: MainSubjectOption = None,
    distinct: DistinctOption = None,
    min_per_person: MinPerPersonOption = None,
    max_per_person: MaxPerPersonOption = None,
    people: Annotated[int | None, Option("Take N people only.", "N", setting="variants.people")] = None,
    images_each: Annotated[
        int | None, Option("Take K pictures of each person.", "K", setting="variants.images_each")
    ] = None,
    seed: Annotated[
        int | None, Option("Another seed makes further dark variants.", "N", setting="variants.seed")
    ] = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
    runner: Runner = local_runner,
) -> "Report":
    """Add low-light and low-resolution variants of a dataset's samples."""
    if preset and model == "sensor":
        raise UsageError("--preset names a DeFFace curve, so it does not go with --model sensor.")
    model = "curve" if preset and not model else model
    low_light = True if model and low_light is None else low_light
    given = check_options(augment, locals())
    with runner(workers, ["facemill.pipelines.variants.job"]) as executor, watching(progress) as progress:
        from facemill.pipelines.variants.augment import augment as add_variants
        from facemill.storage.dataset import Dataset

        chosen = settings_of(augment, given)
        return add_variants(Dataset(dataset), chosen, chosen.variants, executor, progress, chosen.selection)


def ingest_captures(
    folder: Annotated[Path | str, Option("Recorded sessions, or pictures with a CSV.", "FOLDER", positional=True)],
    dataset: DatasetOption,
    *,
    labels: Annotated[
        Location | None,
        Option("The CSV of a plain folder. Default: those in the folder.", "FILE", setting="capture.labels"),
    ] = None,
    split: Annotated[
        str | None,
        Option(
            "By person, or the paper's closed set. Default: the dataset's.", "people|paper", setting="capture.split"
        ),
    ] = None,
    collection: Annotated[str | None, Option(_COLLECTION, "NAME", setting="capture.collection")] = None,
    filters: FiltersOption = None,
    values: ValuesOption = None,
    rebuild: RebuildOption = False,
    detector: DetectorOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
    progress: Progress | bool = False,
    runner: Runner = local_runner,
) -> "CaptureReport":
    """Add the shots of subjects who have consented."""
    given = check_options(ingest_captures, locals())
    with runner(workers, ["facemill.capture.cropper"]) as executor, watching(progress) as progress:
        from facemill.api.reports import CaptureReport
        from facemill.capture.ingest import ingest
        from facemill.storage.dataset import Dataset

        chosen, target = settings_of(ingest_captures, given), Dataset(dataset)
        report, refused = ingest(
            Path(folder), target, chosen, chosen.photos, chosen.capture, executor, progress, rebuild
        )
        return CaptureReport(**dict(report), refused=refused)
