"""The real build, import and erasure over stand-in videos: each byte of a file is a shot of three seconds."""

import hashlib
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from facemill.common.progress import Progress
from facemill.pipelines.faces.crops import TEMPLATE, encode_jpeg
from facemill.pipelines.photos.importer import import_photos
from facemill.pipelines.variants.augment import augment
from facemill.pipelines.video import build as building
from facemill.pipelines.video.fingerprint import FrameHash, fingerprint_fields
from facemill.pipelines.video.job import VideoJob
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from facemill.storage.tracklet import Tracklet
from tests.photos.support import InProcess
from tests.steward.support import BLANK

_PICTURE = encode_jpeg(np.full((24, 24, 3), 128, np.uint8), 90)
_SAMPLE = replace(BLANK, image=_PICTURE, width=24, height=24, landmarks=TEMPLATE.ravel().tolist())
_SAMPLE.transform = [1.0, 0, 0, 0, 1, 0]
FACE_PX = (50, 70, 90)
"""Of each shot's three samples, so the default of 64 keeps two."""


def id_of(content):
    return hashlib.sha256(content).hexdigest()[:16]


class StandInJob(VideoJob):
    """A file that holds a `!` is corrupt."""

    def run(self, context):
        content, id_ = self.path.read_bytes(), self.source.source_id
        if b"!" in content:
            return context.stage.finish([self.source.model_copy(update={"outcome": "failed", "reason": "corrupt"})])
        samples = [
            replace(
                _SAMPLE,
                key=f"{id_}-{shot}-{second}-{crop}",
                source_id=id_,
                shot=shot,
                time_s=3.0 * shot + second,
                crop=crop,
                tracklet_id=f"{id_}-t{shot}",
                identity_id=f"{id_}-{chr(who)}",
            )
            for shot, who in enumerate(content)
            for second, face_px in enumerate(FACE_PX)
            for crop in self.recipe.crops.kinds
            if face_px >= self.recipe.video.min_face_px
        ]
        tracklets = [Tracklet(tracklet_id=f"{id_}-t{n}", start_s=3 * n, end_s=3 * n + 2.8) for n in range(len(content))]
        hashes = [
            FrameHash(3 * shot + 0.2, *map(int, np.random.default_rng(who).integers(1, 2**64, 2, np.uint64)))
            for shot, who in enumerate(content)
        ]
        source = self.source.model_copy(update=fingerprint_fields(hashes))
        return context.stage.finish([source], context.stage.keep(samples), tracklets=tracklets)


class Cancelled(InProcess):
    """Ctrl-C once every job is staged."""

    def map(self, tasks, progress):
        list(super().map(tasks, progress))
        raise KeyboardInterrupt


class Studio:
    def __init__(self, root, monkeypatch):
        self.videos, self.photos, self.dataset = root / "videos", root / "photos", Dataset(root / "faces")
        self.videos.mkdir()
        monkeypatch.setattr(building, "VideoJob", StandInJob)

    def film(self, name, content):
        (path := self.videos / name).write_bytes(content)
        return path

    def photograph(self, *names):
        """Each name's number, if it has one, decides the picture."""
        for name in names:
            seed = int("".join(filter(str.isdigit, name.rpartition("/")[2])) or 0)
            (path := self.photos / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), np.random.default_rng(seed).integers(0, 255, (20, 20, 3), np.uint8))

    def build(self, *paths, executor=None, rebuild=False, **given):
        chosen = _settings(given)
        return building.build(
            paths or [self.videos], self.dataset, chosen, executor or InProcess(), Progress(), rebuild
        )

    def import_(self, folder=None, executor=None, **given):
        chosen = _settings(given)
        return import_photos(
            folder or self.photos, self.dataset, chosen, chosen.photos, executor or InProcess(), Progress()
        )

    def augment(self, **given):
        chosen = _settings(given)
        return augment(self.dataset, chosen, chosen.variants, InProcess(), Progress())

    def counts(self):
        return dict(Counter(self.dataset.head().samples(["source_id"])["source_id"].to_pylist()))

    def people(self):
        """The names in the ledger, label and split of each photo, by its number."""
        head = self.dataset.head()
        sources = head.sources()
        return {
            int("".join(filter(str.isdigit, source.origin.rpartition("/")[2]))): (
                source.person,
                row["identity_id"],
                row["split"],
            )
            for row in head.samples().to_pylist()
            if (source := sources[row["source_id"]]).kind == "photo"
        }


def _settings(given):
    return load_settings(None, {key.replace("__", "."): value for key, value in given.items()})
