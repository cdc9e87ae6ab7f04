"""All that decides what becomes of a video."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from facemill.pipelines.faces.filters import NO_PLUGINS, Plugins
from facemill.pipelines.faces.models import Models, choose_models
from facemill.pipelines.faces.settings import CropSettings
from facemill.pipelines.recipes import Recipes, all_but
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.settings import LimitSettings, VideoSettings
from facemill.storage.migration import recorded_settings
from facemill.storage.records import Manifest, ModelUse

VERSION = "video 2"


@dataclass(frozen=True)
class Recipe:
    video: VideoSettings
    crops: CropSettings
    limits: LimitSettings
    models: Models
    plugins: Plugins = NO_PLUGINS


def video_recipes(given: BuildSettings, manifest: Manifest, rebuild: bool = False) -> Recipes[Recipe]:
    models = choose_models(given.models, manifest)

    def make(sections: Mapping[str, Any]) -> tuple[Recipe, dict[str, ModelUse]]:
        plugins = Plugins.choose(sections["plugins"])
        return Recipe(sections["video"], sections["crops"], given.limits, models, plugins), models.uses | plugins.uses

    shaping = {
        "video": all_but(given.video, "licence"),
        "crops": all_but(given.crops),
        "plugins": all_but(given.plugins),
    }
    return Recipes(VERSION, given, shaping, make, recorded_settings(manifest), rebuild)
