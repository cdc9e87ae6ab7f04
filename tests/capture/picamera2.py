"""A stand-in for the part of picamera2 0.3 that the recorder uses, with the real one's signatures and habits.

Controls take effect three frames late, automatic exposure drifts, the sensor rounds exposure to whole lines, and the
still configuration's BGR888 gives RGB arrays.
"""

from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from tests.photos.support import portrait

LINE_US = 19


def scene(seed):
    return portrait(seed).resize((400, 400))


class Picamera2:
    model = "imx219"
    upcoming = deque()
    """Pictures for the next shots to show, or exceptions for them to raise."""
    last = None
    frames = 0

    @staticmethod
    def load_tuning_file(tuning_file, dir=None):
        if tuning_file not in ("imx219.json", "imx219_noir.json", "imx708_noir.json"):
            raise RuntimeError("Tuning file not found")
        return {"file": tuning_file}

    def __init__(self, camera_num=0, verbose_console=None, tuning=None, allocator=None):
        self.tuning, self.camera_properties = tuning, {"Model": self.model}
        self.config, self.started, self.is_open = None, False, True
        self._controls, self._queued = {}, deque([{}] * 3)
        self._next = {}
        Picamera2.last = self

    def create_still_configuration(self, main=None):
        return {"main": {"format": "BGR888", "size": (400, 400)} | (main or {}), "buffer_count": 1}

    def configure(self, camera_config=None):
        self.config = camera_config

    def start(self, config=None, show_preview=False):
        self.started = True

    def close(self):
        self.started = self.is_open = False

    def set_controls(self, controls):
        if unknown := controls.keys() - {"ExposureTime", "AnalogueGain", "ColourGains", "AwbEnable"}:
            raise RuntimeError(f"Control {unknown} is not advertised by libcamera")
        self._next |= controls

    def capture_metadata(self, wait=None, signal_function=None):
        assert self.started, "a real camera would wait for ever"
        Picamera2.frames += 1
        self._queued.append(self._next)
        self._next, arrived = {}, self._queued.popleft()
        if arrived.get("AwbEnable"):
            self._controls.pop("ColourGains", None)
        self._controls |= arrived
        drift = 1.004 ** (self.frames % 500)
        return {
            "ExposureTime": int(self._controls.get("ExposureTime") or 9000 * drift) // LINE_US * LINE_US,
            "AnalogueGain": self._controls.get("AnalogueGain") or drift,
            "ColourGains": self._controls.get("ColourGains") or (1.1 * drift, 1.4),
        }

    @contextmanager
    def captured_request(self, wait=None, flush=None):
        assert flush, "without it, the one buffer holds a frame from before the operator's key"
        metadata = self.capture_metadata()
        shown = self.upcoming.popleft() if self.upcoming else scene(self.frames)
        if isinstance(shown, BaseException):
            raise shown
        array = np.asarray(shown)[:, :, :: 1 if self.config["main"]["format"] == "BGR888" else -1]
        yield SimpleNamespace(make_array=lambda name: {"main": array}[name], get_metadata=lambda: metadata)
