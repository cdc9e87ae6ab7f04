"""Seeded sequences of build, augment, review, erase and gc, some of them killed part-way, against a plain model."""

import random
from collections import defaultdict

import pytest

from facemill.common.errors import FacemillError
from facemill.storage.shards import read_images
from facemill.storage.steward.apply import apply_decisions
from facemill.storage.steward.approvals import approve
from facemill.storage.steward.decisions import decide, undo
from facemill.storage.steward.gc import collect
from facemill.storage.steward.settings import StewardSettings
from facemill.storage.verify import verify
from tests.steward.support import add, augment, erase_now, faces, fingerprint, interrupted, picture, traces

VIDEOS = [letter * 16 for letter in "012345"]
FOOTAGE = dict(zip(VIDEOS, [0, 0, 1, 2, 3, 4], strict=True))  # the second repeats the first
NAMES = dict(zip(VIDEOS, ["Qoph Zayin", "Waw Teth", "Waw Teth", "Samekh", "Samekh", "Tsade"], strict=True))


def source_of(key):
    return key[:16]


def tracklet_of(key):
    return key[:19]


class Model:
    """What a dataset should hold, as a label for each key."""

    def __init__(self):
        self.labels, self.recipes = {}, {}
        self.ever = defaultdict(set)  # the keys that each label has had, for as long as a file may hold them
        self.pinned, self.erased, self.trimmed, self.barred_names = set(), set(), set(), set()
        self.rejected, self.gone = set(), set()

    def having(self, test):
        return {key for key in self.labels if test(key)}

    def drop(self, keys):
        self.labels = {key: label for key, label in self.labels.items() if key not in keys}

    def build(self, video, recipe):
        if video in self.pinned | self.erased or self.recipes.get(video) == recipe:
            return
        if NAMES[video] in self.barred_names or self.copies({video}) & (self.erased | self.trimmed):
            self.erased.add(video)
            return
        self.recipes[video] = recipe
        self.drop(self.having(lambda key: source_of(key) == video))
        self.labels |= {face.key: face.identity_id for face in faces(video)}

    def augment(self):
        made = {f"{key}-dark": label for key, label in self.labels.items() if not key.endswith("-dark")}
        self.labels |= {key: label for key, label in made.items() if key not in self.rejected}

    def correct(self, keys, label=None):
        self.pinned |= set(map(source_of, keys))
        self.labels |= dict.fromkeys(keys, label)
        self.drop(() if label else keys)

    def copies(self, videos):
        return {other for other in self.recipes for video in videos if FOOTAGE[other] == FOOTAGE[video]} - videos

    def erase(self, videos):
        self.erased |= videos
        self.gone |= {f"{face.key}{end}" for video in videos for face in faces(video) for end in ("", "-dark")}
        self.drop(self.gone)


