"""Plug-ins as a user writes them: a file in the working folder."""

import hashlib
import json
import pickle
import subprocess
import sys
import uuid
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import facemill
from facemill.common.errors import FacemillError, UsageError
from facemill.demo import FPS, scene, talking, write_video
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.plugins import Plugin, PluginError
from facemill.pipelines.faces.settings import PluginSettings
from facemill.pipelines.photos.regions import POINTS_KEY
from facemill.storage.dataset import Dataset
from tests.capture.support import plain_folder
from tests.photos.support import DLIB_MODELS, InProcess, photo_folder, portrait, put

MINE = """
import os
import sys

import numpy as np


def first_second(face):
    return "late" if face.time_s > 1 else None

def large(face):
    return "large" if face.face_px > 150 else None

def no_infrared(face):
    return "infrared" if face.spectrum == "infrared" else None

def seen(face):
    red, _, blue = face.image[40:90, 40:70].mean((0, 1))
    return {"yaw": face.yaw_deg, "warm": red > blue, "side": len(face.image), "unknown": np.nan}

def broken(face):
    return 1 / 0

def exits(face):
    sys.exit(3)

def crashes(face):
    os._exit(1)

def boolean(face):
    return face.yaw_deg > 60

def early(face):
    return face.identity_id

def vector(face):
    return {"embedding": [0.1, 0.2]}


class Detector:
    def __init__(self):
        from facemill.pipelines.faces.detectors import load_detector

        self.model = load_detector("yuface")

    def __call__(self, image):
        for face in self.model.detect(image[:, :, ::-1], 0.3):
            yield face.box_xyxy, face.landmarks, face.confidence


def colour(image):
    return image.mean((0, 1))

colour.same_person_cosine = 0.9
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The name of a module that lies in the working folder, which is not on `sys.path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path(f"{(name := f'mine_{uuid.uuid4().hex[:8]}')}.py").write_text(MINE)
    return name


@pytest.fixture
def photos(tmp_path):
    put(tmp_path / "photos/bo/large.jpg", portrait().resize((500, 500)))
    return photo_folder(tmp_path / "photos", {"ann": [1, 2]})


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "talk.mp4", (scene(0, (talking(0, n / FPS), 140, 0, 360)) for n in range(3 * FPS)))
    return "talk.mp4"


def in_process(*_):
    return nullcontext(InProcess())


def drops(location):
    return {(drop.reason, drop.setting): drop.count for drop in Dataset(location).head().manifest.funnel.drops}


def test_the_script_takes_all_four_kinds_from_the_working_folder_to_its_workers(mine, video):
    options = {"filter": "first_second", "values": "seen", "detector": "Detector", "embedder": "colour"}
    command = [Path(sys.executable).with_name("facemill"), "build", video, "--dataset", "faces", "--workers", "1"]
    subprocess.run([*command, *(f"--{option}={mine}:{name}" for option, name in options.items())], check=True)
    head = Dataset("faces").head()
    rows = head.samples().to_pylist()
    assert rows and drops("faces")["late", f"{mine}:first_second"] > 0
    for row in rows:
        assert row["time_s"] <= 1
        assert json.loads(row["details"])["values"] == {
            "yaw": row["yaw_deg"],
            "warm": True,
            "side": 112,
            "unknown": None,
        }
    sha256 = hashlib.sha256(MINE.encode()).hexdigest()
    assert {use.name: use.sha256 for use in head.manifest.models.values()} == {
        f"{mine}:{name}": sha256 for name in options.values()
    }
    assert [len(vector) for vector in head.tracklets()["vector"].to_pylist()] == [3 * 2]


def test_a_photo_filter_is_remembered_follows_its_edits_and_can_be_taken_off(mine, photos):
    def imported(**options):
        facemill.import_photos(photos, "faces", runner=in_process, **options)
        return Dataset("faces").head().manifest.samples

    assert imported(filters=[f"{mine}:large"]) == 2
    assert drops("faces") == {("large", f"{mine}:large"): 1}
    put(photos / "bo/other.jpg", portrait(3).resize((500, 500)))
    assert imported() == 2
    Path(f"{mine}.py").write_text(MINE.replace("face_px > 150", "face_px > 1500"))
    assert imported(filters=[f"{mine}:large"]) == 4
    Path(f"{mine}.py").write_text(MINE)
    assert imported(filters=[sys.modules[mine].large]) == 2
    Path(f"{mine}.py").unlink()
    assert imported(filters=[]) == 4


def test_a_dropped_capture_does_not_borrow_another_s_face_and_values_join_its_details(mine, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEMILL_MODELS", DLIB_MODELS)
    rows = (
        f"{n}.jpg,S1,{spectrum},frontal,form,research,2999-12-31" for n, spectrum in enumerate(("visible", "infrared"))
    )
    plugins = {"filters": f"{mine}:no_infrared", "values": f"{mine}:seen", "runner": in_process}
    folder = plain_folder(tmp_path / "captures", *rows)
    facemill.ingest_captures(folder, "faces", settings={"capture": {"borrow_landmarks": True}}, **plugins)
    samples = Dataset("faces").head().samples().to_pylist()
    assert {sample["spectrum"] for sample in samples} == {"visible"}
    assert {"values", POINTS_KEY} <= json.loads(samples[0]["details"]).keys()
    assert drops("faces") == {("infrared", f"{mine}:no_infrared"): 1}


@pytest.mark.parametrize(
    ("option", "name", "told"),
    [
        ("filters", "exits", "SystemExit: 3"),
        ("filters", "boolean", "returned False. It must return a reason"),
        ("filters", "early", "no identity_id yet"),
        ("values", "vector", "must return a dict from names to numbers"),
        ("detector", "colour", "must return a list of"),
        ("detector", "broken", "ZeroDivisionError"),
    ],
)
def test_a_fault_is_the_plug_in_s_and_no_photo_is_blamed(mine, photos, option, name, told):
    with pytest.raises(PluginError, match=f"(?s){mine}:{name} .*{told}"):
        facemill.import_photos(photos, "faces", runner=in_process, **{option: f"{mine}:{name}"})
    assert Dataset("faces").head().sources() == {}


@pytest.mark.parametrize(
    ("name", "told"), [("broken", r'\.py", line \d+, in broken\s+return 1 / 0'), ("crashes", "crashed")]
)
def test_a_fault_in_a_worker_comes_back_and_no_video_is_blamed(mine, video, name, told):
    with pytest.raises(PluginError, match=told) as caught:
        facemill.build(video, "faces", filters=[f"{mine}:{name}"], workers=1)
    assert f"{mine}:{name}" in str(caught.value) and Dataset("faces").head().sources() == {}


def test_a_process_that_works_in_another_folder_finds_the_module(mine, tmp_path):
    """As a Dask worker does."""
    code = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.ones((2, 2, 3))))"
    sent = pickle.dumps(Plugin.find("embedder", f"{mine}:colour"))
    run = partial(subprocess.run, [sys.executable, "-c", code], input=sent, cwd=tmp_path.parent, capture_output=True)
    assert run().stdout.strip() == b"[1. 1. 1.]"
    Path(f"{mine}.py").write_text(MINE + "# another version")
    assert b"is not what the run began with" in run().stderr


def test_a_name_that_leads_nowhere_is_refused_before_any_work(mine):
    Path("needy.py").write_text("import absent_library")
    for name, kind, told in [
        ("absent:f", UsageError, "no module absent is installed or lies in"),
        (f"{mine}:absent", UsageError, "names no function"),
        (f"{mine}:np", UsageError, "names no function"),
        ("needy:f", PluginError, "No module named 'absent_library'"),
    ]:
        with pytest.raises(kind, match=told):
            Plugin.find("filter", name)


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ("__main__:f", "file of its own"),
        (lambda face: None, "file of its own"),
        ("mine.f", "module:name"),
        (3, "module:name"),
    ],
)
def test_what_workers_could_not_import_is_explained(given, told):
    with pytest.raises(ValueError, match=told):
        PluginSettings(filters=[given])


def test_an_embedder_states_its_threshold_and_is_given_rgb(mine):
    embedder = load_embedder(Plugin.find("embedder", f"{mine}:colour"))
    assert embedder.embed(np.full((64, 64, 3), (9, 0, 0), np.uint8)).tolist() == [0, 0, 1] and embedder.threshold == 0.9
    with pytest.raises(UsageError, match="same_person_cosine"):
        load_embedder(Plugin.find("embedder", f"{mine}:broken"))


def test_a_dataset_does_not_take_an_edited_detector_unasked(mine, photos):
    facemill.import_photos(photos, "faces", runner=in_process, detector=f"{mine}:Detector")
    Path(f"{mine}.py").write_text(MINE + "# another version")
    put(photos / "ann/new.jpg", 5)
    with pytest.raises(FacemillError, match=r"has changed\. Name it with --detector"):
        facemill.import_photos(photos, "faces", runner=in_process)
