"""The model files that facemill knows: where each comes from, its hash and its terms."""

import bz2
import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from facemill.common.errors import FacemillError
from facemill.storage.records import ModelUse
from facemill.storage.store import LocalStore


class ModelUnavailableError(FacemillError):
    """A model's file is in none of the folders and cannot be fetched."""


@dataclass(frozen=True)
class ModelFile:
    name: str
    file: str
    url: str | None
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
            "https://huggingface.co/opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx",
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
            "MIT",
            commercial_use=True,
        ),
        ModelFile(
            "sface",
            "face_recognition_sface_2021dec_int8bq.onnx",
            "https://huggingface.co/opencv/face_recognition_sface/resolve/main/"
            "face_recognition_sface_2021dec_int8bq.onnx",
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


def cache_folder() -> Path:
    return Path(os.environ.get("FACEMILL_CACHE") or platformdirs.user_cache_dir("facemill"))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def locate(name: str) -> Path:
    """A model's checked file: from `FACEMILL_MODELS`, else from the cache, else fetched from its publisher."""
    model = MODELS[name]
    folders = [Path(folder) for folder in os.environ.get("FACEMILL_MODELS", "").split(os.pathsep) if folder]
    for folder in (*folders, cache_folder()):
        if (path := folder.expanduser() / model.file).is_file():
            return _checked(path.absolute(), model.sha256, path.stat().st_mtime_ns)
    remedy = f"Put {model.file} in a folder that FACEMILL_MODELS names"
    if model.url is None or os.environ.get("FACEMILL_OFFLINE"):
        raise ModelUnavailableError(f"The model {name} is not on this machine. {remedy}.")
    return _fetch(model, model.url, remedy)


@cache
def _checked(path: Path, sha256: str, _modified_ns: int) -> Path:
    if sha256_of(path) != sha256:
        raise FacemillError(f"{path} is not the published model: its SHA-256 should be {sha256}. Replace it.")
    return path


def _fetch(model: ModelFile, url: str, remedy: str) -> Path:
    import httpx

    try:
        data = httpx.get(url, follow_redirects=True, timeout=httpx.Timeout(60, connect=5)).raise_for_status().content
    except httpx.HTTPError as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ModelUnavailableError(f"The model {model.name} could not be fetched ({cause}). {remedy}.") from error
    data = bz2.decompress(data) if url.endswith(".bz2") else data
    if hashlib.sha256(data).hexdigest() != model.sha256:
        raise ModelUnavailableError(f"{url} did not give the published model: its SHA-256 differs. {remedy}.")
    LocalStore(cache_folder()).write(model.file, data)
    return cache_folder() / model.file
