"""The sections that making samples depends on."""

from pydantic import Field

from facemill.common.settings import Section
from facemill.pipelines.faces.settings import CropSettings, ModelSettings, PluginSettings
from facemill.pipelines.video.settings import LimitSettings, VideoSettings
from facemill.storage.settings import DatasetSettings


class BuildSettings(Section):
    dataset: DatasetSettings = Field(default_factory=DatasetSettings)
    models: ModelSettings = Field(default_factory=ModelSettings)
    crops: CropSettings = Field(default_factory=CropSettings)
    plugins: PluginSettings = Field(default_factory=PluginSettings)
    video: VideoSettings = Field(default_factory=VideoSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
