"""Generated people, and a small ONNX model that tells them apart."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from facemill.common.progress import Progress
from facemill.pipelines.photos.importer import import_photos
from facemill.pipelines.workers import Inline
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset


def write_people(root, people=6, each=3):
    """Folders of 112 px pictures, and a pairs.txt of two folds. Returns that file."""
    rng = np.random.default_rng(0)
    names = [f"Person_{letter}" for letter in "ABCDEFGHIJKL"[:people]]
    for name in names:
        (root / name).mkdir(parents=True)
        pattern = cv2.resize(rng.uniform(30, 220, (14, 14, 3)), (112, 112), interpolation=cv2.INTER_NEAREST)
        for number in range(1, each + 1):
            picture = (pattern + rng.normal(0, 6, pattern.shape)).clip(0, 255).astype(np.uint8)
            cv2.imwrite(str(root / name / f"{name}_{number:04d}.jpg"), picture)
    lines = [f"2\t{people}"]
    for fold in (1, 2):
        lines += [f"{name}\t{fold}\t{fold + 1}" for name in names]
        lines += [f"{name}\t{fold}\t{names[at - fold]}\t3" for at, name in enumerate(names)]
    (root / "pairs.txt").write_text("\n".join(lines) + "\n")
    return root / "pairs.txt"


def write_model(path):
    """Its layers are `map` (8 x 14 x 14), `fc` and `relu` (32 each), and `vector` (16)."""
    rng = np.random.default_rng(0)
    weights = {
        "half": np.array(127.5),
        "kernel": rng.normal(size=(8, 3, 8, 8)) / 10 + rng.normal(size=(8, 3, 1, 1)),
        "wide": rng.normal(size=(8 * 14 * 14, 32)) / 1e4,
        "narrow": rng.normal(size=(32, 16)),
    }
    nodes = [
        helper.make_node("Sub", ["image", "half"], ["centred"]),
        helper.make_node("Conv", ["centred", "kernel"], ["map"], strides=[8, 8]),
        helper.make_node("Flatten", ["map"], ["flat"]),
        helper.make_node("MatMul", ["flat", "wide"], ["fc"]),
        helper.make_node("Relu", ["fc"], ["relu"]),
        helper.make_node("MatMul", ["relu", "narrow"], ["vector"]),
    ]
    graph = helper.make_graph(
        nodes,
        "patterns",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 112, 112])],
        [helper.make_tensor_value_info("vector", TensorProto.FLOAT, [1, 16])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


class InThisProcess:
    def map(self, tasks, progress):
        return (task.run(Inline(), progress) for task in tasks)


def import_people(folder, dataset, **settings):
    given = load_settings(None, {"photos.aligned": True, "dataset.validation_share": 0} | settings)
    import_photos(folder, Dataset(dataset), given, given.photos, InThisProcess(), Progress())
    return str(dataset)
