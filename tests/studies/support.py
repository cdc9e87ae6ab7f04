"""A tiny timm model in a folder, and a dataset in the form of the infrared study's."""

import json

import cv2
import numpy as np

from facemill.pipelines.faces.crops import TEMPLATE
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance, Source
from facemill.storage.staging import Stage
from tests.support import commit_staged

TINY = "timm/test_resnet.r160_in1k"
POSES = ("frontal", "frontal", "left", "right")


def write_timm_weights(folder, name=TINY):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    name = name.removeprefix("timm/")
    save_file(timm.create_model(name).state_dict(), folder / f"{name}.safetensors")
    return folder


def face_points():
    """68 points in dlib's order, on the 112 px template."""

    def arc(x, y, across, down, start, end, count):
        turn = np.radians(np.linspace(start, end, count))
        return np.c_[x + across * np.cos(turn), y + down * np.sin(turn)]

    brows = [arc(x, 44, 12, 4, 180, 360, 5) for x in (38, 74)]
    nose = [np.linspace((56, 50), (56, 70), 4), np.linspace((48, 76), (64, 76), 5)]
    eyes = [arc(x, 52, 8, 3, 180, 480, 6) for x in (38, 74)]
    lips = [arc(56, 90, 15, 5, 180, 510, 12), arc(56, 90, 11, 2, 180, 495, 8)]
    return np.vstack([arc(56, 52, 34, 56, 180, 0, 17), *brows, *nose, *eyes, *lips])


def make_captures(location, people=6, spectra=("visible", "infrared")):
    """People differ in the colour of the nose, and only in `infrared`: every other spectrum is noise."""
    rng, dataset = np.random.default_rng(0), Dataset(location)
    face, sources, samples = Face(np.array([22.0, 16, 90, 108]), TEMPLATE + 0.5, 0.9), [], []
    for person, spectrum, shot in np.ndindex(people, len(spectra), len(POSES)):
        image = rng.normal(120, 3, (112, 112, 3)).astype(np.uint8)
        if spectra[spectrum] == "infrared":
            cv2.circle(image, (56, 68), 12, [255 * ((person + 1) >> bit & 1) for bit in range(3)], -1)
        source_id = f"{len(sources):016x}"
        sources.append(Source(source_id=source_id, kind="capture", origin=f"/captures/{source_id}.jpg"))
        for sample in face_samples(ArrayPicture(image), face, CropSettings(kinds="square,wide", box_px=96)):
            sample.source_id, sample.tracklet_id, sample.identity_id = source_id, source_id, f"p{person}"
            sample.key, sample.spectrum, sample.pose = f"{source_id}-{sample.crop}", spectra[spectrum], POSES[shot]
            sample.lighting = "shade" if person % 3 == 0 else "sun"
            sample.details = json.dumps({"landmarks68": face_points().ravel().tolist()})
            samples.append(sample)
    stage = Stage(dataset, "captures", Provenance(operation="build"))
    commit_staged(dataset, [stage.finish(sources, stage.keep(samples))])
    return dataset.location
