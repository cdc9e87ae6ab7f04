"""Settings of training. The defaults are the papers'; where a paper is silent, `docs/training.md` says so."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, model_validator

from facemill.common.settings import Section, as_names
from facemill.pipelines.faces.settings import CropName
from facemill.pipelines.variants.settings import CurveSettings, SensorSettings
from facemill.training.presets import Preset, fill_from_preset

RecipeName = Literal["contrastive", "finetune", "defface", "diu"]
TriggeredName = Literal[RecipeName, "msida", "spectral-study"]
Optimizer = Literal["sgd", "adam", "adamw", "adagrad"]
Decay = Literal["none", "cosine", "steps"]
MarginLoss = Literal["adaface", "arcface", "cosface"]
Start = Annotated[str, BeforeValidator(lambda name: "" if name in _FROM_SCRATCH else name)]
_FROM_SCRATCH = ("", "scratch", "none")


class Schedule(Section):
    """How long and how fast a model learns."""

    epochs: int = Field(100, ge=0, le=100_000)
    """Passes over the training samples. With 0 the run holds the untrained model."""
    batch_size: int = Field(256, ge=2)
    """Pictures, pairs or triplets in each step of each process."""
    optimizer: Optimizer = "adamw"
    """`sgd`, `adam`, `adamw` or `adagrad`."""
    learning_rate: float = Field(5e-4, gt=0)
    """The peak learning rate."""
    weight_decay: float = Field(0.05, ge=0)
    """Applied to weight matrices and kernels, not to biases, norms or slopes."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """Of `sgd`."""
    decay: Decay = "cosine"
    """How the learning rate falls: `none`, `cosine`, or `steps` (to a tenth at a quarter and at half of the run)."""
    warmup_share: float = Field(0.0, ge=0, lt=1)
    """Share of the run over which the learning rate rises from zero."""


class RecipeSettings(Schedule):
    max_samples: int = Field(0, ge=0)
    """Train on no more samples than this, of people taken at random. 0 takes all."""


class EncoderSettings(Section):
    """The vision transformer of `contrastive` and `finetune`."""

    size_px: int = Field(112, ge=16, le=1024)
    """Side of its input."""
    patch_px: int = Field(8, ge=2)
    """Side of the patch that becomes one token."""
    width: int = Field(384, ge=8)
    """Length of a token, and of the embedding."""
    depth: int = Field(12, ge=1)
    """Transformer layers."""
    heads: int = Field(6, ge=1)
    """Attention heads."""

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.size_px % self.patch_px or self.width % self.heads:
            raise ValueError("size_px must be a multiple of patch_px, and width a multiple of heads")
        return self


class ContrastiveSettings(RecipeSettings):
    """Pretraining of the vision transformer on pairs of one person."""

    warmup_share: float = Field(0.1, ge=0, lt=1)
    """Share of the run over which the learning rate rises from zero."""
    mask_share: float = Field(0.5, ge=0, lt=1)
    """Share of each picture's tokens that is dropped in training."""
    temperature: float = Field(0.1, gt=0)
    """Of the InfoNCE loss."""
    pairs: Literal["identity", "tracklet"] = "identity"
    """`identity` also pairs one person's different shots; `tracklet` is the paper's rule."""
    same_person_negatives: bool = False
    """Let two pairs of one known person repel each other, as the paper does."""


class FinetuneSettings(RecipeSettings):
    """A prediction layer on an encoder, with all weights trained."""

    epochs: int = Field(30, ge=0, le=100_000)
    """Passes over the training samples. With 0 the run holds the untrained model."""
    warmup_share: float = Field(0.1, ge=0, lt=1)
    """Share of the run over which the learning rate rises from zero."""
    start: Start = ""
    """The run or model to start from. Left empty or `scratch`, a new `train.encoder`."""
    label: str = "identity_id"
    """The sample column to predict, or `details.KEY` for a key of the `details` column."""
    loss: Literal["softmax", MarginLoss] = "softmax"
    """`softmax`, `adaface`, `arcface` or `cosface`."""
    scale: float = Field(64, gt=0)
    """What a margin loss multiplies cosines by."""


