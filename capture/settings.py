"""Settings of captures."""

from typing import Literal

from pydantic import Field

from facemill.common.settings import Section


class RecordSettings(Section):
    """How `facemill capture record` takes and judges its shots. The checks look at the middle of the picture."""

    camera: int = Field(0, ge=0)
    """Which camera, by its number in `rpicam-hello --list-cameras`."""
    preview: bool = True
    """Show a live preview window, if there is a desktop."""
    sensor: str = Field("imx219", pattern=r"^\w+$")
    """The camera's sensor, which names its NoIR tuning file: imx219 (module 2), imx708 (module 3) or ov5647."""
    extra_frontal: int = Field(2, ge=0, le=20)
    """Frontal shots for each filter beyond the first. The paper's test set needs at least one."""
    jpeg_quality: int = Field(95, ge=50, le=100)
    """JPEG quality of the shots."""
    min_brightness: float = Field(0.2, ge=0, le=1)
    """A shot is dark if even its brightest hundredth is below this."""
    max_clipped: float = Field(0.05, ge=0, le=1)
    """A shot is clipped if more than this share of it is at the top of any colour's range."""
    min_sharpness: float = Field(0.4, ge=0, le=1)
    """A shot is blurred if blurring it further would take less than this share of its detail."""


class CaptureSettings(Section):
    """How `facemill capture ingest` reads captures. The detector's thresholds are those of `photos`."""

    labels: str = ""
    """The CSV file that describes a plain folder. Default: the CSV files in the folder."""
    collection: str = ""
    """Folders ingested under one collection name share their subjects, as do those with one consent reference."""
    required_scope: str = ""
    """Purposes that a subject's consent scope must list, such as `training`. The dataset remembers them."""
    split: Literal["auto", "people", "paper"] = "auto"
    """`people` keeps a person in one split; `paper` is the closed set; `auto` is the dataset's, or `people`."""
    max_landmark_error: float = Field(0.09, gt=0)
    """How far dlib's eyes, nose and mouth may lie from the detector's, on average, as a share of the face's size."""
    borrow_landmarks: bool = False
    """Where no face is found, use the one in another spectrum's shot of that pose. For cameras that share a view."""
    cron: str = "0 2 * * *"
    """When the `ingest-captures` deployment runs, if `inbox` is set."""
    inbox: str = ""
    """The folder that the `ingest-captures` deployment reads."""
    record: RecordSettings = Field(default_factory=RecordSettings)
