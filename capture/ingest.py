"""Taking a folder of captures into a dataset."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import get_args

from facemill.capture.cropper import CaptureCropper
from facemill.capture.listing import list_captures
from facemill.capture.settings import CaptureSettings
from facemill.capture.splits import captures_in, in_closed_set, is_closed_set, split_as_paper, split_by_people
from facemill.common.progress import Progress
from facemill.pipelines.faces.models import choose_models
from facemill.pipelines.faces.settings import CropName
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor
from facemill.pipelines.photos.cropper import FACE_SETTINGS, PhotoCropper
from facemill.pipelines.photos.folder import Folder
from facemill.pipelines.photos.job import stills_jobs
from facemill.pipelines.photos.plan import Plan, Shot
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.recipe_hash import recipe_of
from facemill.pipelines.registry import MODELS, locate
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance

VERSION = "capture 1"
OPERATION = "capture ingest"


def ingest(
    root: Path,
    dataset: Dataset,
    build: BuildSettings,
    photos: PhotoSettings,
    settings: CaptureSettings,
    executor: Executor,
    progress: Progress,
) -> tuple[Report, dict[str, str]]:
    """Returns the report, and why each subject who was refused has no valid consent."""
    folder = Folder(root)
    captures = list_captures(folder, settings)
    intake = Intake(dataset, build.dataset, progress)
    intake.report.problems += captures.problems
    intake.report.notes += captures.notes

    models = choose_models(build.models, intake.base.manifest, with_embedder=False)
    uses = models.uses | {"landmarks": MODELS["dlib68"].use("dlib")}
    crops = build.crops.model_copy(update={"kinds": get_args(CropName)})
    own = settings.model_dump(include={"max_landmark_error", "borrow_landmarks"})
    finding = photos.model_dump(include=FACE_SETTINGS)
    recipe = recipe_of(
        VERSION, {"photos": PhotoSettings(**finding), "capture": CaptureSettings(**own), "crops": crops}, uses
    )

    stored = captures_in(intake.base).values()
    closed = any(map(is_closed_set, stored))
    if closed and settings.split == "people":
        commit(dataset, OPERATION, lambda draft: split_by_people(draft, build.dataset))
    as_paper = settings.split == "paper" or (closed and settings.split == "auto")
    plan = Plan(intake, captures.photos, "capture", {"folder": folder.location, "collection": settings.collection})
    shots = plan.shots(recipe, frozenset(captures.refused))
    plan.update_terms(OPERATION)
    shots = [
        shot for shot in (_with_donors(shots) if settings.borrow_landmarks else shots) if intake.needs(shot.source)
    ]
    if as_paper:
        shots = [replace(shot, source=in_closed_set(shot.source, "train")) for shot in shots]
    if shots:
        locate("dlib68")

    cropper = CaptureCropper(PhotoCropper(photos, crops, models), settings.max_landmark_error)
    recorded = {"capture": own | finding | {"crops": crops.model_dump(mode="json")}}
    provenance = Provenance(operation=OPERATION, settings=recorded, models=uses)
    report = intake.run(stills_jobs(shots, cropper), executor, provenance, "Ingesting")
    if as_paper and report.snapshot:
        report.snapshot = commit(dataset, OPERATION, split_as_paper).number
        report.changed = report.snapshot != intake.base.number
    if remaining := sorted({source.person for source in stored if source.samples} & captures.refused.keys()):
        report.notes.append(f"Earlier shots of {', '.join(remaining)} stay until `facemill erase` removes them.")
    return report, captures.refused


def _with_donors(shots: list[Shot]) -> list[Shot]:
    """The first shot of a pose in one spectrum is matched with the first in each other, and so on."""
    takes: dict[tuple[str, ...], int] = defaultdict(int)
    moments = defaultdict(list)
    for shot in shots:
        labels = shot.photo.labels
        scene = shot.identity_id, labels.get("pose", ""), labels.get("lighting", "")
        takes[*scene, labels["spectrum"]] += 1
        moments[scene, takes[*scene, labels["spectrum"]]].append(shot)
    return [
        replace(shot, donors=tuple(other.photo.path for other in moment if other is not shot))
        for moment in moments.values()
        for shot in moment
    ]
