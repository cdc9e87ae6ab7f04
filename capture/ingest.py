"""Taking a folder of captures into a dataset."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from facemill.capture.cropper import CaptureCropper
from facemill.capture.listing import Captures, list_captures
from facemill.capture.settings import CaptureSettings
from facemill.capture.splits import captures_in, in_closed_set, split_as_paper, split_by_people
from facemill.common.progress import Progress
from facemill.pipelines.faces.filters import Plugins
from facemill.pipelines.faces.models import choose_models
from facemill.pipelines.faces.settings import CropName
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor
from facemill.pipelines.photos.cropper import FACE_SETTINGS, PhotoCropper
from facemill.pipelines.photos.folder import Folder
from facemill.pipelines.photos.job import stills_jobs
from facemill.pipelines.photos.people import FolderPeople
from facemill.pipelines.photos.plan import LabelledPhoto, PhotoPlan
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.recipes import Recipes, all_but, recalled
from facemill.pipelines.registry import MODELS, locate
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.migration import recorded_settings
from facemill.storage.people.splitting import is_closed_set
from facemill.storage.records import Manifest, ModelUse

VERSION = "capture 2"
OPERATION = "capture ingest"


def ingest(
    root: Path,
    dataset: Dataset,
    build: BuildSettings,
    photos: PhotoSettings,
    settings: CaptureSettings,
    executor: Executor,
    progress: Progress,
    rebuild: bool = False,
) -> tuple[Report, dict[str, str]]:
    """Returns the report, and why each subject who was refused, and not already by an earlier run, has no consent."""
    folder = Folder(root)
    intake = Intake(dataset, build.dataset, progress)
    record = recorded_settings(intake.base.manifest)
    required = recalled(settings, record.get("capture")).required_scope
    captures = list_captures(folder, settings.model_copy(update={"required_scope": required}))
    intake.report.problems += captures.problems
    intake.report.notes += captures.notes
    recipes = _recipes(build, photos, settings, intake.base.manifest, rebuild)

    stored = dataset.on_head(captures_in).values()
    closed = any(is_closed_set(source.details) for source in stored)
    if closed and settings.split == "people":
        commit(dataset, OPERATION, lambda draft: split_by_people(draft, intake.settings))
    as_paper = settings.split == "paper" or (closed and settings.split == "auto")
    place = {"folder": folder.location, "collection": settings.collection}
    plan = PhotoPlan(intake, dataset.on_head(FolderPeople), captures.photos, "capture", place)
    _record_withdrawals(captures, plan, intake.report)
    counts = Counter(photo.person for photo in captures.photos)
    refusals = {f"subject {subject} ({counts[subject]} shots)": subject for subject in captures.refused}
    for origin, subject in refusals.items():
        intake.tally.add_problem("", origin, "refused", captures.refused[subject])
    shots = _with_donors(plan.labelled(captures.refused))
    plan.update_ledger(OPERATION)

    jobs = []
    for cropper, needed in plan.needed(shots, recipes):
        locate("dlib68")
        if as_paper:
            needed = [replace(shot, source=in_closed_set(shot.source, "train")) for shot in needed]
        jobs += stills_jobs(needed, cropper)
    report = intake.run(jobs, executor, recipes.provenance(OPERATION), "Ingesting")

    def finish(draft: Draft) -> None:
        if as_paper:
            split_as_paper(draft)
        if required != draft.base.manifest.settings.get("capture", {}).get("required_scope", ""):
            draft.record({"capture": {"required_scope": required}}, {})

    if report.snapshot:
        report.snapshot = commit(dataset, OPERATION, finish).number
        report.changed = report.snapshot != intake.base.number
    remaining = {source.person for source in stored if source.samples} & captures.refused.keys()
    if remaining := remaining - captures.withdrawn.keys():
        report.notes.append(
            f"Earlier shots of {', '.join(sorted(remaining))} stay until `facemill erase` removes them."
        )
    return report, {refusals[p.origin]: p.reason for p in report.problems if p.origin in refusals and not p.standing}


def _recipes(
    build: BuildSettings, photos: PhotoSettings, settings: CaptureSettings, manifest: Manifest, rebuild: bool
) -> Recipes[CaptureCropper]:
    models = choose_models(build.models, manifest, with_embedder=False)

    def make(sections: Mapping[str, Any]) -> tuple[CaptureCropper, dict[str, ModelUse]]:
        own, plugins = sections["capture"], Plugins.choose(sections["plugins"])
        crops = sections["crops"].model_copy(update={"kinds": get_args(CropName)})
        cropper = PhotoCropper(sections["photos"], crops, models, plugins)
        uses = models.uses | plugins.uses | {"landmarks": MODELS["dlib68"].use("dlib")}
        return CaptureCropper(cropper, own.max_landmark_error, own.borrow_landmarks), uses

    shaping = {
        "photos": (photos, FACE_SETTINGS),
        "capture": (settings, {"max_landmark_error", "borrow_landmarks"}),
        "crops": all_but(build.crops, "kinds"),
        "plugins": all_but(build.plugins),
    }
    return Recipes(VERSION, build, shaping, make, recorded_settings(manifest), rebuild)


def _record_withdrawals(captures: Captures, plan: PhotoPlan, report: Report) -> None:
    """A withdrawal reaches all of a subject's stored shots, and outlasts an older record that is ingested again."""
    marked = []
    for subject, reference in captures.withdrawn.items():
        if rows := [row for row in plan.rows_of(subject, reference) if row["kind"] == "capture"]:
            plan.withdraw(rows)
            marked.append(subject)
    if marked:
        report.notes.append(
            f"The stored shots of {', '.join(sorted(marked))} are no longer used, as consent was withdrawn. "
            "`facemill enforce-retention` erases them."
        )
    references = {photo.person: photo.terms.get("consent_reference", "") for photo in captures.photos}
    for subject in plan.withdrawn(references):
        captures.refused.setdefault(subject, f"consent {references[subject]} was withdrawn")


def _with_donors(shots: list[LabelledPhoto]) -> list[LabelledPhoto]:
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
