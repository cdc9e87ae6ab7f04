"""Choosing a run's models. A dataset keeps the models that it has unless the settings name others."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, files, version
from pathlib import Path

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.plugins import UNKNOWN_TERMS, Plugin
from facemill.pipelines.faces.runtime import provider
from facemill.pipelines.faces.settings import Device, ModelSettings, is_plugin
from facemill.pipelines.faces.trained import refuse_if_poor
from facemill.pipelines.registry import MODELS, ModelUnavailableError, locate, sha256_of
from facemill.storage.records import Manifest, ModelUse


@dataclass(frozen=True)
class Models:
    """Names for `load_detector` and `load_embedder`, and what the manifest says of them."""

    detector: str | Plugin
    embedder: str | Plugin | None
    device: Device
    uses: dict[str, ModelUse]
    notes: tuple[str, ...] = ()


NO_EMBEDDER = ModelUse(name="none", sha256="", licence="", commercial_use=True, provider="")
_NOT_LINKED = (
    "With no embedder, people are not linked across shots. To link them, put the YuNet and SFace files "
    "in FACEMILL_MODELS or go online, and build with --detector yunet --embedder sface."
)


def choose_models(settings: ModelSettings, manifest: Manifest, *, with_embedder: bool = True) -> Models:
    detector, use = _choose_detector(_name("detector", settings.detector, manifest), settings.device)
    _refuse_changed("detector", settings.detector, use, manifest)
    uses, embedder = {"detector": use}, None
    if with_embedder:
        embedder, uses["embedder"] = choose_embedder(settings, manifest, may_fetch=detector != "yuface")
    unlinked = with_embedder and embedder is None and settings.embedder == "auto"
    return Models(detector, embedder, settings.device, uses, (_NOT_LINKED,) if unlinked else ())


def choose_embedder(
    settings: ModelSettings, manifest: Manifest, *, may_fetch: bool = True
) -> tuple[str | Plugin | None, ModelUse]:
    """A name for `load_embedder`, or None where there is no embedder."""
    if (name := _name("embedder", settings.embedder, manifest)) == "auto":
        name = "sface" if may_fetch and _can_be_had("sface", or_else=True) else "none"
    embedder, use = _choose_embedder(name, settings.device)
    _refuse_changed("embedder", settings.embedder, use, manifest)
    is_new = use.sha256 != manifest.models.get("embedder", NO_EMBEDDER).sha256
    if is_new and isinstance(embedder, str) and embedder != "sface" and not settings.allow_poor_embedder:
        refuse_if_poor(Path(embedder))
    return embedder, use


def _refuse_changed(role: str, given: str, use: ModelUse, manifest: Manifest) -> None:
    kept = manifest.models.get(role)
    if kept and given == "auto" and use.licence == UNKNOWN_TERMS and use.sha256 != kept.sha256:
        raise FacemillError(f"This dataset's {role}, {use.name}, has changed. Name it with --{role} to accept that.")


def _name(role: str, given: str, manifest: Manifest) -> str:
    return manifest.models[role].name if given == "auto" and role in manifest.models else given


def _choose_detector(name: str, device: Device) -> tuple[str | Plugin, ModelUse]:
    runs_on = provider(device)
    if is_plugin(name):
        plugin = Plugin.find("detector", name)
        return plugin, plugin.use
    if name == "auto":
        name = "yunet" if _can_be_had("yunet", or_else=device == "cpu" and bool(_yuface_version())) else "yuface"
    return name, _yuface(device) if name == "yuface" else _registered(name, runs_on)


def _choose_embedder(name: str, device: Device) -> tuple[str | Plugin | None, ModelUse]:
    if name == "none":
        return None, NO_EMBEDDER
    if is_plugin(name):
        load_embedder(plugin := Plugin.find("embedder", name))  # refuses one that states no threshold
        return plugin, plugin.use
    runs_on = provider(device)
    use = _registered(name, runs_on) if name == "sface" else _own_embedder(Path(name).expanduser(), runs_on)
    return use.name, use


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
    return ModelUse(
        name=str(path.absolute()), sha256=sha256_of(path), licence=UNKNOWN_TERMS, commercial_use=False, provider=runs_on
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
