"""`facemill evaluate sface` on LFW pairs, beside a script on OpenCV's YuNet and SFace in stock onnxruntime.

The script embeds each picture once, in a single-threaded process for each core. Ours is timed as a whole command.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx

from facemill.pipelines.faces.crops import alignment
from facemill.pipelines.faces.runtime import open_session
from facemill.pipelines.registry import MODELS
from facemill.pipelines.workers import allowed_cores
from facemill.training.evaluation.metrics import unit
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.evaluation.protocols import score_pairs

SHARED = Path(__file__).parents[2] / "shared"
LFW = SHARED / "faces" / "lfw_test"


@cache
def stock_models() -> tuple[Any, Any]:
    cv2.setNumThreads(1)
    yunet, sface = (str(SHARED / "models" / MODELS[name].file) for name in ("yunet", "sface"))
    model = onnx.load(sface)
    del model.graph.input[1:]  # it lists its weights as inputs, which OpenCV's runner cannot take at all
    return cv2.FaceDetectorYN.create(yunet, "", (250, 250), 0.5), open_session(model.SerializeToString(), "cpu")


def stock_vector(photo: object) -> Any:
    detector, session = stock_models()
    image: Any = cv2.imread(str(photo))
    faces = detector.detect(image)[1]
    central = faces[np.linalg.norm(faces[:, :2] + faces[:, 2:4] / 2 - 125, axis=1).argmin()]
    crop = cv2.warpAffine(image, alignment(central[4:14].reshape(5, 2)), (112, 112))
    return session.run(None, {"data": cv2.dnn.blobFromImage(crop, swapRB=True)})[0][0]


def script(file: Path) -> float:
    pairs = read_pairs(file, LFW)
    with ProcessPoolExecutor(allowed_cores()) as pool:
        return score_pairs(unit(np.stack(list(pool.map(stock_vector, pairs.photos, chunksize=16)))), pairs).accuracy


def ours(file: Path) -> float:
    command = [sys.executable, "-m", "facemill", "evaluate", "sface", f"--pairs={file}", f"--images={LFW}", "--json"]
    environment = os.environ | {"FACEMILL_MODELS": str(SHARED / "models")}
    return float(
        json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)["accuracy"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take only every so many pairs")
    every = parser.parse_args().every
    lines = (LFW / "pairs.txt").read_text().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "pairs.txt")).write_text("\n".join(lines if every == 1 else lines[1::every]))
        print(f"| {len(lines[1::every]):,} pairs | seconds | accuracy | times ours |\n|---|---|---|---|")
        times = []
        for name, run in (("`facemill evaluate`", ours), ("script", script)):
            start = time.perf_counter()
            accuracy = run(file)
            times.append(time.perf_counter() - start)
            print(f"| {name} | {times[-1]:.1f} | {accuracy:.2%} | {times[-1] / times[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
