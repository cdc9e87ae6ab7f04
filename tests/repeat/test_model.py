"""Seeded ordinary use against a plain model: options left out, files renamed, swapped and replaced, runs cancelled."""

import random
from contextlib import suppress
from copy import deepcopy

import pytest

import facemill
from facemill.common.errors import UsageError
from facemill.storage.verify import verify
from tests.repeat.support import FACE_PX, Cancelled, id_of
from tests.steward.support import erase_now

DEFAULTS = {"video__min_face_px": 64, "crops__kinds": "aligned"}
CHOICES = {"video__min_face_px": [48, 64, 80], "crops__kinds": ["aligned", "aligned,wide"]}


class Days:
    def __init__(self, studio, seed):
        self.studio, self.random, self.unused = studio, random.Random(seed), iter(range(0x30, 0x7B))
        self.record, self.built, self.varied, self.erased, self.paths = dict(DEFAULTS), {}, set(), set(), {}
        self.rejected, self.past = set(), {}

    def files(self):
        return sorted(self.studio.videos.iterdir())

    def options(self):
        return {key: self.random.choice(values) for key, values in CHOICES.items() if self.random.random() < 0.3}

    def add(self):
        content = next(self.unused)
        self.studio.film(f"{content}.mp4", bytes([content]))

    def replace(self):
        self.random.choice(self.files()).write_bytes(bytes([next(self.unused)]))

    def rename(self):
        self.random.choice(self.files()).rename(self.studio.videos / f"renamed {next(self.unused)}.mp4")

    def swap(self):
        first, second = self.random.sample(self.files(), 2)
        first.rename(spare := first.with_name("spare"))
        second.rename(first)
        spare.rename(second)

    def cancel(self):
        with pytest.raises(KeyboardInterrupt):
            self.studio.build(executor=Cancelled(), **self.options())

    def build(self):
        named, given = self.random.sample(self.files(), self.random.randint(1, len(self.files()))), self.options()
        before = dict(self.built)
        self.studio.build(*named, **given)
        for file in named:
            if (id_ := id_of(file.read_bytes())) not in self.erased:
                self.built[id_], self.paths[id_] = self.built.get(id_, self.record) | given, file
        self.varied -= {id_ for id_ in self.rejected if self.built[id_] != before[id_]}
        self.record = self.record | given if self.built != before else self.record

    def augment(self):
        if self.built:
            self.studio.augment(variants__low_res=8)
            self.varied |= self.built.keys() - self.rejected

    def erase(self):
        file = self.random.choice(self.files())
        if (id_ := id_of(file.read_bytes())) in self.built:
            with suppress(UsageError):
                erase_now(self.studio.dataset, sources=[str(file)])
                assert not any(path == file for other, path in self.paths.items() if other != id_)
                self.erased.add(id_)
                self.rejected.discard(id_)
                del self.built[id_], self.paths[id_]

    def change_mind(self):
        """Reject a video's only person, or restore them."""
        if self.built:
            id_ = self.random.choice(sorted(self.built))
            job = facemill.restore if id_ in self.rejected else facemill.reject
            job(self.studio.dataset.location, tracklet=f"{id_}-t0")
            self.rejected ^= {id_}

    def revert(self):
        dataset = self.studio.dataset
        if whole := [number for number in self.past if number and not dataset.recorded(number).removed_files()]:
            facemill.revert(dataset.location, to=(number := self.random.choice(whole)))
            self.record, self.built, self.varied, self.rejected, paths = deepcopy(self.past[number])
            self.paths |= paths

    def remember(self):
        state = self.record, self.built, self.varied, self.rejected, self.paths
        self.past[self.studio.dataset.head().number] = deepcopy(state)

    def expected(self):
        return {
            id_: sum(px >= own["video__min_face_px"] for px in FACE_PX)
            * len(own["crops__kinds"].split(","))
            * (1 + (id_ in self.varied))
            for id_, own in self.built.items()
            if id_ not in self.rejected
        }


@pytest.mark.parametrize("seed", range(4))
def test_ordinary_use_loses_nothing(studio, seed):
    days = Days(studio, seed)
    days.add()
    days.add()
    moves = [days.add, days.replace, days.rename, days.swap, days.cancel, days.augment, days.erase, *[days.build] * 4]
    moves += [days.change_mind, days.change_mind, days.revert]
    for _ in range(40):
        days.random.choice(moves)()
        assert studio.counts() == days.expected()
        days.remember()
    assert verify(studio.dataset.head(), 1) == []
