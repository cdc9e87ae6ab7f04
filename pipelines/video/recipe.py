"""All that decides what becomes of a video."""

from dataclasses import dataclass

from facemill.pipelines.faces.models import Models, choose_models
from facemill.pipelines.faces.settings import CropSettings
from facemill.pipelines.recipe_hash import recipe_of
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.settings import LimitSettings, VideoSettings
from facemill.storage.records import Manifest, Provenance

VERSION = "video 1"


@dataclass(frozen=True)
class Recipe:
    video: VideoSettings
    crops: CropSettings
    limits: LimitSettings
    models: Models

    @classmethod
    def choose(cls, settings: BuildSettings, manifest: Manifest) -> "Recipe":
        video = settings.video.model_copy(update={"licence": ""})  # it is a fact about sources, and shapes no sample
        return cls(video, settings.crops, settings.limits, choose_models(settings.models, manifest))

    @property
    def id(self) -> str:
        """For `Source.recipe`."""
        return recipe_of(VERSION, {"video": self.video, "crops": self.crops}, self.models.uses)

    def provenance(self, operation: str) -> Provenance:
        sections = {"video": self.video.model_dump(mode="json"), "crops": self.crops.model_dump(mode="json")}
        return Provenance(operation=operation, settings=sections, models=self.models.uses)
