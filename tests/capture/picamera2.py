"""A stand-in for the part of picamera2 0.3 that the recorder uses, with the real one's signatures and habits.

Controls take effect three frames late, automatic exposure drifts, the sensor rounds exposure to whole lines, and the
still configuration's BGR888 gives RGB arrays. The lens of an imx708 stays at one metre until autofocus is run.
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
    models = ("imx219",)
    focus_failures = 0
    sensor_resolution = (400, 400)
    upcoming = deque()
    """Pictures for the next shots to show, or exceptions for them to raise."""
    last = None
    frames = 0

    @staticmethod
    def load_tuning_file(tuning_file, dir=None):
        if tuning_file not in ("imx219.json", "imx219_noir.json", "imx708_noir.json"):
            raise RuntimeError("Tuning file not found")
        return {"file": tuning_file}

    @staticmethod
    def global_camera_info():
        assert Picamera2.last, "this starts libcamera, which then ignores the tuning file"
        return [{"Model": model, "Id": f"/base/i2c@{n}", "Num": n} for n, model in enumerate(Picamera2.models)]

    def __init__(self, camera_num=0, verbose_console=None, tuning=None, allocator=None):
        if camera_num >= len(self.models):
            raise RuntimeError(f"No camera number {camera_num} found")
        self.tuning, self.camera_properties = tuning, {"Model": self.models[camera_num]}
        self.camera_controls = dict.fromkeys(("ExposureTime", "AnalogueGain", "ColourGains", "AwbEnable"))
        self._lens = {"LensPosition": 1.0} if "imx708" in self.models[camera_num] else {}
        self.camera_controls |= dict.fromkeys(("AfMode", "AfTrigger", "LensPosition") if self._lens else ())
        self.config, self.started, self.is_open = None, False, True
        self._controls, self._queued = {}, deque([{}] * 3)
        self._next = {}
        Picamera2.last = self

    def create_still_configuration(self, main=None, lores=None, buffer_count=1, display=None):
        main = {"format": "BGR888", "size": self.sensor_resolution} | (main or {})
        return {"main": main, "lores": lores, "buffer_count": buffer_count, "display": display}

    def configure(self, camera_config=None):
        self.config = camera_config

    def start(self, config=None, show_preview=False):
        self.started, self.shows = True, show_preview and self.config[self.config["display"]]

    def close(self):
        self.started = self.is_open = False

    def set_controls(self, controls):
        if unknown := controls.keys() - self.camera_controls.keys():
            raise RuntimeError(f"Control {unknown} is not advertised by libcamera")
        self._next |= controls

    def autofocus_cycle(self, wait=None, signal_function=None):
        self.set_controls({"AfMode": 1, "AfTrigger": 0})
        for _ in range(10):
            self.capture_metadata()
        Picamera2.focus_failures -= (failed := self.focus_failures > 0)
        self._lens["LensPosition"] = 1.0 if failed else 1.5 + self.frames / 1000
        return not failed

    def capture_metadata(self, wait=None, signal_function=None):
        assert self.started, "a real camera would wait for ever"
        Picamera2.frames += 1
        self._queued.append(self._next)
        self._next, arrived = {}, self._queued.popleft()
        if arrived.get("AwbEnable"):
            self._controls.pop("ColourGains", None)
        self._controls |= arrived
        drift = 1.004 ** (self.frames % 500)
        if "LensPosition" in arrived and self._controls["AfMode"] == 0:
            self._lens["LensPosition"] = arrived["LensPosition"]
        return self._lens | {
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
