"""Tiny models and datasets."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from facemill.pipelines.faces.crops import TEMPLATE, encode_jpeg
from facemill.pipelines.faces.face import Face
from facemill.pipelines.faces.picture import ArrayPicture
from facemill.pipelines.faces.samples import face_samples
from facemill.pipelines.faces.settings import CropSettings
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from facemill.storage.records import Provenance, Source
from facemill.storage.staging import Stage
from tests.support import commit_staged

torch.set_num_threads(1)

TINY = {
    "encoder": {"size_px": 16, "patch_px": 4, "width": 16, "depth": 1, "heads": 2},
    "contrastive": {"epochs": 2, "batch_size": 8},
    "finetune": {"epochs": 2, "batch_size": 8},
    "defface": {"epochs": 2, "batch_size": 8, "size_px": 32, "width": 8, "blocks": [0, 1, 0]},
    "diu": {"epochs": 2, "batch_size": 8},
}
KEYS = {f"train.{section}.{key}": value for section, values in TINY.items() for key, value in values.items()}
KEYS |= {"train.preset": "small", "train.device": "cpu"}


def tiny(**changes):
    """Training settings; `diu__blocks=1` sets `train.diu.blocks`."""
    return load_settings(None, KEYS | {f"train.{k.replace('__', '.')}": v for k, v in changes.items()}).train


def tiny_options(**changes):
    keys = KEYS | {f"train.{key.replace('__', '.')}": value for key, value in changes.items()}
    return [f"--set={key}={value}" for key, value in keys.items()]


def two_spectra(location, splits=("train",) * 6 + ("validation",) * 3 + ("test",)):
    """A person for each split named: a pattern, thrice in each of two tracklets, of which the second is infrared."""
    dataset, rng, staged = Dataset(location), np.random.default_rng(0), []
    face = Face(np.array([22.0, 16, 90, 108]), TEMPLATE + 0.5, 0.9)
    (blank,) = face_samples(ArrayPicture(np.zeros((112, 112, 3), np.uint8)), face, CropSettings())
    for person, split in enumerate(splits):
        id_, pattern, samples = f"{person:016x}", rng.uniform(30, 220, (4, 4, 3)), []
        for number in range(6):
            infrared = number >= 3
            seen = (pattern[..., [2, 2, 2]] if infrared else pattern) + rng.normal(0, 15, pattern.shape)
            labels = {"key": f"{id_}-{number}", "source_id": id_, "identity_id": f"{id_}-p"}
            labels |= {"tracklet_id": f"{id_}-t{infrared:d}", "spectrum": "infrared" if infrared else "visible"}
            image = encode_jpeg(cv2.resize(seen, (112, 112)).clip(0, 255).astype(np.uint8), 95)
            samples.append(replace(blank, image=image, details=f'{{"camera": {infrared:d}}}', **labels))
        stage = Stage(dataset, id_, Provenance(operation="build"))
        source = Source(source_id=id_, kind="capture", origin=id_, split=split, licence="CC0")
        staged.append(stage.finish([source], stage.keep(samples)))
    commit_staged(dataset, staged)
    return dataset


def write_residual_onnx(path, activation="PRelu"):
    """A model in insightface's manner: input from -1 to 1, a batch of one, a stem and two residual blocks."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(operator, *inputs, **attributes):
        names = []
        for given in inputs:
            if not isinstance(given, str):
                array = given.astype(np.float32) if given.dtype.kind == "f" else given
                weights.append(numpy_helper.from_array(array, given := f"w{len(weights)}"))
            names.append(given)
        nodes.append(helper.make_node(operator, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, inputs, stride=1):
        return add(
            "Conv", x, rng.normal(0, 0.2, (8, inputs, 3, 3)), rng.normal(0, 0.1, 8), pads=[1] * 4, strides=[stride] * 2
        )

    def bend(x):
        return add("PRelu", x, rng.uniform(0, 0.5, (8, 1, 1))) if activation == "PRelu" else add(activation, x)

    x = bend(conv("input.1", 3, stride=2))
    for _ in range(2):
        normalised = add("BatchNormalization", x, *rng.uniform(0.5, 1, (4, 8)))
        x = add("Add", conv(bend(conv(normalised, 8)), 8), x)
    x = add("Gemm", add("Reshape", x, np.array([1, -1])), rng.normal(0, 0.1, (16, 8 * 8 * 8)), transB=1)
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in (("input.1", [1, 3, 16, 16]), (x, [1, 16]))
    ]
    graph = helper.make_graph(nodes, "residual", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return str(path)
