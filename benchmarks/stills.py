"""`import`, `augment` and `capture ingest`, each beside the plain script that a user would write on the same libraries.

facemill is timed as a whole command, from its start to its commit. A script is timed without its start, and writes
loose JPEG files. The faces are those of `lfw_test`, on which no setting was chosen. The full-size stills are those
photos enlarged to 3280x2464, with a magenta cast and sensor noise. Needs the dev dependencies and about 1 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import cv2
import dlib
import numpy as np
from PIL import Image
from skimage.transform import SimilarityTransform

from benchmarks.video import compile_facemill
from facemill.pipelines.faces.crops import TEMPLATE
from facemill.pipelines.photos.labels import SPECTRA
from facemill.pipelines.registry import locate

SHARED = Path(__file__).parents[2] / "shared"
LFW = sorted((SHARED / "faces/lfw_test").glob("*/*.jpg"))
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]


def central(detector: cv2.FaceDetectorYN, image: np.ndarray) -> np.ndarray | None:
    """OpenCV's detector on a picture of at most 640 px, as it finds no 1,200 px face."""
    scale = min(1, 640 / max(image.shape))
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else image
    detector.setInputSize(small.shape[1::-1])
    if (faces := detector.detect(small)[1]) is None:
        return None
    centre = np.array(small.shape[1::-1]) / 2
    return min(faces, key=lambda face: np.linalg.norm(face[:2] + face[2:4] / 2 - centre)) / scale


def aligned(image: np.ndarray, face: np.ndarray) -> np.ndarray:
    transform = SimilarityTransform.from_estimate(face[4:14].reshape(5, 2), TEMPLATE)
    return cv2.warpAffine(image, transform.params[:2], (112, 112))


def plain_import(folder: Path, out: Path) -> None:
    detector = cv2.FaceDetectorYN.create(str(locate("yunet")), "", (320, 320), 0.6)
    for number, path in enumerate(sorted(folder.glob("*/*.jpg"))):
        image = cv2.imread(path)
        if (face := central(detector, image)) is not None:
            cv2.imwrite(out / f"{number}.jpg", aligned(image, face), JPEG)


def plain_variants(folder: Path, out: Path) -> None:
    rng = np.random.default_rng(0)
    for path in sorted(folder.glob("*.jpg")):
        image = Image.open(path)
        levels = np.asarray(image) / 255
        light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
        stops = rng.uniform(4, 8)
        electrons = rng.poisson(light * 4000 / 2**stops) + rng.normal(0, rng.uniform(1.5, 4), light.shape)
        light = np.clip(electrons / 4000 * 2 ** (stops * rng.uniform(0.3, 0.8)), 0, 1)
        levels = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
        Image.fromarray(np.rint(levels * 255).astype(np.uint8)).save(out / f"{path.stem}-dark.jpg", quality=95)
        for side in (16, 32, 48):
            image.resize((side, side)).resize(image.size).save(out / f"{path.stem}-{side}.jpg", quality=95)


