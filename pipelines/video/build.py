"""The build: video files in, a snapshot out."""

import mimetypes
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.common.progress import Progress
from facemill.pipelines.files import ending_of, passed_over, printable, walk
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.errors import BadVideoError, OverLimitError, refuse_over
from facemill.pipelines.video.job import VideoJob
from facemill.pipelines.video.recipe import video_recipes
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.steward.checks import ids_without_terms

# A damaged file with one of these is reported. Files with other endings are videos if a few of them open as such.
_VIDEO_ENDINGS = (".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm", ".wmv")
_UNFINISHED_ENDINGS = (".part", ".crdownload", ".tmp")
_NOT_FOOTAGE = ("tty", "bin", "image2", "_pipe")  # FFmpeg also opens text files and stills as video
_TRIED_OF_AN_ENDING = 5


def build(
    paths: Sequence[Path],
    dataset: Dataset,
    settings: BuildSettings,
    executor: Executor,
    progress: Progress,
    rebuild: bool = False,
) -> Report:
    """Build the files named, and the videos in and under the folders named."""
    intake = Intake(dataset, settings.dataset, progress)
    files = list(dict.fromkeys(file for path in paths for file in _videos_at(path.expanduser(), intake)))
    recipes, by_origin = video_recipes(settings, intake.base.manifest, rebuild), {}
    for file in intake.without_built(files, recipes.outdate):
        try:
            refuse_over(file.stat().st_size / 1e9, settings.limits.max_file_gb, "GB", "max_file_gb")
            by_origin[printable(file)] = file
        except (OverLimitError, OSError) as error:
            intake.fail(file, getattr(error, "strerror", None) or str(error))
    jobs = []
    for source in sorted(intake.identify(list(by_origin.values()), "video"), key=lambda s: (s.source_id, s.origin)):
        if intake.needs(source, recipes.outdate(stored := intake.settings_of(source.source_id))):
            recipe, licensed = recipes.of(stored), source.model_copy(update={"licence": settings.video.licence})
            jobs.append(VideoJob(by_origin[source.origin], recipe.mark(licensed), recipe.maker))
    if settings.video.licence and not intake.asked.isdisjoint(intake.stored):
        _supply_licence(intake, settings.video.licence)
    if jobs:
        intake.report.notes += jobs[0].recipe.models.notes
    report = intake.run(jobs, executor, recipes.provenance("build"), f"Building {counted(len(jobs), 'videos')}")
    if report.samples and not settings.video.licence and dataset.on_head(ids_without_terms):
        report.notes.append("Approval will ask for these videos' terms. `facemill licence` records them.")
    return report


def _supply_licence(intake: Intake, licence: str) -> None:
    """Give it to the stored sources of this run that have none. One on record may be a steward's."""
    bare: list[str] = []

    def change(draft: Draft) -> None:
        rows = zip(*draft.base.ledger(["source_id", "licence", "outcome"]).to_pydict().values(), strict=True)
        bare[:] = [id_ for id_, held, outcome in rows if not held and outcome != "erased" and id_ in intake.asked]
        draft.set_fields({id_: {"licence": licence} for id_ in bare})

    commit(intake.dataset, "build", change)
    if bare:
        intake.report.notes.append(f"Sources whose licence is now recorded: {len(bare):,}.")


def _videos_at(path: Path, intake: Intake) -> list[str]:
    if path.is_file():
        return [str(path.absolute())]
    if not path.is_dir():
        raise UsageError(f"{path} is not a file or a folder." if path.exists() else f"{path} does not exist.")
    by_ending, videos, others = defaultdict(list), list[str](), list[str]()
    for file in walk(str(path.absolute()), intake.fail):
        by_ending[ending_of(file)].append(file)
    for ending, files in by_ending.items():
        tried = files[:: len(files) // _TRIED_OF_AN_ENDING + 1]
        (videos if ending in _VIDEO_ENDINGS or any(map(_is_footage, tried)) else others).extend(files)
    notes = passed_over(others, "videos")
    if not videos and not intake.report.problems:
        raise UsageError(
            " ".join([f"There are no video files in {path}.", *notes, "For folders of photos, use `facemill import`."])
        )
    intake.report.notes += notes
    return sorted(videos)


def _is_footage(file: str) -> bool:
    """Whether PyAV reads a file of a rarer ending as a video."""
    if file.endswith(_UNFINISHED_ENDINGS) or (mimetypes.guess_type(file)[0] or "").startswith("image/"):
        return False
    from facemill.pipelines.video.container import open_video

    try:
        with open_video(Path(file)) as (container, stream):
            return not container.format.name.endswith(_NOT_FOOTAGE) and stream.frames != 1
    except BadVideoError:
        return False