class DeffaceSettings(RecipeSettings):
    """Low-light recognition by separating the light from the face."""

    epochs: int = Field(80, ge=0, le=100_000)
    """Passes over the dark pictures. With 0 the run holds the untrained model."""
    batch_size: int = Field(64, ge=2)
    """Triplets in each step of each process."""
    optimizer: Optimizer = "sgd"
    """`sgd`, `adam`, `adamw` or `adagrad`."""
    learning_rate: float = Field(1e-4, gt=0)
    """The peak learning rate."""
    weight_decay: float = Field(1e-4, ge=0)
    """Applied to weight matrices and kernels, not to biases, norms or slopes."""
    decay: Decay = "steps"
    """How the learning rate falls: `none`, `cosine`, or `steps` (to a tenth at a quarter and at half of the run)."""
    start: Start = ""
    """The model to adapt, such as `sface`; it changes other defaults. Left empty or `scratch`, a new MobileFaceNet."""
    size_px: int = Field(128, ge=32, le=1024, multiple_of=16)
    """Side of a new MobileFaceNet's input."""
    width: int = Field(64, ge=8, multiple_of=8)
    """Channels of MobileFaceNet's first layer. The embedding is eight times as long."""
    blocks: tuple[int, int, int] = (4, 6, 2)
    """Residual blocks in each of MobileFaceNet's three stages."""
    ablation: Literal["baseline", "d-net", "f-net", "full", "paired"] = "full"
    """The paper's rows: `baseline`; `d-net` with the triplet loss; `f-net` too; `full`; or full with `paired` light."""
    loss: MarginLoss = "adaface"
    """`adaface`, `arcface` or `cosface`."""
    scale: float = Field(64, gt=0)
    """What the margin loss multiplies cosines by."""
    identity_weight: float = Field(1, ge=0)
    """Weight of the margin loss."""
    triplet_weight: float = Field(0.1, ge=0)
    """Weight of the illumination triplet loss."""
    triplet_margin: float = Field(0.2, ge=0)
    """Margin of the illumination triplet loss."""
    correlation_weight: float = Field(0.1, ge=0)
    """Weight of the loss on the correlation of light and face features."""
    dark_variant: str = ""
    """The stored variant that makes the dark pool. Left empty, originals are darkened afresh at every step."""
    low_light: Literal["sensor", "curve"] = "curve"
    """How originals are darkened: by a noisy `sensor`, or by the paper's noise-free `curve`."""
    curve: CurveSettings = Field(default_factory=CurveSettings)
    sensor: SensorSettings = Field(default_factory=SensorSettings)


class DiuSettings(RecipeSettings):
    """Adapting the lower blocks of a face model to a second spectrum."""

    epochs: int = Field(50, ge=0, le=100_000)
    """Passes over the target pictures. With 0 the run holds the teacher."""
    batch_size: int = Field(48, ge=2)
    """Pairs in each step of each process."""
    optimizer: Optimizer = "adam"
    """`sgd`, `adam`, `adamw` or `adagrad`."""
    learning_rate: float = Field(1e-4, gt=0)
    """The peak learning rate."""
    weight_decay: float = Field(0, ge=0)
    """Applied to weight matrices and kernels, not to biases, norms or slopes."""
    decay: Decay = "none"
    """How the learning rate falls: `none`, `cosine`, or `steps` (to a tenth at a quarter and at half of the run)."""
    teacher: str = "sface"
    """`sface`, an ONNX file, an AdaFace checkpoint, or a run."""
    blocks: int = Field(0, ge=0)
    """Lower blocks that train, after the stem. 0 takes half of the teacher's: the paper's 24 for IR-101."""
    column: Literal["spectrum", "variant", "lighting"] = "spectrum"
    """The column that tells the two domains apart."""
    source: str = ""
    """The domain that the teacher knows. Left empty, `visible` or `original`."""
    target: str = ""
    """The domain to adapt to. Left empty, all the others."""
    distillation_weight: float = Field(0.75, ge=0, le=1)
    """The paper's gamma: the share of the loss that keeps the student close to the teacher."""
    margin: float = Field(0, ge=-1, le=1)
    """The cosine below which two people are far enough apart."""


