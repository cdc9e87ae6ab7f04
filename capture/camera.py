"""The Raspberry Pi's NoIR camera, through picamera2."""

import math
from collections.abc import Mapping
from typing import Any, Self

from PIL import Image

from facemill.capture.records import Exposure
from facemill.common.errors import FacemillError, UsageError

_SETTLE_FRAMES = 60
_STEADY_FRAMES = 6  # more than the few frames by which controls lag


class Camera:
    """Use it in a `with` block."""

    def __init__(self, sensor: str) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise FacemillError(
                f"Recording needs picamera2 ({error}). On a Raspberry Pi: sudo apt install python3-picamera2, "
                "and make the virtual environment with --system-site-packages."
            ) from error
        self.sensor, self.tuning_file = sensor, f"{sensor}_noir.json"
        try:
            # The sensor is not asked for its name first: that starts libcamera, which then keeps its default tuning.
            self._camera = Picamera2(tuning=Picamera2.load_tuning_file(self.tuning_file))
        except (RuntimeError, IndexError) as error:
            raise FacemillError(f"The camera cannot be opened with {self.tuning_file}: {error}") from error
        model = self._camera.camera_properties["Model"].removesuffix("_noir")
        if model != sensor:
            self._camera.close()
            raise UsageError(f"The camera's sensor is {model}, not {sensor}. Use --sensor {model}.")
        self._camera.configure(self._camera.create_still_configuration())
        self._camera.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._camera.close()

    def meter(self) -> Exposure:
        """Let exposure and white balance settle on the scene, then hold them."""
        self._camera.set_controls({"ExposureTime": 0, "AnalogueGain": 0.0, "AwbEnable": True})  # zero is automatic
        seen: list[Exposure] = []
        for _ in range(_SETTLE_FRAMES):
            seen.append(_exposure(self._camera.capture_metadata()))
            if len(seen) >= _STEADY_FRAMES and all(_alike(seen[-1], other) for other in seen[-_STEADY_FRAMES:]):
                break
        self.hold(seen[-1])
        return seen[-1]

    def hold(self, exposure: Exposure) -> None:
        """Controls take effect some frames later, so wait until a frame shows them."""
        self._camera.set_controls(
            {
                "ExposureTime": exposure.exposure_us,
                "AnalogueGain": exposure.analogue_gain,
                "ColourGains": exposure.colour_gains,
            }
        )
        for _ in range(_STEADY_FRAMES):  # frames that are still automatic may be alike already
            self._camera.capture_metadata()
        if not any(_alike(exposure, _exposure(self._camera.capture_metadata())) for _ in range(_SETTLE_FRAMES)):
            raise FacemillError(f"The camera did not hold its exposure at {exposure}.")

    def shoot(self) -> tuple[Image.Image, Exposure]:
        """A frame that was exposed after this call, with its own metadata."""
        with self._camera.captured_request(flush=True) as request:
            # The still configuration's BGR888 gives arrays in RGB order.
            return Image.fromarray(request.make_array("main")), _exposure(request.get_metadata())


def _exposure(metadata: Mapping[str, Any]) -> Exposure:
    return Exposure(
        exposure_us=metadata["ExposureTime"],
        analogue_gain=metadata["AnalogueGain"],
        colour_gains=metadata["ColourGains"],
    )


def _alike(a: Exposure, b: Exposure) -> bool:
    """The sensor rounds exposure to whole lines, and gain to its own steps."""
    gains = zip((a.analogue_gain, *a.colour_gains), (b.analogue_gain, *b.colour_gains), strict=True)
    return math.isclose(a.exposure_us, b.exposure_us, rel_tol=0.03, abs_tol=20) and all(
        math.isclose(*pair, rel_tol=0.03) for pair in gains
    )
