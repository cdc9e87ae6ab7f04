"""Choosing a run's models. A dataset keeps the models that it has unless the settings name others."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, files, version
from pathlib import Path

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.faces.runtime import provider
from facemill.pipelines.faces.settings import Device, ModelSettings
from facemill.pipelines.registry import MODELS, ModelUnavailableError, locate, sha256_of
from facemill.storage.records import Manifest, ModelUse


@dataclass(frozen=True)
class Models:
    """Names for `load_detector` and `load_embedder`, and what the manifest says of them."""

    detector: str
    embedder: str | None
    device: Device
    uses: dict[str, ModelUse]
    notes: tuple[str, ...] = ()


NO_EMBEDDER = ModelUse(name="none", sha256="", licence="", commercial_use=True, provider="")


def choose_models(settings: ModelSettings, manifest: Manifest, *, with_embedder: bool = True) -> Models:
    runs_on = provider(settings.device)
    kept = {role: use.name for role, use in manifest.models.items()}
    detector = kept.get("detector", "auto") if settings.detector == "auto" else settings.detector
    embedder = kept.get("embedder", "auto") if settings.embedder == "auto" else settings.embedder
    notes = []
    if detector == "auto":
        detector = (
            "yunet" if _can_be_had("yunet", or_else=settings.device == "cpu" and bool(_yuface_version())) else "yuface"
        )
    uses = {"detector": _yuface(settings.device) if detector == "yuface" else _registered(detector, runs_on)}
    if not with_embedder:
        return Models(detector, None, settings.device, uses)

    if embedder == "auto":
        embedder = "sface" if detector != "yuface" and _can_be_had("sface", or_else=True) else "none"
    if embedder == "none":
        uses["embedder"] = NO_EMBEDDER
        if settings.embedder == "auto":
            notes.append(
                "With no embedder, people are not linked across shots. To link them, put the YuNet and SFace files "
                "in FACEMILL_MODELS or go online, and build with --detector yunet --embedder sface."
            )
    elif embedder == "sface":
        uses["embedder"] = _registered(embedder, runs_on)
    else:
        uses["embedder"] = _own_embedder(Path(embedder).expanduser(), runs_on)
        if settings.embedder == "auto" and uses["embedder"].sha256 != manifest.models["embedder"].sha256:
            raise FacemillError(
                f"This dataset's embedder, {embedder}, has changed. Name it with --embedder to accept that."
            )
    name = uses["embedder"].name
    return Models(detector, None if name == "none" else name, settings.device, uses, tuple(notes))


def _can_be_had(name: str, *, or_else: bool) -> bool:
    """Whether a model's file is here or can be fetched. Without `or_else` to turn to, its absence is an error."""
    try:
        locate(name)
    except ModelUnavailableError:
        if not or_else:
            raise
        return False
    return True


def _registered(name: str, runs_on: str) -> ModelUse:
    locate(name)
    return MODELS[name].use(runs_on)


def _own_embedder(path: Path, runs_on: str) -> ModelUse:
    if not path.is_file():
        raise UsageError(f"The embedder '{path}' is neither sface, none nor a file.")
    terms = "supplied by the operator; terms unknown"
    return ModelUse(
        name=str(path.absolute()), sha256=sha256_of(path), licence=terms, commercial_use=False, provider=runs_on
    )


def _yuface_version() -> str | None:
    try:
        return version("yuface")
    except PackageNotFoundError:
        return None


def _yuface(device: Device) -> ModelUse:
    if device != "cpu":
        raise UsageError("The yuface detector runs on the CPU only. Use --detector yunet, or --device cpu.")
    if not _yuface_version():
        raise FacemillError("The yuface detector is published only for Python 3.11 on x86-64. Use --detector yunet.")
    weights = next(file for file in files("yuface") or () if "facedetection" in file.name)
    return ModelUse(
        name="yuface",
        sha256=sha256_of(Path(weights.locate())),
        licence="BSD-3-Clause",
        commercial_use=True,
        provider="yuface",
    )
