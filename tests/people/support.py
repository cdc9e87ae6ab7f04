"""Videos whose people have vectors of chosen cosines."""

import zlib
from dataclasses import replace

import numpy as np

from facemill.storage.records import Provenance, Source
from facemill.storage.staging import Stage
from facemill.storage.tracklet import VECTOR_TYPE, Tracklet
from tests.steward.support import BLANK, picture
from tests.support import commit_staged


def face(name):
    vector = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(512)
    return vector / np.linalg.norm(vector)


def like(vector, cosine, name):
    """A unit vector at this cosine from another."""
    other = face(name) - vector * (face(name) @ vector)
    return cosine * vector + np.sqrt(1 - cosine**2) * other / np.linalg.norm(other)


def staged(dataset, name, *people, together=False, yaw_deg=0, placed=True, first=0, **fields):
    """A source in which each of `people`, a vector or a name, has one tracklet. The first is seen longest."""
    id_, samples, tracklets = name.ljust(16, "0"), [], []
    for place, person in enumerate(people):
        vector = like(face(person), 0.95, f"{name} {person}") if isinstance(person, str) else person
        start_s, number = 0 if together else 100 * place, (place + first) % len(people)
        facts = {"source_id": id_, "tracklet_id": f"{id_}-t{number}", "identity_id": f"{name}-p{number}"}
        facts |= {"key": (key := f"{id_}-{place}"), "time_s": start_s, "box_xyxy": [10 * place, 0, 10 * place + 9, 9]}
        samples.append(replace(BLANK, **facts, image=picture(key), yaw_deg=yaw_deg))
        tracklets.append(
            Tracklet(
                tracklet_id=facts["tracklet_id"],
                start_s=start_s,
                end_s=start_s + 50 - place,
                placed=placed or not place,
                vector=vector.astype(VECTOR_TYPE).tobytes(),
                embedder="model",
                same_person_cosine=0.363,
            )
        )
    stage = Stage(dataset, id_, Provenance(operation="build"))
    source = Source(**{"source_id": id_, "kind": "video", "origin": f"/{name}.mp4", "licence": "CC0"} | fields)
    return stage.finish([source], stage.keep(samples), tracklets=tracklets)


def add(dataset, name, *people, settings=None, **options):
    return commit_staged(dataset, [staged(dataset, name, *people, **options)], **settings or {})


def column(dataset, name):
    """By source, a value for each of its people in order."""
    found = {}
    for row in dataset.head().samples().sort_by("key").to_pylist():
        found.setdefault(row["source_id"].rstrip("0"), []).append(row[name])
    return found


def labels(dataset):
    return column(dataset, "identity_id")


def splits(dataset):
    return column(dataset, "split")


def suggested(dataset):
    return [(row["first"], row["second"]) for row in dataset.head().suggestions().to_pylist()]
