"""The Raspberry Pi's NoIR camera, through picamera2."""

import math
import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Self

from PIL import Image

from facemill.capture.records import Exposure
from facemill.capture.settings import RecordSettings
from facemill.common.errors import FacemillError, UsageError

_SETTLE_FRAMES = 60
_STEADY_FRAMES = 6  # more than the few frames by which controls lag
_MANUAL_FOCUS = 0  # libcamera's AfModeEnum.Manual
_PREVIEW_WIDTH_PX = 640


class Camera:
    """Use it in a `with` block."""

    def __init__(self, settings: RecordSettings) -> None:
        try:
            from picamera2 import Picamera2
        except ImportError as error:
            raise FacemillError(
                f"Recording needs picamera2 ({error}). On a Raspberry Pi: sudo apt install python3-picamera2, "
                "and make the virtual environment with --system-site-packages."
            ) from error
        self.sensor, self.tuning_file = settings.sensor, f"{settings.sensor}_noir.json"
        try:
            # The cameras are not listed first: that starts libcamera, which then keeps its default tuning.
            self._camera = Picamera2(settings.camera, tuning=Picamera2.load_tuning_file(self.tuning_file))
        except (RuntimeError, IndexError) as error:
            raise FacemillError(
                f"Camera {settings.camera} cannot be opened with {self.tuning_file}: {error}"
            ) from error
        listed = [f"{number} ({info['Model']})" for number, info in enumerate(Picamera2.global_camera_info())]
        self.description = f"This is camera {listed.pop(settings.camera)}."
        if listed:
            self.description += f" --camera chooses another: {', '.join(listed)}."
        model = self._camera.camera_properties["Model"].removesuffix("_noir")
        if model != self.sensor:
            self._camera.close()
            raise UsageError(
                f"The camera's sensor is {model}, not {self.sensor}. Use --sensor {model}. {self.description}"
            )
        # picamera2's other preview, for a bare console, would cover the prompts.
        self._start(window=settings.preview and bool(os.environ.get("DISPLAY") and find_spec("PyQt5")))

    def _start(self, window: bool) -> None:
        options = {}
        if window:  # it cannot show a frame of the sensor's full size, and holds on to one buffer
            width, height = self._camera.sensor_resolution
            size = _PREVIEW_WIDTH_PX, _PREVIEW_WIDTH_PX * height // width // 2 * 2
            options = {"lores": {"size": size}, "display": "lores", "buffer_count": 2}
        self._camera.configure(self._camera.create_still_configuration(**options))
        self._camera.start(show_preview=window)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._camera.close()

    def release(self) -> None:
        """Make exposure and white balance automatic again."""
        self._camera.set_controls({"ExposureTime": 0, "AnalogueGain": 0.0, "AwbEnable": True})  # zero is automatic

    def meter(self) -> Exposure:
        """Let exposure and white balance settle on the scene, then hold them."""
        self.release()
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

    def focus(self) -> bool:
        """Focus on the middle of the scene and lock the lens. False if autofocus failed. A fixed lens needs nothing."""
        if "AfMode" not in self._camera.camera_controls:
            return True
        found = bool(self._camera.autofocus_cycle())
        position = self._camera.capture_metadata()["LensPosition"]
        self._camera.set_controls({"AfMode": _MANUAL_FOCUS, "LensPosition": position})
        return found

    def shoot(self) -> tuple[Image.Image, Exposure, float | None]:
        """A frame that was exposed after this call, with its own exposure and lens position."""
        with self._camera.captured_request(flush=True) as request:
            metadata = request.get_metadata()
            # The still configuration's BGR888 gives arrays in RGB order.
            return Image.fromarray(request.make_array("main")), _exposure(metadata), metadata.get("LensPosition")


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
