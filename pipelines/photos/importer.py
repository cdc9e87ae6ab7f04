"""Importing a folder of photos."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from facemill.common.progress import Progress
from facemill.pipelines.faces.filters import Plugins
from facemill.pipelines.faces.models import choose_embedder, choose_models
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor
from facemill.pipelines.photos.cropper import FACE_SETTINGS, PhotoCropper
from facemill.pipelines.photos.folder import Folder
from facemill.pipelines.photos.framing import REFRAMED, fit_framing
from facemill.pipelines.photos.job import stills_jobs
from facemill.pipelines.photos.listing import list_photos
from facemill.pipelines.photos.memory import FolderMemory
from facemill.pipelines.photos.people import FolderPeople
from facemill.pipelines.photos.plan import LabelledPhoto, PhotoPlan
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.recipes import Recipes, all_but, recalled
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.migration import recorded_settings
from facemill.storage.records import ModelUse

VERSION = "photo 2"


def import_photos(
    root: Path,
    dataset: Dataset,
    build: BuildSettings,
    settings: PhotoSettings,
    executor: Executor,
    progress: Progress,
    rebuild: bool = False,
) -> Report:
    folder = Folder(root)
    intake = Intake(dataset, build.dataset, progress)
    people = dataset.on_head(FolderPeople)
    memory = FolderMemory.of(folder, people, intake)
    completed, place, unlabelled = memory.complete(settings, folder)
    listing = list_photos(folder, completed, imported_before=memory.imported)
    for photo in listing.photos if settings.licence else ():
        photo.terms["licence"] = settings.licence
    for path, cause in folder.unreadable.items():
        intake.fail(path, cause)
    intake.report.notes += [] if unlabelled else listing.notes

    def make(sections: Mapping[str, Any]) -> tuple[PhotoCropper, dict[str, ModelUse]]:
        photos, plugins = sections["photos"], Plugins.choose(sections["plugins"])
        models = None if photos.aligned else choose_models(build.models, intake.base.manifest, with_embedder=False)
        if models:  # the embedder is asked only whether a weak detection is a person
            embedder, _ = choose_embedder(build.models, intake.base.manifest, may_fetch=models.detector != "yuface")
            models = replace(models, embedder=embedder)
        return PhotoCropper(photos, sections["crops"], models, plugins), (models.uses if models else {}) | plugins.uses

    record = recorded_settings(intake.base.manifest)
    record["photos"] = record.get("photos", {}) | {
        "aligned": memory.aligned,
        "aligned_landmarks": memory.aligned_landmarks,
    }
    unfitted = (rebuild or not memory.aligned) and "aligned_landmarks" not in settings.model_fields_set
    if unfitted and recalled(settings, record["photos"]).aligned:
        framing = fit_framing([photo.path for photo in listing.photos], build.models, intake.base.manifest)
        settings = settings.model_copy(update={"aligned_landmarks": framing})
        intake.report.notes += [REFRAMED] if framing else []
    shaping = {"photos": (settings, {"aligned", "aligned_landmarks", *FACE_SETTINGS}), "crops": all_but(build.crops)}
    recipes = Recipes(VERSION, build, shaping | {"plugins": all_but(build.plugins)}, make, record, rebuild)

    plan = PhotoPlan(intake, people, listing.photos, "photo", place)
    if unlabelled:
        plan.leave_out_new(unlabelled)
    labelled = plan.labelled()
    plan.update_ledger("import")
    jobs = [job for cropper, items in plan.needed(labelled, recipes) for job in stills_jobs(items, cropper)]
    report = intake.run(jobs, executor, recipes.provenance("import"), "Importing")
    if kept := dataset.on_head(lambda head: _people_in_other_splits(labelled, head)):
        report.notes.append(f"People who stay in their earlier split, as it may have been trained on: {kept:,}.")
    if report.samples and not all(item.source.licence for item in labelled):
        report.notes.append("Approval will ask for these photos' terms. `facemill licence` records them.")
    return report


def _people_in_other_splits(labelled: list[LabelledPhoto], snapshot: Snapshot) -> int:
    if not (stated := {item.source.source_id: item for item in labelled if item.source.split}):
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
