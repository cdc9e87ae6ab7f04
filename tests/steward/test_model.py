"""Seeded sequences of every command that writes, by two writers and sometimes killed, against a plain model."""

import random
from collections import defaultdict
from copy import deepcopy

import pytest

import facemill
from facemill.common.errors import FacemillError
from facemill.storage.shards import read_images
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.decisions import decide, pending, states, undo
from facemill.storage.steward.gc import collect
from facemill.storage.steward.settings import StewardSettings
from facemill.storage.verify import verify
from tests.steward.model import FOOTAGE, NAMES, VIDEOS, Model, built, source_of, track_of
from tests.steward.support import add, augment, column, erase_now, fingerprint, interrupted, picture, traces


class Game:
    def __init__(self, dataset, seed):
        self.dataset, self.model, self.random = dataset, Model(), random.Random(seed)
        self.approved, self.past, self.has_freed = None, {}, False

    def play(self):
        moves = [self.build] * 4
        if self.model.live:
            moves += [self.augment, self.erase, self.gc, self.approve, self.reject, self.revert, self.resplit]
            moves += [self.review, self.review, self.review, self.restore, self.restore]
        self.random.choice(moves)()

    def run(self, command):
        """One time in three, the command is first killed."""
        if self.random.random() < 1 / 3:
            with interrupted(kill_at=self.random.randrange(10)):
                command()
        return command()

    def any_key(self):
        return self.random.choice(sorted(self.model.live))

    def build(self):
        video, recipe = self.random.choice(VIDEOS), self.random.choice(["first", "second"])
        facts = {"searched_name": NAMES[video], "fingerprint": fingerprint(FOOTAGE[video]), "recipe": recipe}
        facts |= {"split": self.random.choice(["train", "validation", "test"]), "group": NAMES[video][0]}
        add(self.dataset, video, built(video, recipe), shard_mb=0.03, **facts)
        self.model.build(video, recipe)

    def augment(self):
        self.run(lambda: augment(self.dataset))
        self.model.augment()

    def decide(self, who):
        """Returns the decision's number, and what applying it does to the model as that then is."""
        model, key, other = self.model, self.any_key(), self.any_key()
        labels, tracklets = column(self.dataset, "identity_id"), column(self.dataset, "tracklet_id")
        seen = [{track_of(k) for k in model.live if labels[k] == labels[own]} for own in (key, other)]
        told_apart = set(map(frozenset, self.dataset.head().manifest.corrections.distinct))

        def merge():
            now = [{model.person_of(k) for k in model.live if track_of(k) in tracks} for tracks in seen]
            if len(now[0]) == len(now[1]) == 1:
                model.relabel(model.tracks_of(*now[1]), *now[0])

        def split():
            if any(track_of(k) == track_of(key) for k in model.live):
                model.relabel({track_of(key)}, f"split {number}")

        def refuse():
            model.reject(number, [source_of(key)])
            model.now.refused[number] = source_of(key)

        can_merge = labels[key] != labels[other] and frozenset([labels[key], labels[other]]) not in told_apart
        action, targets, effect = self.random.choice(
            [
                ("reject_sample", [key], lambda: model.reject(number, [key])),
                ("reject_tracklet", [tracklets[key]], lambda: model.reject(number, [track_of(key)])),
                ("reject_person", [labels[key]], lambda: model.reject(number, seen[0])),
                ("reject_source", [source_of(key)], refuse),
                ("split", [tracklets[key]], split),
                *[("merge", [labels[key], labels[other]], merge)] * (3 * can_merge),
            ]
        )
        number = decide(self.dataset.head(), action, targets, who, f"about {NAMES[source_of(key)]}").number
        return number, action, effect

    def review(self):
        """A colleague builds or applies a decision of their own, before this steward's Apply or in the middle of it."""
        undo(
            self.dataset, decide(self.dataset.head(), "reject_source", [source_of(self.any_key())], "kim").number, "kim"
        )
        number, action, effect = self.decide("kim")
        before = dict(self.model.now.person)

        def colleague():
            if self.random.random() < 0.5:
                self.build()
            else:
                theirs, _, their_effect = self.decide("lee")
                apply_decisions(self.dataset, "lee", [theirs])
                their_effect()
            self.remember()

        if (way := self.random.choice(["alone", "before", "during"])) == "before":
            colleague()
        elif way == "during":
            with interrupted(pause_at=self.random.randrange(2), meanwhile=colleague):
                apply_decisions(self.dataset, "kim", [number])
        self.run(lambda: apply_decisions(self.dataset, "kim", [number]))
        effect()
        assert pending(self.dataset) == []
        if action in ("merge", "split") and way == "alone" and before != self.model.now.person:
            self.check()
            if self.random.random() < 0.5:
                self.run(lambda: facemill.restore(self.dataset.location, decision=number))
                self.model.now.person = before

    def reject(self):
        key, model = self.any_key(), self.model
        self.run(lambda: facemill.reject(self.dataset.location, where=f"key = '{key}'", why=NAMES[source_of(key)]))
        model.reject(states(self.dataset)[-1].decision.number, [key])

    def restore(self):
        model, reached = self.model, self.model.erased | self.model.trimmed
        whole = [n for n, keys in model.now.rejections.items() if reached.isdisjoint(map(source_of, keys))]
        if not whole:
            return
        number, before = self.random.choice(whole), model.live
        self.run(lambda: facemill.restore(self.dataset.location, decision=number))
        del model.now.rejections[number]
        model.now.refused.pop(number, None)
        # A variant does not outlast its parent's absence, nor a picture a clean-up.
        missing = model.live - before - column(self.dataset, "split").keys()
        assert self.has_freed or all(key.endswith("-dark") for key in missing)
        model.now.keys -= missing
        for source in self.dataset.head().sources(set(map(source_of, missing))).values():
            assert source.retry or all(key.endswith("-dark") for key in missing if source_of(key) == source.source_id)
        model.now.recipes |= {id_: None for id_, source in self.dataset.head().sources().items() if source.retry}

    def revert(self):
        number, model = self.random.choice(sorted(self.past)[-6:]), self.model
        if self.dataset.recorded(number).removed_files():
            with pytest.raises(FacemillError, match="facemill gc"):
                facemill.revert(self.dataset.location, to=number)
            return
        self.run(lambda: facemill.revert(self.dataset.location, to=number))
        contents, rows = self.past[number]
        added, model.now = dict.fromkeys(model.now.recipes), deepcopy(contents)
        model.now.recipes = added | model.now.recipes
        assert self.rows(self.dataset.head()) == rows

    def resplit(self):
        shares = {"test_share": self.random.choice([0, 0.3, 0.5]), "validation_share": self.random.choice([0, 0.3])}
        self.run(lambda: facemill.resplit(self.dataset.location, config=False, **shares))
        assert shares["test_share"] or "test" not in column(self.dataset, "split").values()

    def erase(self):
        model, key = self.model, self.any_key()
        video, way = source_of(key), self.random.choice(["sources", "people", "names"])
        if way == "people":
            label, tracks = column(self.dataset, "identity_id")[key], model.tracks_of(model.person_of(key))
            (receipt,) = self.run(lambda: erase_now(self.dataset, people=[label]))
            shown, reached = set(map(source_of, tracks)) - model.erased, {*receipt.sources, *receipt.trimmed}
            # It may also reach videos where the label once stood, depending on what older files remain.
            assert {source_of(k) for k in model.now.keys if track_of(k) in tracks} <= reached
            assert model.copies(shown & reached) - model.erased <= reached
            others = {source_of(k) for k in model.live if track_of(k) not in tracks}
            assert all(id_ not in others or model.copies({id_}) & reached for id_ in receipt.sources)
            model.trimmed |= set(receipt.trimmed)
            model.gone |= {k for k in model.now.keys - model.live if source_of(k) in reached}
            model.erase(set(receipt.sources), tracks)
            return
        named = way == "names" and video not in model.trimmed
        known = model.now.recipes
        videos = {v for v in known if NAMES[v] == NAMES[video] and v not in model.trimmed} if named else {video}
        self.run(lambda: erase_now(self.dataset, **{"names": [NAMES[video]]} if named else {"sources": [video]}))
        model.barred_names |= {NAMES[video]} if named else set()
        model.erase(videos | model.copies(videos - model.erased))

    def gc(self):
        settings = StewardSettings(keep_last=self.random.randint(1, 3), keep_approved=False)
        whole, self.has_freed = self.approved and not self.approved.removed_files(), True
        kept = self.run(lambda: collect(self.dataset, settings)).kept
        assert not whole or self.approved.number in kept
        assert all(verify(self.dataset.snapshot(number), 1) == [] for number in kept)

    def approve(self):
        self.approved = self.dataset.head()
        approve(self.approved, "kim")

    def rows(self, snapshot):
        return sorted(zip(*snapshot.samples(["key", "identity_id", "split"]).to_pydict().values(), strict=True))

    def remember(self):
        head = self.dataset.head()
        self.past[head.number] = deepcopy(self.model.now), self.rows(head)

    def check(self):
        model, head = self.model, self.dataset.head()
        rows, located = self.rows(head), head.samples()
        assert [key for key, _, _ in rows] == sorted(model.live)
        pairs = {(label, model.person_of(key)) for key, label, _ in rows}
        assert len(pairs) == len(dict(pairs)) == len({person for _, person in pairs})
        assert list(read_images(self.dataset.store, located)) == list(map(picture, located["key"].to_pylist()))
        splits = defaultdict(set)
        for key, person, split in rows:
            for tie in (person, FOOTAGE[source_of(key)], NAMES[source_of(key)]):
                splits[tie].add(split)
        assert all(len(found) == 1 for found in splits.values())
        self.remember()

    def check_history(self):
        """Nothing erased remains, and an old snapshot either is what it was or refuses to open."""
        assert traces(self.dataset, self.model.gone, self.model.barred_names) == []
        for number, (_, rows) in self.past.items():
            try:
                snapshot = self.dataset.snapshot(number)
            except FacemillError as error:
                assert "can no longer be opened" in str(error)
            else:
                assert self.rows(snapshot) == rows
                assert verify(snapshot, 1) == []


@pytest.mark.parametrize("seed", [0, 1, 6, 22, 23, 26])
def test_the_dataset_follows_the_model(dataset, seed):
    game = Game(dataset, seed)
    for move in range(1, 31):
        game.play()
        game.check()
        if move % 15 == 0:
            game.check_history()