_BRIEF = {"max_samples": 5000, "batch_size": 32, "learning_rate": 1e-3, "decay": "cosine", "warmup_share": 0.1}
_MOBILE = ("size_px", "width", "blocks")
_SMALL_MOBILE = {"size_px": 48, "width": 24, "blocks": (0, 1, 1), "scale": 16}
SMALL: Preset = {
    "encoder": {"size_px": 48, "patch_px": 8, "width": 96, "depth": 2, "heads": 4},
    "contrastive": _BRIEF | {"epochs": 16, "mask_share": 0.25},
    "finetune": _BRIEF | {"epochs": 12, "scale": 16},
    "defface": _BRIEF
    | _SMALL_MOBILE
    | {"epochs": 10, "batch_size": 24, "optimizer": "adamw", "learning_rate": 5e-3, "weight_decay": 0.05},
    "diu": _BRIEF
    | {"max_samples": 400, "epochs": 6, "batch_size": 8, "learning_rate": 1.5e-3, "distillation_weight": 0.2},
}
"""What `--preset small` changes. The values were chosen on validation people."""
ADAPTING = {
    "epochs": 10,
    "batch_size": 4,
    "optimizer": "adam",
    "learning_rate": 3e-3,
    "weight_decay": 0,
    "decay": "cosine",
    "warmup_share": 0.1,
    "scale": 32,
    "identity_weight": 0.02,
}
"""The defaults of `defface` on a pretrained model. The paper's are for a new one."""
_SMALL_ADAPTING = {"max_samples": 1000, "epochs": 3}


class TrainSettings(Section):
    """What to train, on which samples, and where."""

    recipes: Annotated[tuple[TriggeredName, ...], BeforeValidator(as_names)] = ()
    """The recipes that approving a snapshot starts on the GPU pool."""
    runs: str = "runs"
    """The folder, on the GPU worker, for runs that an approval starts."""
    worker_timeout_s: float = Field(600, gt=0)
    """How long the GPU pool may have no worker before a triggered run is reported as failed."""
    run_timeout_h: float = Field(72, gt=0)
    """How long the runs of one approval may take before they are reported as failed."""
    preset: Literal["paper", "small"] = "paper"
    """`small` fills every setting that is not given with one that learns in minutes on a CPU."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the first weights, the batches and the augmentation."""
    crop: CropName = "aligned"
    """The crop to train on. Only a model of `aligned` crops suits `facemill build` and `facemill evaluate`."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train."""
    mixed_precision: bool = True
    """Compute in bfloat16 where the GPU or the CPU has it, and in float16 on a GPU that has not."""
    loader_threads: int = Field(0, ge=0, le=256)
    """Threads that read and decode pictures. 0 takes one on a CPU, and up to eight for each GPU."""
    cache_mb: float = Field(1000, ge=0)
    """Decoded pictures stay in memory if they all fit in this."""
    checkpoint_s: float = Field(60, ge=0)
    """Seconds between checkpoints."""
    encoder: EncoderSettings = Field(default_factory=EncoderSettings)
    contrastive: ContrastiveSettings = Field(default_factory=ContrastiveSettings)
    finetune: FinetuneSettings = Field(default_factory=FinetuneSettings)
    defface: DeffaceSettings = Field(default_factory=DeffaceSettings)
    diu: DiuSettings = Field(default_factory=DiuSettings)

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_preset(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        preset = SMALL if given.get("preset") == "small" else {}
        own = given["defface"] if isinstance(given.get("defface"), dict) else {}
        # Whoever describes a MobileFaceNet wants one trained.
        start = own.get("start", "sface" if preset and own.keys().isdisjoint(_MOBILE) else "")
        if start not in _FROM_SCRATCH:
            darkness = {"start": start, "low_light": "curve" if "curve" in own else "sensor"}
            preset = {**preset, "defface": ADAPTING | darkness | (_SMALL_ADAPTING if preset else {})}
        return fill_from_preset(given, preset, validate)

    def start_of(self, recipe: RecipeName) -> str:
        """The model that a recipe starts from. Empty for a new one."""
        return {"finetune": self.finetune.start, "defface": self.defface.start, "diu": self.diu.teacher}.get(recipe, "")

    def of(self, recipe: RecipeName) -> dict[str, Any]:
        """The settings that decide a recipe's weights, which a run must keep until it ends."""
        new_encoder = recipe == "contrastive" or (recipe == "finetune" and not self.finetune.start)
        return self.model_dump(mode="json", include={"seed", "crop", recipe} | ({"encoder"} if new_encoder else set()))


RECIPES: tuple[RecipeName, ...] = get_args(RecipeName)