def plain_ingest(folder: Path, out: Path) -> None:
    detector = cv2.FaceDetectorYN.create(str(locate("yunet")), "", (320, 320), 0.6)
    predictor = dlib.shape_predictor(str(locate("dlib68")))
    for path in sorted(folder.glob("*.jpg")):
        image = cv2.imread(path)
        if (face := central(detector, image)) is None:
            continue
        x, y, width, height = face[:4].astype(int).tolist()
        shape = predictor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), dlib.rectangle(x, y, x + width, y + height))
        np.save(out / f"{path.stem}.npy", [(point.x, point.y) for point in shape.parts()])
        cv2.imwrite(out / f"{path.stem}-aligned.jpg", aligned(image, face), JPEG)
        side = max(width, height)
        for name, size in {"tight": (width, height), "square": (side, side), "wide": (int(side * 1.15),) * 2}.items():
            left, top = max(0, x + (width - size[0]) // 2), max(0, y + (height - size[1]) // 2)
            crop = image[top : top + size[1], left : left + size[0]]
            beside, below = ((max(size) - length) // 2 for length in size)
            crop = cv2.copyMakeBorder(crop, below, below, beside, beside, cv2.BORDER_CONSTANT)
            cv2.imwrite(
                out / f"{path.stem}-{name}.jpg", cv2.resize(crop, (224, 224), interpolation=cv2.INTER_AREA), JPEG
            )


def write_photos(folder: Path, count: int) -> None:
    """Past the end of the set, the photos come again with other bytes after their end, as other people's."""
    for number, path in enumerate(islice(cycle(LFW), count)):
        person = folder / f"{path.parent.name}_{number // len(LFW)}"
        person.mkdir(parents=True, exist_ok=True)
        (person / path.name).write_bytes(path.read_bytes() + str(number).encode())


def write_stills(folder: Path, count: int, subjects: int = 20) -> None:
    """Each subject's shots take the three spectra in turn."""
    folder.mkdir()
    noise = np.random.default_rng(0).normal(0, 4, (2464, 3280, 3)).astype(np.int8)
    magenta = np.outer([1.0, 0.45, 1.05], [0.2, 0.4, 0.4])
    rows, jpegs = ["file,subject,spectrum,pose,consent_reference,consent_scope,consent_expires"], []
    for path in LFW[::50][: min(count, 20)]:
        large = cv2.resize(
            cv2.transform(cv2.imread(path), magenta)[31:219], (3280, 2464), interpolation=cv2.INTER_CUBIC
        )
        jpegs.append(cv2.imencode(".jpg", cv2.add(large, noise, dtype=cv2.CV_8U), [cv2.IMWRITE_JPEG_QUALITY, 95])[1])
    for number, jpeg in enumerate(islice(cycle(jpegs), count)):
        (folder / f"{number}.jpg").write_bytes(jpeg.tobytes() + str(number).encode())
        spectrum = SPECTRA[number // subjects % len(SPECTRA)]
        rows.append(f"{number}.jpg,s{number % subjects},{spectrum},frontal,form 1,research,2999-01-01")
    (folder / "shots.csv").write_text("\n".join(rows))


def seconds(work: Callable[[], object]) -> float:
    os.sync()  # so that neither side waits for the other's files to reach the disk
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(job: str, script: Callable[[Path], None], out: Path, *arguments: object) -> None:
    out.mkdir()
    command = [sys.executable, "-m", "facemill", *map(str, arguments)]
    plain_s = seconds(partial(script, out))
    ours_s = seconds(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))
    print(f"| {job} | {plain_s:.1f} | {ours_s:.1f} | {plain_s / ours_s:.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=4000)
    parser.add_argument("--stills", type=int, default=200)
    options = parser.parse_args()
    compile_facemill()
    spec = find_spec("face_recognition_models")
    dlib_models = [str(Path(spec.origin).parent / "models")] if spec and spec.origin else []
    os.environ["FACEMILL_MODELS"] = os.pathsep.join([str(SHARED / "models"), *dlib_models])
    print("| job | plain script, s | facemill, s | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        photos, stills, crops, dataset = (Path(scratch, name) for name in ("photos", "stills", "crops", "dataset"))
        write_photos(photos, options.photos)
        write_stills(stills, options.stills)
        compare(
            f"import {options.photos:,} photos",
            partial(plain_import, photos),
            crops,
            "import",
            photos,
            "--dataset",
            dataset,
        )
        compare(
            f"a dark and three small variants of {options.photos:,} crops",
            partial(plain_variants, crops),
            Path(scratch, "variants"),
            *("augment", dataset, "--low-light", "--low-res", "16,32,48"),
        )
        compare(
            f"ingest {options.stills:,} stills of 3280x2464",
            partial(plain_ingest, stills),
            Path(scratch, "ingested"),
            *("capture", "ingest", stills, "--dataset", Path(scratch, "captures")),
        )


if __name__ == "__main__":
    main()
