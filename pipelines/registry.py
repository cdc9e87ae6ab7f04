"""The model files that facemill knows: where each comes from, its hash and its terms."""

import bz2
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from facemill.common.errors import FacemillError, UsageError
from facemill.storage.records import ModelUse
from facemill.storage.store import LocalStore


class ModelUnavailableError(FacemillError):
    """A model's file is in none of the folders and cannot be fetched."""


@dataclass(frozen=True)
class ModelFile:
    name: str
    file: str
    source: str | None
    """A Hugging Face repository that holds `file`, or a URL. None if the operator must supply it."""
    sha256: str
    licence: str
    commercial_use: bool

    def use(self, provider: str) -> ModelUse:
        return ModelUse(
            name=self.name,
            sha256=self.sha256,
            licence=self.licence,
            commercial_use=self.commercial_use,
            provider=provider,
        )


MODELS = {
    model.name: model
    for model in (
        ModelFile(
            "yunet",
            "face_detection_yunet_2023mar.onnx",
            "opencv/face_detection_yunet",
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
            "MIT",
            commercial_use=True,
        ),
        ModelFile(
            "sface",
            "face_recognition_sface_2021dec_int8bq.onnx",
            "opencv/face_recognition_sface",
            "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
            "Apache-2.0",
            commercial_use=True,
        ),
        ModelFile(
            "scrfd",
            "scrfd_2.5g_kps.onnx",
            None,  # insightface publishes this export only inside its packs, with no hash
            "9c162a817c7dd32d35d1f1c6ae6445032d6e73c6c5fe61d8b5b663ba8bc86b30",
            "insightface pretrained models: non-commercial research only",
            commercial_use=False,
        ),
        ModelFile(
            "dlib68",
            "shape_predictor_68_face_landmarks.dat",
            "https://github.com/davisking/dlib-models/raw/master/shape_predictor_68_face_landmarks.dat.bz2",
            "fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f",
            "trained on iBUG 300-W: non-commercial research only",
            commercial_use=False,
        ),
    )
}
DEFAULT_MODELS = ("yunet", "sface")


@dataclass(frozen=True)
class ModelStatus:
    name: str
    file: str
    path: Path | None
    """Its checked file, or None if this machine has none."""
    licence: str
    commercial_use: bool
    error: str
    """Why it could not be fetched, or what is wrong with the file that is here."""


def cache_folder() -> Path:
    return Path(os.environ.get("FACEMILL_CACHE") or platformdirs.user_cache_dir("facemill"))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_model_file(files: Sequence[str], folder: Path | None = None) -> Path | None:
    """The first of `files` in `folder`, or with no folder given, in those of `FACEMILL_MODELS` or in the cache."""
    listed = [Path(entry) for entry in os.environ.get("FACEMILL_MODELS", "").split(os.pathsep) if entry]
    folders = [folder] if folder else [*listed, cache_folder()]
    return next((path for each in folders for file in files if (path := each.expanduser() / file).is_file()), None)


def locate(name: str) -> Path:
    """A model's checked file: from `FACEMILL_MODELS`, else from the cache, else fetched from its publisher."""
    model = MODELS[name]
    if path := find_model_file([model.file]):
        return _checked(path.absolute(), model.sha256, path.stat().st_mtime_ns)
    remedy = f"Put {model.file} in a folder that FACEMILL_MODELS names"
    if model.source is None or os.environ.get("FACEMILL_OFFLINE"):
        raise ModelUnavailableError(f"The model {name} is not on this machine. {remedy}.")
    data = _download(model, model.source, remedy)
    if hashlib.sha256(data).hexdigest() != model.sha256:
        raise ModelUnavailableError(
            f"The download of {name} is not the published model: its SHA-256 differs. {remedy}."
        )
    LocalStore(cache_folder()).write(model.file, data)
    return cache_folder() / model.file


def fetch_models(names: Sequence[str] = DEFAULT_MODELS) -> list[ModelStatus]:
    """Download those of the named models that this machine lacks, and say where every known model is."""
    if unknown := [name for name in names if name not in MODELS]:
        raise UsageError(f"There is no model called '{unknown[0]}'. The models are {', '.join(MODELS)}.")
    statuses = []
    for name, model in MODELS.items():
        path, error = None, ""
        if name in names or find_model_file([model.file]):
            try:
                path = locate(name)
            except FacemillError as failure:
                error = str(failure)
        statuses.append(ModelStatus(name, model.file, path, model.licence, model.commercial_use, error))
    return statuses


@cache
def _checked(path: Path, sha256: str, _modified_ns: int) -> Path:
    if sha256_of(path) != sha256:
        raise FacemillError(f"{path} is not the published model: its SHA-256 should be {sha256}. Replace it.")
    return path


def _download(model: ModelFile, source: str, remedy: str) -> bytes:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when huggingface_hub is first imported
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import build_hf_headers, http_backoff, httpx  # type: ignore[attr-defined]

    url, headers = (source, {}) if "://" in source else (hf_hub_url(source, model.file), build_hf_headers())
    # A failure to connect is not retried, so that a machine with no network learns of it at once.
    cut_short = (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError)
    try:
        timeout = httpx.Timeout(60, connect=10)
        response = http_backoff("GET", url, headers=headers, timeout=timeout, retry_on_exceptions=cut_short)
        data: bytes = response.raise_for_status().content
        return bz2.decompress(data) if url.endswith(".bz2") else data
    except (httpx.HTTPError, OSError, ValueError) as error:  # also offline mode, a bad archive, an unusable proxy
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelUnavailableError(f"The model {model.name} could not be fetched ({cause}). {remedy}.") from error
