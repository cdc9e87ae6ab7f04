"""One subject's folder while it is recorded. Every file appears whole or not at all, so a power cut loses one shot."""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from facemill.capture.records import Consent, Sidecar, read_record
from facemill.common.errors import UsageError
from facemill.pipelines.photos.labels import CONSENT_FILE, POSES, SPECTRA
from facemill.storage.store import LocalStore

_TEMPORARY = re.compile(r"\w+\.(?:jpg|json)\.[0-9a-f]{8}\.tmp")


@dataclass(frozen=True)
class Step:
    lighting: str
    spectrum: str
    pose: str
    take: int

    @property
    def stem(self) -> str:
        return f"{self.lighting}_{self.spectrum}_{self.pose}_{self.take}"


def steps(lighting: str, extra_frontal: int) -> list[Step]:
    """Filter by filter. The extra frontal shots come after the turns, so that they differ from the first."""
    poses = [(pose, 1) for pose in POSES] + [("frontal", take + 2) for take in range(extra_frontal)]
    return [Step(lighting, spectrum, pose, take) for spectrum in SPECTRA for pose, take in poses]


class Session:
    def __init__(self, root: Path, subject: str) -> None:
        if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", subject):
            raise UsageError(f"A subject's id takes letters, digits and . _ - only, such as S017; got '{subject}'.")
        self.subject, self.folder = subject, root.expanduser() / subject
        self._store = LocalStore(self.folder)

    def consent(self) -> Consent | None:
        path = self.folder / CONSENT_FILE
        return read_record(Consent, path) if path.exists() else None

    def save_consent(self, consent: Consent) -> None:
        self._store.write(CONSENT_FILE, consent.model_dump_json(indent=2).encode())

    def tidy(self) -> None:
        """Remove the temporary files of a write that was cut short."""
        self._store.delete(path.name for path in self.folder.glob("*.tmp") if _TEMPORARY.fullmatch(path.name))

    def finished(self, step: Step) -> Sidecar | None:
        """The step's sidecar, if its picture is there and is the one that the sidecar describes."""
        with suppress(FileNotFoundError, UsageError):
            sidecar = read_record(Sidecar, self.folder / f"{step.stem}.json")
            if hashlib.sha256(self._store.read(f"{step.stem}.jpg")).hexdigest() == sidecar.sha256:
                return sidecar
        return None

    def save(self, step: Step, picture: Image.Image, sidecar: Sidecar, jpeg_quality: int) -> None:
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=jpeg_quality)
        sidecar = sidecar.model_copy(update={"sha256": hashlib.sha256(jpeg.getbuffer()).hexdigest()})
        self._store.write(f"{step.stem}.jpg", jpeg.getvalue())
        self._store.write(f"{step.stem}.json", sidecar.model_dump_json(indent=2).encode())
