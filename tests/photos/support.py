"""Photos made from one public-domain portrait, and ways to take them in within the test's own process."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from facemill.common.progress import Progress
from facemill.pipelines.photos.importer import import_photos
from facemill.pipelines.workers import Inline
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset

DLIB_MODELS = str(Path(find_spec("face_recognition_models").origin).parent / "models")
EYES = np.array([[103.5, 101.5], [147.0, 104.0]])
"""Where the eyes are in `portrait`."""


class InProcess:
    def __init__(self, workers=None):
        self.workers = workers or Inline()

    def map(self, tasks, progress):
        return (task.run(self.workers, progress) for task in tasks)


@cache
def _astronaut():
    return data.astronaut()[:250, 100:350]


def portrait(seed=0):
    """250 px square, with the face on the centre. Each seed gives other pixels."""
    noise = np.random.default_rng(seed).integers(-3, 4, (250, 250, 1))
    return Image.fromarray((_astronaut() + noise).clip(0, 255).astype(np.uint8))


def put(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (portrait(picture) if isinstance(picture, int) else picture).save(path, **options)
    return path


def photo_folder(root, seeds_by_person):
    for person, seeds in seeds_by_person.items():
        for seed in seeds:
            put(root / person / f"{seed}.jpg", seed)
    return root


def run_import(folder, location, workers=None, **photos):
    settings = load_settings(None, {f"photos.{key}": value for key, value in photos.items()})
    return import_photos(folder, Dataset(location), settings, settings.photos, InProcess(workers), Progress())


def rows(location):
    """Each sample, with the `person` and file `name` that the ledger has for it."""
    head = Dataset(location).head()
    sources = head.sources()
    return [
        row | {"person": sources[row["source_id"]].person, "name": Path(sources[row["source_id"]].origin).name}
        for row in head.samples().to_pylist()
    ]


def labels(location):
    return {row["name"]: row["identity_id"] for row in rows(location)}
