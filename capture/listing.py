"""The shots in a folder of captures, and which of their subjects have consented."""

from dataclasses import dataclass, field
from pathlib import Path

from facemill.capture.records import Consent, Sidecar, read_record
from facemill.capture.settings import CaptureSettings
from facemill.capture.sheet import NoConsentError, Sheets
from facemill.common.errors import UsageError
from facemill.pipelines.files import printable
from facemill.pipelines.photos.folder import Folder
from facemill.pipelines.photos.labels import CONSENT_FILE, Photo, read_labels
from facemill.storage.records import Outcome
from facemill.storage.status import Problem

_CAMERA_FACTS = {"sensor", "tuning_file", "exposure", "lens_position", "faults"}


@dataclass
class Captures:
    photos: list[Photo] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """Why each subject without valid consent has none."""
    withdrawn: dict[str, str] = field(default_factory=dict)
    """The subjects who have withdrawn, each with the reference of that consent, if it is given."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def report(self, origin: str, outcome: Outcome, reason: str) -> None:
        self.problems.append(Problem(source_id="", origin=origin, outcome=outcome, reason=reason))

    def add(self, photo: Photo, consent: Consent | str, settings: CaptureSettings) -> None:
        """`consent` is the record, or why there is none."""
        self.photos.append(photo)
        if isinstance(consent, Consent) and consent.reference and consent.scope and consent.expires:
            photo.terms = {
                f"consent_{name}": value
                for name, value in consent.model_dump(include={"reference", "scope", "expires"}).items()
            }
        if isinstance(consent, Consent) and consent.withdrawn:
            self.withdrawn[photo.person] = consent.reference
        if fault := consent if isinstance(consent, str) else consent.fault(settings.required_scope):
            self.refused.setdefault(photo.person, fault)


def list_captures(folder: Folder, settings: CaptureSettings) -> Captures:
    captures = Captures()
    found = [path for path in folder.others if path.suffix.lower() in (".csv", ".tsv")]
    sheets = Sheets(
        folder,
        [Path(settings.labels).expanduser().resolve()] if settings.labels else found,
        named=bool(settings.labels),
    )
    captures.notes += [f"{path.name} was not read: it has none of the known columns." for path in sheets.unread]
    captures.withdrawn |= sheets.withdrawals()
    for path, cause in folder.unreadable.items():
        captures.report(printable(path), "failed", cause)
    for row in sheets.missing:
        captures.report(f"{printable(row.path)}, line {row.line}", "failed", f"there is no picture {row['file']}")

    consents: dict[Path | str, Consent | str] = {}
    others, undescribed = set(folder.others), []
    for name, path in folder.pictures.items():
        sidecar, record = path.with_suffix(".json"), path.with_name(CONSENT_FILE)
        try:
            photo = sheets.photos.get(name) or (_recorded(path, sidecar) if sidecar in others else None)
        except UsageError as error:
            captures.report(printable(path), "failed", str(error))
            continue
        if not photo:
            undescribed.append(path)
            continue
        where = record if record in others else photo.person
        if where not in consents:
            consents[where] = _consent(where, sheets)
        consent = consents[where]
        if isinstance(consent, Consent) and consent.subject:
            photo.person = consent.subject
        if photo.person in captures.withdrawn and isinstance(consent, Consent):  # a sheet beside a recorded session
            consent = consent.model_copy(update={"withdrawn": True})
        captures.add(photo, consent, settings)

    if undescribed and not captures.photos and not captures.problems:
        raise UsageError(
            f"No picture in {folder.location} has a sidecar or a row in a CSV file. A plain folder needs a CSV with "
            "the columns file, subject, spectrum, pose, consent_reference, consent_scope and consent_expires."
        )
    for path in undescribed:
        captures.report(printable(path), "refused", "no sidecar or CSV row gives its subject and spectrum")
    return captures


def _recorded(path: Path, sidecar_path: Path) -> Photo:
    sidecar = read_record(Sidecar, sidecar_path)
    try:
        labels = read_labels(sidecar.model_dump(include={"spectrum", "pose", "lighting"}))
    except ValueError as error:
        raise UsageError(f"{sidecar_path.name}: {error}") from error
    if "spectrum" not in labels:
        raise UsageError(f"{sidecar_path.name} gives no spectrum, and none is assumed")
    camera = sidecar.model_dump(mode="json", include=_CAMERA_FACTS, exclude_defaults=True)
    return Photo(path, path.parent.name, labels, details={"camera": camera} if camera else {}, sha256=sidecar.sha256)


def _consent(where: Path | str, sheets: Sheets) -> Consent | str:
    if isinstance(where, str):
        try:
            return sheets.consent(where)
        except NoConsentError as error:
            return str(error)
    try:
        return read_record(Consent, where)
    except UsageError as error:
        return f"the consent record cannot be read: {error}"
