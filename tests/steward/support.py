"""Datasets whose every picture can be searched for, and ways to stop a writer between any two of its writes."""

import hashlib
import io
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from facemill.storage.records import Provenance, Source
from facemill.storage.sample import Sample
from facemill.storage.staging import Stage
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.decisions import decide
from facemill.storage.steward.erase import erase
from facemill.storage.steward.plan import plan_erasure
from facemill.storage.store import LocalStore
from tests.support import commit_staged

A, B, C, D = (letter * 16 for letter in "abcd")
_NUMBERS = ["confidence", "face_px", "sharpness", "exposure", "dynamic_range", "yaw_deg", "pitch_deg", "roll_deg"]
BLANK = Sample(
    image=b"",
    crop="aligned",
    pose="frontal",
    box_xyxy=[0, 0, 9, 9],
    landmarks=[],
    transform=[],
    **dict.fromkeys([*_NUMBERS, "padded_share", "width", "height"], 1),
)


def picture(key):
    """Stands in for a JPEG: bytes that belong to this sample alone."""
    return b"\xff\xd8" + hashlib.sha512(key.encode()).digest() + b"\xff\xd9"


def fingerprint(seed):
    return np.random.default_rng(seed).bytes(16 * 20)


def faces(source_id, people=("p0", "p0", "p1"), crops=("aligned",), label="{source_id}-{person}"):
    """A tracklet of two moments for each entry in `people`."""
    return [
        replace(
            BLANK,
            key=(key := f"{source_id}-t{tracklet}-{second}-{crop}"),
            image=picture(key),
            crop=crop,
            box_xyxy=[10 * tracklet, 0, 10 * tracklet + 9, 9],
            source_id=source_id,
            time_s=float(second),
            tracklet_id=f"{source_id}-t{tracklet}",
            identity_id=label.format(source_id=source_id, person=person),
        )
        for tracklet, person in enumerate(people)
        for second in range(2)
        for crop in crops
    ]


def stage(dataset, source_id, samples=None, **fields):
    work = Stage(dataset, source_id, Provenance(operation="build"))
    samples = faces(source_id) if samples is None else samples
    facts = {"source_id": source_id, "kind": "video", "origin": f"/videos/{source_id}.mp4", "licence": "CC0"}
    return work.finish([Source(**facts | fields)], work.keep(samples[:3]) + work.keep(samples[3:]))


def add(dataset, source_id, samples=None, shard_mb=64, **fields):
    return commit_staged(dataset, [stage(dataset, source_id, samples, **fields)], shard_mb=shard_mb)


def add_still(dataset, source_id, person, identity, kind="photo", **fields):
    facts = {"kind": kind, "person": person, "group": identity, "origin": f"/stills/{person}/{source_id}.jpg"}
    return add(dataset, source_id, faces(source_id, [identity], label="{person}"), **facts | fields)


def stage_variants(dataset, planned=None):
    parents = (planned or dataset.head().samples()).select(
        ["key", "source_id", "tracklet_id", "identity_id", "variant", "time_s", "box_xyxy"]
    )
    work = Stage(dataset, "variants", Provenance(operation="augment"))
    made = [
        replace(BLANK, **row | {"key": key, "variant": "dark"}, parent_key=row["key"], image=picture(key))
        for row in parents.to_pylist()
        if row["variant"] == "original" and (key := f"{row['key']}-dark")
    ]
    return work.finish([], work.keep(made))


def leave_unsealed(dataset, source_id):
    """What a job leaves if it is killed while sealing its work."""
    with interrupted(kill_at=1):
        stage(dataset, source_id)


def augment(dataset):
    return commit_staged(dataset, [stage_variants(dataset)])


def correct(dataset, action, *targets, why=""):
    decide(dataset.snapshot(), action, targets, "kim", why)
    return apply_decisions(dataset, "kim")


def erase_now(dataset, why="", **request):
    return erase(plan_erasure(dataset, **request), "kim", why)


def column(dataset, name):
    """A column of the newest snapshot, by key."""
    rows = dataset.head().samples(["key", name]).to_pydict()
    return dict(zip(rows["key"], rows[name], strict=True))


def keys(dataset, start=""):
    return {key for key in column(dataset, "split") if key.startswith(start)}


def traces(dataset, keys=(), names=()):
    """Each path, and each file's bytes or unpacked table, that shows one of these pictures or names."""
    found = []
    for path in dataset.store.sizes(""):
        data = text = dataset.store.read(path)
        if path.endswith(".parquet"):
            text = str(pq.read_table(io.BytesIO(data)).to_pydict()).encode()
        found += [(path, key) for key in keys if picture(key) in data]
        found += [(path, name) for name in names if name.lower().encode() in (path.encode() + text).lower()]
    return found


class Killed(BaseException):
    pass


@contextmanager
def interrupted(kill_at=None, pause_at=None, meanwhile=None):
    """Count a writer's changes to files. Before one, `meanwhile` runs; from another on, the writer is dead.

    A dead writer leaves its temporary file, and its handlers can tidy nothing. Yields a list of what was written.
    """
    written, paused = [], []

    def before(path):
        if paused:
            return False
        if len(written) == pause_at:
            paused.append(True)
            meanwhile()
            paused.clear()
        written.append(path)
        return kill_at is not None and len(written) > kill_at

    def storing(original):
        def store(self, path, data):
            if before(path):
                if len(written) == kill_at + 1:
                    (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                    (self.root / f"{path}.0123abcd.tmp").write_bytes(data)
                raise Killed
            return original(self, path, data)

        return store

    def delete(self, paths, original=LocalStore.delete):
        for path in list(paths):
            if before(path):
                raise Killed
            original(self, [path])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalStore, "write", storing(LocalStore.write))
        patch.setattr(LocalStore, "create", storing(LocalStore.create))
        patch.setattr(LocalStore, "delete", delete)
        try:  # noqa: SIM105
            yield written
        except Killed:
            pass
