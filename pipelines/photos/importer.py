"""Importing a folder of photos."""

from pathlib import Path

from facemill.common.progress import Progress
from facemill.pipelines.faces.models import choose_models
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor
from facemill.pipelines.photos.cropper import FACE_SETTINGS, PhotoCropper
from facemill.pipelines.photos.folder import Folder
from facemill.pipelines.photos.job import stills_jobs
from facemill.pipelines.photos.listing import list_photos
from facemill.pipelines.photos.plan import Plan, Shot
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.recipe_hash import recipe_of
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.records import Provenance

VERSION = "photo 1"


def import_photos(
    root: Path, dataset: Dataset, build: BuildSettings, settings: PhotoSettings, executor: Executor, progress: Progress
) -> Report:
    folder = Folder(root)
    listing = list_photos(folder, settings)
    for photo in listing.photos if settings.licence else ():
        photo.terms["licence"] = settings.licence
    intake = Intake(dataset, build.dataset, progress)
    intake.report.notes += listing.notes
    models = None if settings.aligned else choose_models(build.models, intake.base.manifest, with_embedder=False)
    uses = models.uses if models else {}
    deciding = settings.model_dump(include={"aligned", *FACE_SETTINGS})
    recipe = recipe_of(VERSION, {"photos": PhotoSettings(**deciding), "crops": build.crops}, uses)

    plan = Plan(intake, listing.photos, "photo", {"folder": folder.location, "collection": settings.collection})
    shots = plan.shots(recipe)
    plan.update_terms("import")
    jobs = stills_jobs(
        [shot for shot in shots if intake.needs(shot.source)], PhotoCropper(settings, build.crops, models)
    )
    recorded = {"photos": deciding, "crops": build.crops.model_dump(mode="json")}
    report = intake.run(jobs, executor, Provenance(operation="import", settings=recorded, models=uses), "Importing")
    if kept := _people_in_other_splits(shots, dataset.head()):
        report.notes.append(f"People who stay in their earlier split, as it may have been trained on: {kept:,}.")
    if report.samples and not all(shot.source.licence for shot in shots):
        report.notes.append("Approval will ask for these photos' terms. `facemill licence` records them.")
    return report


def _people_in_other_splits(shots: list[Shot], snapshot: Snapshot) -> int:
    if not (stated := {shot.source.source_id: shot for shot in shots if shot.source.split}):
        return 0
    ledger = snapshot.ledger(["source_id", "split"]).to_pydict()
    stored = zip(ledger["source_id"], ledger["split"], strict=True)
    return len(
        {
            stated[id_].identity_id
            for id_, split in stored
            if id_ in stated and split not in ("", stated[id_].source.split)
        }
    )
