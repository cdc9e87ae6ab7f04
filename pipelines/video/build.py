"""The build: video files in, a snapshot out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.common.progress import Progress
from facemill.pipelines.intake import Intake, printable
from facemill.pipelines.jobs import Executor
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.errors import OverLimitError, refuse_over
from facemill.pipelines.video.job import VideoJob
from facemill.pipelines.video.recipe import Recipe
from facemill.storage.dataset import Dataset
from facemill.storage.steward.checks import ids_without_terms

VIDEO_SUFFIXES = (
    *(".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".ivf", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)


def build(
    paths: Sequence[Path], dataset: Dataset, settings: BuildSettings, executor: Executor, progress: Progress
) -> Report:
    """Build the files named, and the videos in and under the folders named."""
    files = list(dict.fromkeys(file for path in paths for file in _videos_at(path.expanduser())))
    intake = Intake(dataset, settings.dataset, progress)
    recipe = Recipe.choose(settings, intake.base.manifest)
    facts, by_origin = {"recipe": recipe.id, "licence": settings.video.licence}, {}
    for file in intake.without_built(files, recipe.id):
        try:
            refuse_over(file.stat().st_size / 1e9, settings.limits.max_file_gb, "GB", "max_file_gb")
            by_origin[printable(file)] = file
        except (OverLimitError, OSError) as error:
            intake.fail(file, getattr(error, "strerror", None) or str(error))
    sources = [s.model_copy(update=facts) for s in intake.identify(list(by_origin.values()), "video")]
    sources.sort(key=lambda source: (source.source_id, source.origin))
    jobs = [VideoJob(by_origin[source.origin], source, recipe) for source in sources if intake.needs(source)]
    if settings.video.licence:
        intake.supply_licence(settings.video.licence, "build")
    if jobs:
        intake.report.notes += recipe.models.notes
    report = intake.run(jobs, executor, recipe.provenance("build"), f"Building {counted(len(jobs), 'videos')}")
    if report.samples and not settings.video.licence and ids_without_terms(dataset.head()):
        report.notes.append("Approval will ask for these videos' terms. `facemill licence` records them.")
    return report


def _videos_at(path: Path) -> list[str]:
    if path.is_file():
        return [str(path)]
    if not path.is_dir():
        raise UsageError(f"{path} is not a file or a folder." if path.exists() else f"{path} does not exist.")
    if not (files := sorted(_walk(path, set()))):
        raise UsageError(f"There are no video files in {path}. For folders of photos, use `facemill import`.")
    return files


def _walk(folder: Path, seen: set[Path]) -> Iterator[str]:
    """Hidden files and folders are passed over, such as the `._name.mp4` companions that macOS leaves."""
    if folder.resolve() in seen:  # a link back to a folder above
        return
    seen.add(folder.resolve())
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry), seen)
        elif entry.name.lower().endswith(VIDEO_SUFFIXES) and (entry.is_file() or entry.is_symlink()):
            yield entry.path