class Game:
    def __init__(self, dataset, seed):
        self.dataset, self.model, self.random = dataset, Model(), random.Random(seed)
        self.approved, self.contents = None, {}

    def play(self):
        moves = [self.build] * 4
        if self.model.labels:
            moves += [self.augment, self.review, self.review, self.review, self.erase, self.gc, self.approve]
        self.random.choice(moves)()

    def run(self, command):
        """One time in three, the command is first killed."""
        if self.random.random() < 1 / 3:
            with interrupted(kill_at=self.random.randrange(10)):
                command()
        return command()

    def build(self):
        video, recipe = self.random.choice(VIDEOS), self.random.choice(["first", "second"])
        facts = {"searched_name": NAMES[video], "fingerprint": fingerprint(FOOTAGE[video]), "recipe": recipe}
        facts |= {"split": self.random.choice(["train", "validation", "test"]), "group": NAMES[video][0]}
        add(self.dataset, video, shard_mb=0.03, **facts)
        self.model.build(video, recipe)

    def augment(self):
        self.run(lambda: augment(self.dataset))
        self.model.augment()

    def review(self):
        model, head = self.model, self.dataset.head()
        key, other = (self.random.choice(sorted(model.labels)) for _ in range(2))
        person, second = model.labels[key], model.labels[other]
        undo(self.dataset, decide(head, "reject_source", [source_of(other)], "kim").number, "kim")
        action, targets, keys = self.random.choice(
            [
                ("reject_sample", [key], model.having(lambda k: k.startswith(key))),
                ("reject_tracklet", [tracklet_of(key)], model.having(lambda k: tracklet_of(k) == tracklet_of(key))),
                ("reject_source", [source_of(key)], model.having(lambda k: source_of(k) == source_of(key))),
                ("split", [tracklet_of(key)], model.having(lambda k: tracklet_of(k) == tracklet_of(key))),
                *[("merge", [person, second], model.having(lambda k: model.labels[k] in (person, second)))]
                * (2 * (person != second)),
            ]
        )
        number = decide(head, action, targets, "kim", f"about {NAMES[source_of(key)]}").number
        self.run(lambda: apply_decisions(self.dataset, "kim"))
        model.correct(keys, {"merge": person, "split": f"{source_of(key)}-s{number}"}.get(action))
        if action == "reject_sample":
            model.rejected.add(key)
        elif action == "merge":
            model.ever[person] |= model.ever.pop(second)
        elif action == "split":
            model.ever[person] -= {k for k in model.ever[person] if tracklet_of(k) == tracklet_of(key)}

    def erase(self):
        model, key = self.model, self.random.choice(sorted(self.model.labels))
        video, person, way = source_of(key), model.labels[key], self.random.choice(["sources", "people", "names"])
        if way == "people":
            (receipt,) = self.run(lambda: erase_now(self.dataset, people=[person]))
            shown = set(map(source_of, model.having(lambda k: model.labels[k] == person)))
            reached = {*receipt.sources, *receipt.trimmed}
            # It may also reach videos where the label once stood, depending on what older files remain.
            assert shown | model.copies(shown) - model.erased <= reached
            assert all(self.only_shows(person, id_) or model.copies({id_}) & reached for id_ in receipt.sources)
            model.gone |= model.ever.pop(person)
            model.trimmed |= set(receipt.trimmed)
            model.pinned |= model.trimmed
            model.erase(set(receipt.sources))
            return
        named = way == "names" and video not in model.trimmed
        videos = {v for v in model.recipes if NAMES[v] == NAMES[video] and v not in model.trimmed} if named else {video}
        self.run(lambda: erase_now(self.dataset, **{"names": [NAMES[video]]} if named else {"sources": [video]}))
        model.barred_names |= {NAMES[video]} if named else set()
        model.erase(videos | model.copies(videos - model.erased))

    def only_shows(self, person, video):
        return all(label == person for key, label in self.model.labels.items() if source_of(key) == video)

    def gc(self):
        settings = StewardSettings(keep_last=self.random.randint(1, 3), keep_approved=False)
        whole = self.approved and not self.approved.removed_files()
        kept = self.run(lambda: collect(self.dataset, settings)).kept
        assert not whole or self.approved.number in kept
        assert all(verify(self.dataset.snapshot(number), 1) == [] for number in kept)

    def approve(self):
        self.approved = self.dataset.head()
        approve(self.approved, "kim")

    def check(self):
        model, head = self.model, self.dataset.head()
        for key, label in model.labels.items():
            model.ever[label].add(key)
        rows = head.samples()
        table = rows.select(["key", "identity_id", "split"]).to_pydict()
        assert sorted(zip(table["key"], table["identity_id"], strict=True)) == sorted(model.labels.items())
        assert list(read_images(self.dataset.store, rows)) == list(map(picture, table["key"]))
        splits = defaultdict(set)
        for key, person, split in zip(*table.values(), strict=True):
            for tie in (person, FOOTAGE[source_of(key)], NAMES[source_of(key)]):
                splits[tie].add(split)
        assert all(len(found) == 1 for found in splits.values())
        self.contents[head.number] = sorted(table["key"])

    def check_history(self):
        """Nothing erased remains, and an old snapshot either is what it was or refuses to open."""
        assert traces(self.dataset, self.model.gone, self.model.barred_names) == []
        for number, keys in self.contents.items():
            try:
                snapshot = self.dataset.snapshot(number)
            except FacemillError as error:
                assert "can no longer be opened" in str(error)
            else:
                assert sorted(snapshot.samples(["key"])["key"].to_pylist()) == keys
                assert verify(snapshot, 1) == []


@pytest.mark.parametrize("seed", range(6))
def test_the_dataset_follows_the_model(dataset, seed):
    game = Game(dataset, seed)
    for move in range(1, 31):
        game.play()
        game.check()
        if move % 10 == 0:
            game.check_history()
