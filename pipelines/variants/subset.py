"""DeFFace's random subset of N people with K pictures each."""

import hashlib
from collections import defaultdict
from collections.abc import Container

import pyarrow as pa

from facemill.pipelines.variants.settings import VariantSettings

COLUMNS = ("key", "identity_id", "tracklet_id", "time_s")


def draw(originals: pa.Table, varied: Container[str], settings: VariantSettings) -> tuple[set[str], int]:
    """The keys chosen, and how many people they show. The crops of one picture count as one, and go together.

    Those whose keys are in `varied` come first, so that a dataset that has grown keeps its earlier selection.
    """
    people: dict[str, dict[tuple[str, float], list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, person, tracklet, time_s in zip(*(originals[name].to_pylist() for name in COLUMNS), strict=True):
        people[person][tracklet, time_s].append(key)

    def rank(name: str, keys: list[str]) -> tuple[bool, bytes]:
        return not any(key in varied for key in keys), hashlib.sha256(f"{settings.seed}:{name}".encode()).digest()

    chosen = {}
    for person, pictures in people.items():
        if len(pictures) >= (settings.images_each or 1):
            ranked = sorted(pictures.values(), key=lambda keys: rank(min(keys), keys))
            chosen[person] = [key for keys in ranked[: settings.images_each] for key in keys]
    taken = sorted(chosen, key=lambda person: rank(person, chosen[person]))[: settings.people]
    return {key for person in taken for key in chosen[person]}, len(taken)
