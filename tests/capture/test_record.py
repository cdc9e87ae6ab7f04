import json
import subprocess
import sys
from collections import Counter
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageFilter
from rich.console import Console

from facemill.capture.checks import faults
from facemill.capture.settings import RecordSettings
from tests.capture.picamera2 import scene
from tests.capture.support import CONSENT
from tests.support import facemill


def sidecars(tmp_path):
    return {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("sessions/S01/sun_*.json")}


def test_a_session_has_every_filter_and_pose_with_exposure_locked_per_filter(record, camera, tmp_path):
    assert "All shots are taken" in record().output
    shots = sidecars(tmp_path).values()
    assert Counter(shot["spectrum"] for shot in shots) == {"visible": 7, "infrared": 7, "full": 7}
    assert Counter(shot["pose"] for shot in shots) == {"frontal": 9, "left": 3, "right": 3, "up": 3, "down": 3}
    assert len({(shot["spectrum"], str(shot["exposure"])) for shot in shots}) == 3
    assert len({str(shot["exposure"]) for shot in shots}) == 3
    assert {shot["tuning_file"] for shot in shots} == {camera.last.tuning["file"]} == {"imx219_noir.json"}
    assert not camera.last.is_open
    saved = np.asarray(Image.open(tmp_path / "sessions/S01/sun_full_up_1.jpg"), float)
    assert np.abs(saved - np.asarray(scene(0))).mean() < 5


def test_the_chosen_camera_is_named_and_focuses_once_for_each_filter(record, camera, tmp_path, monkeypatch):
    monkeypatch.setattr(camera, "models", ("imx219", "imx708_noir"))
    monkeypatch.setattr(camera, "focus_failures", 1)
    assert "another: 1 (imx708_noir)" in str(record("y\n", "--sensor", "imx708").exception)
    shown = record("y\n", "--sensor", "imx708", "--camera", "1", "--extra-frontal", "0").output
    assert "This is camera 1 (imx708_noir)" in shown and shown.count("found no focus") == 1
    focused = {(shot["spectrum"], shot["lens_position"]) for shot in sidecars(tmp_path).values()}
    assert len(focused) == len({position for _, position in focused} - {1.0}) == 3


def test_the_preview_is_a_window_on_a_desktop_and_also_fits_a_terminal(record, camera, tmp_path, monkeypatch):
    terminal = partial(Console, width=40, height=50, force_terminal=True, color_system="truecolor", no_color=False)
    monkeypatch.setattr("facemill.capture.preview.Console", terminal)
    camera.upcoming.append(Image.new("RGB", (400, 400), (200, 10, 90)))
    shown = record("y\np\nq\n").output
    assert shown.count("\N{UPPER HALF BLOCK}") == 40 * 20 and "200;10;90" in shown
    assert not camera.last.shows and not sidecars(tmp_path)

    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("facemill.capture.camera.find_spec", lambda name: name == "PyQt5")
    record("q\n")
    assert camera.last.shows == {"size": (640, 640)}
    record("q\n", "--no-preview")
    assert not camera.last.shows


def test_consent_is_asked_for_and_an_ambiguous_date_again(record, tmp_path):
    assert "could be" in record("form 9\nresearch\n01/02/2999\n2999-02-01\ny\nq\n", consent=[]).output
    assert json.loads((tmp_path / "sessions/S01/consent.json").read_text()) == {
        "subject": "S01",
        "reference": "form 9",
        "scope": "research",
        "expires": "2999-02-01",
        "withdrawn": False,
    }


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ("\nn\n", [], "not confirmed"),
        ("y\n", ["--consent-expires", "2020-01-31"], "expired on 2020-01-31"),
        ("y\n", ["--subject", "../up"], "letters, digits"),
        ("y\n", ["--sensor", "imx708"], "Use --sensor imx219"),
        ("y\n", ["--camera", "1"], "No camera number 1"),
        ("y\n", ["--sensor", "imx999"], "Tuning file not found"),
    ],
)
def test_nothing_is_written_without_consent_or_the_right_camera(record, tmp_path, keys, options, cause):
    assert cause in str(record(keys, *options).exception)
    assert not list(tmp_path.iterdir())


SPOILT = {
    "dark": scene(0).point(lambda level: level // 8),
    "clipped": scene(0).point(lambda level: level * 2),
    "blurred": scene(0).filter(ImageFilter.GaussianBlur(5)),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_shot_is_retaken_unless_the_operator_keeps_it(record, camera, tmp_path, fault):
    camera.upcoming.extend([SPOILT[fault], scene(1), SPOILT[fault]])
    assert record("y\n\n\n\n\nk\nq\n").output.count(f"The shot is {fault}.") == 2
    assert {name: shot["faults"] for name, shot in sidecars(tmp_path).items()} == {
        "sun_visible_frontal_1": [],
        "sun_visible_left_1": [fault],
    }


def test_a_dim_magenta_face_passes_and_a_shaken_one_does_not():
    grey = np.asarray(scene(0).convert("L"))[..., None]
    assert faults(Image.fromarray((grey * [0.4, 0.1, 0.45]).astype(np.uint8)), RecordSettings()) == []
    assert faults(scene(0).filter(ImageFilter.GaussianBlur((7, 0))), RecordSettings()) == ["blurred"]


def test_after_a_power_cut_only_the_lost_shots_are_taken_at_the_same_exposure(record, camera, tmp_path):
    camera.upcoming.extend([*map(scene, range(4)), OSError("power cut")])
    assert "power cut" in str(record().exception)
    folder = tmp_path / "sessions/S01"
    kept = (folder / "sun_visible_frontal_1.jpg").read_bytes()
    (folder / "sun_visible_up_1.json").rename(folder / "sun_visible_up_1.json.0123abcd.tmp")
    (folder / "sun_visible_right_1.jpg").write_bytes(b"")
    assert "Resuming: 2 of 21" in record("", consent=[]).output
    assert len(list(folder.iterdir())) == 2 * 21 + 1
    assert (folder / "sun_visible_frontal_1.jpg").read_bytes() == kept
    assert len({str(shot["exposure"]) for shot in sidecars(tmp_path).values() if shot["spectrum"] == "visible"}) == 1


def test_recording_needs_only_what_a_pi_has(tmp_path):
    script = """
import sys
from tests.capture.picamera2 import Picamera2, scene
Picamera2.upcoming.extend([scene(0)] * 2)
sys.modules["picamera2"] = sys.modules["tests.capture.picamera2"]
ours = {"capture", "facemill", "flows", "pipelines", "storage", "training"}
absent = '''av cv2 cloudpickle dlib duckdb filelock httpx huggingface_hub jinja2 loky matplotlib onnx onnxruntime
pi_heif platformdirs prefect pyarrow scenedetect skimage torch yt_dlp'''
for name in list(sys.modules):
    if name.partition(".")[0] in ours | set(absent.split()):
        del sys.modules[name]
sys.modules.update(dict.fromkeys(absent.split()))
from facemill.cli import main
main()
"""
    arguments = ["capture", "record", tmp_path / "sessions", "--subject", "S01", "--lighting", "sun", *CONSENT]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], input="y\np\n\n\nq\n", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert len(sidecars(tmp_path)) == 1


def test_without_picamera2_the_message_says_how_to_get_it(tmp_path):
    assert "apt install python3-picamera2" in facemill(
        "capture", "record", tmp_path, "--subject", "a", "--lighting", "sun", expect=1
    )
