"""From faces to vectors: the models that can be tested, and running one over a test's faces."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.faces.crops import TEMPLATE_PX
from facemill.pipelines.faces.embedder import load_embedder
from facemill.pipelines.faces.face import Floats, Image
from facemill.pipelines.faces.settings import Device
from facemill.pipelines.workers import in_order
from facemill.training.evaluation.conditions import AS_IS, Condition
from facemill.training.evaluation.faces import FaceCrops, resized
from facemill.training.evaluation.metrics import unit
from facemill.training.evaluation.projection import FEATURES_FILE, Projection, nearest_projection
from facemill.training.runs import ONNX_FILE, RECORD_FILE, read_record

Embed = Callable[[Image], Floats]
"""From aligned BGR crops, N x side x side x 3, to N vectors."""
_BATCH = 32


def raw_pixels(crops_bgr: Image) -> Floats:
    """An `Embed` that knows nothing of faces: the pixels themselves, less their mean."""
    pixels = crops_bgr.reshape(len(crops_bgr), -1).astype(np.float32)
    centred: Floats = pixels - pixels.mean(1, keepdims=True)
    return centred


class OnnxEncoder:
    """An `Embed` for `sface` or an ONNX file, through a projection if one is given."""

    def __init__(self, name: str, device: Device = "cpu", projection: Projection | None = None) -> None:
        self._embedder, self._projection = load_embedder(name, device), projection
        self.size_px = self._embedder.size_px

    def __call__(self, crops_bgr: Image) -> Floats:
        vectors = self._embedder.embed_all(crops_bgr)
        return self._projection(vectors) if self._projection else vectors


@dataclass(frozen=True)
class LoadedModel:
    encoder: OnnxEncoder
    name: str
    """`sface`, or the file that was taken."""
    run: Path | None
    """The run that made it, if it still lies in that folder."""


def load_model(name: str, resolution_px: int | None = None, device: Device = "cpu") -> LoadedModel:
    """`sface`, a run, an ONNX file or a projection. Of an MSIDA run, the projection that suits `resolution_px`."""
    if name == "sface":
        return LoadedModel(OnnxEncoder(name, device), name, None)
    path = Path(name).expanduser()
    if path.is_dir():
        path = _model_of_run(path, resolution_px)
    if not path.is_file():
        raise UsageError(f"The model '{path}' is neither sface, a run, an ONNX file nor an MSIDA projection.")
    run = path.parent if path.with_name(RECORD_FILE).is_file() else None
    if path.suffix.lower() != ".npz":
        return LoadedModel(OnnxEncoder(str(path), device), str(path), run)
    projection = Projection.load(path)
    if not (features := path.with_name(FEATURES_FILE)).is_file():
        raise UsageError(f"{path} needs its run's {FEATURES_FILE} beside it.")
    return LoadedModel(OnnxEncoder(str(features), device, projection), str(path), run)


def _model_of_run(folder: Path, resolution_px: int | None) -> Path:
    record = read_record(folder)
    if not record.finished:
        raise UsageError(f"The run in {folder} has not finished. Repeat its command to resume it.")
    if record.recipe == "spectral-study":
        raise UsageError(f"{folder} is a spectral study, which leaves no model to test. Its figures are in report.md.")
    return nearest_projection(folder, resolution_px, TEMPLATE_PX) if record.recipe == "msida" else folder / ONNX_FILE


@dataclass(frozen=True)
class BatchEmbedder:
    """Runs a model over the faces of a test, in batches."""

    embed: Embed
    size_px: int = TEMPLATE_PX
    mirror: bool = False
    """Add the vector of each face's mirror image, as insightface does."""
    threads: int = 1
    """Decoding, detection and onnxruntime all let go of the interpreter's lock."""
    progress: Progress = field(default_factory=Progress)

    def vectors(self, faces: FaceCrops, condition: Condition = AS_IS, label: str = "Embedding") -> Floats:
        """A unit vector for each face."""
        self.progress.start(label, len(faces))
        vectors, done = np.empty(0, np.float32), 0
        for batch in self._batches(faces, condition):
            if not done:
                vectors = np.empty((len(faces), batch.shape[1]), np.float32)
            vectors[done : done + len(batch)] = batch
            done += len(batch)
            self.progress.advance(len(batch))
        return vectors

    def _batches(self, faces: FaceCrops, condition: Condition) -> Iterator[Floats]:
        def read(start: int) -> Floats:
            places = range(start, min(start + _BATCH, len(faces)))
            crops = np.stack([resized(condition.apply(faces.crop(place), place), self.size_px) for place in places])
            vectors = self.embed(crops) + (self.embed(crops[:, :, ::-1].copy()) if self.mirror else 0)
            if not np.isfinite(vectors).all():
                raise FacemillError("The model gives vectors that are not numbers.")
            return unit(vectors)

        starts = range(0, len(faces), _BATCH)
        if self.threads == 1:  # torch's modes, such as no_grad, belong to the caller's thread
            yield from map(read, starts)
            return
        faces.crop(0)  # the detector is chosen, fetched and loaded by one thread
        with ThreadPoolExecutor(self.threads) as pool:
            yield from in_order(lambda start: pool.submit(read, start), starts, 2 * self.threads)
