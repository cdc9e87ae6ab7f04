"""Format 1 to format 2. A format 1 snapshot is read as it is, and the next commit writes what it lacks."""

import json
from typing import Any

from facemill.storage.records import Manifest

_SHAPING = ("video", "crops", "photos", "capture")


def recorded_settings(manifest: Manifest) -> dict[str, Any]:
    """The settings of a manifest, in their present meaning."""
    settings = {name: dict(section) for name, section in manifest.settings.items()}
    # It counted the samples after which a shot was skimmed. Only 0, for decoding everything, still means the same.
    if manifest.format_version == 1 and settings.get("video", {}).get("enough_samples"):
        del settings["video"]["enough_samples"]
    if manifest.format_version == 1 and settings.get("video", {}).get("max_samples") == 30:  # the default then
        del settings["video"]["max_samples"]
    if manifest.format_version == 1 and (capture := settings.get("capture")):  # it kept these apart from the photos'
        settings.setdefault("crops", {key: value for key, value in capture.pop("crops").items() if key != "kinds"})
        settings.setdefault("photos", {key: capture[key] for key in ("min_confidence", "min_face_px")})
    return settings


def presumed_settings(manifest: Manifest) -> str:
    """For the ledger rows of format 1, which recorded only the latest settings of the whole dataset."""
    shaping = {name: section for name, section in recorded_settings(manifest).items() if name in _SHAPING}
    return json.dumps(shaping | {"hashes": {role: use.sha256 for role, use in manifest.models.items()}}, sort_keys=True)
