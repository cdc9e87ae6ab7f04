"""Settings of the MSIDA and spectral studies. `train.preset`, `train.seed` and `train.device` apply to them too."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from facemill.common.settings import Section, as_list
from facemill.pipelines.faces.settings import CropName
from facemill.training.presets import Preset, fill_from_preset

Mode = Literal["frozen", "fine-tuned"]
StudyOptimizer = Literal["adam", "sgd", "adagrad"]
Poses = Literal["all", "frontal"]


_LIST = BeforeValidator(as_list)


class MsidaSettings(Section):
    """SILD and MSIDA on the layers of a backbone."""

    backbone: str = "vggface"
    """`vggface`, `vggface2`, `timm/NAME`, `sface`, an ONNX file, an AdaFace checkpoint or a run."""
    layers: Annotated[tuple[str, ...], _LIST] = ()
    """The tensor's layers. Left empty: the paper's for `vggface`, last map and output for `sface`, else the output."""
    resolutions: Annotated[tuple[Annotated[int, Field(ge=4, lt=112)], ...], _LIST] = (48, 32, 16)
    """Sides in pixels to fit and test at, besides the full size."""
    test_pairs: str = ""
    """A pairs file to test on. Left empty, the dataset's own people are cross-validated."""
    test_images: str = ""
    """The folder of those pairs' pictures. Left empty, the file's own."""
    folds: int = Field(5, ge=2, le=100)
    """Folds of the cross-validation."""
    pairs: int = Field(20_000, ge=100, le=1_000_000)
    """Pairs to fit on, half of them matches."""
    max_pictures: int = Field(20_000, ge=4)
    """The most pictures that those pairs are drawn from."""
    pca_dims: int = Field(512, ge=1, le=8192)
    """A longer first mode is reduced to this by PCA before the fit."""
    dims: int = Field(256, ge=1)
    """The most directions that are kept of each mode."""
    regularisation: float = Field(1.0, gt=0)
    """Added to the diagonal of the matches' scatter, as a share of that diagonal's mean."""
    rounds: int = Field(10, ge=1, le=1000)
    """The most rounds over the modes."""
    tolerance: float = Field(1e-6, ge=0)
    """The rounds end once no mode's matrix moves by more than this times the square of the mode's length."""


class SpectralSettings(Section):
    """The grid of the infrared study. Each list may be cut down to run a part of it."""

    spectra: Annotated[tuple[str, ...], _LIST] = ()
    """Left empty, all that the dataset can test."""
    backbones: Annotated[tuple[str, ...], _LIST] = Field(("vggface", "vggface2"), min_length=1)
    """Any of `vggface` (VGG16), `vggface2` (ResNet-50) and `timm/NAME`."""
    modes: Annotated[tuple[Mode, ...], _LIST] = Field(("frozen", "fine-tuned"), min_length=1)
    """Whether the backbone is `frozen` or `fine-tuned`."""
    optimizers: Annotated[tuple[StudyOptimizer, ...], _LIST] = Field(("adam", "sgd", "adagrad"), min_length=1)
    """Any of `adam`, `sgd` and `adagrad`."""
    crops: Annotated[tuple[CropName, ...], _LIST] = ()
    """The others are compared with the first. Left empty, those of `square`, `tight` and `wide` that are stored."""
    poses: Annotated[tuple[Poses, ...], _LIST] = Field(("all", "frontal"), min_length=1)
    """Train on `all` poses, on `frontal` ones only, or compare the two."""
    size_px: int = Field(224, ge=32, le=1024)
    """Side of the backbones' input."""
    frozen_learning_rate: float = Field(1e-5, gt=0)
    """Of a classifier on a frozen backbone."""
    tuned_learning_rate: float = Field(1e-5, gt=0)
    """Of a fine-tuned backbone and its classifier."""
    tuned_gain: float = Field(1, gt=0)
    """Multiplies a fine-tuned classifier's input, so that in a short run it learns faster than the backbone."""
    frozen_epochs: int = Field(100, ge=1)
    """Of SGD and AdaGrad on a frozen backbone."""
    frozen_adam_epochs: int = Field(10, ge=1)
    """Of Adam on a frozen backbone."""
    tuned_epochs: int = Field(10, ge=1)
    """Of every fine-tuned model."""
    batch_size: int = Field(16, ge=4)
    """Pictures in each step. It is halved for frontal poses only."""
    tuned_adam_batch_size: int = Field(128, ge=4)
    """The same, when Adam fine-tunes."""
    faces: int = Field(0, ge=0, le=12)
    """Test people whose own faces the report shows under activation maps, besides the average face."""


_SMALL: Preset = {
    "msida": {"backbone": "sface", "max_pictures": 4000},
    "spectral": {
        "backbones": ("timm/resnet18.a1_in1k",),
        "size_px": 96,
        "frozen_learning_rate": 1e-2,
        "frozen_epochs": 20,
        "tuned_learning_rate": 3e-5,
        "tuned_gain": 30,
        "tuned_epochs": 2,
        "tuned_adam_batch_size": 16,
    },
}


class StudySettings(Section):
    """The MSIDA and spectral studies."""

    weights: str = ""
    """The folder of the VGG-Face, VGGFace2 and timm files. Left empty, those that `FACEMILL_MODELS` names."""
    msida: MsidaSettings = Field(default_factory=MsidaSettings)
    spectral: SpectralSettings = Field(default_factory=SpectralSettings)

    def with_preset(self, preset: str) -> Self:
        """These settings, with those that were not given taken from the preset."""
        return (
            fill_from_preset(self.model_dump(exclude_unset=True), _SMALL, self.model_validate)
            if preset == "small"
            else self
        )
