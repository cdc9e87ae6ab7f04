"""What a dataset should hold, in terms of faces alone. A key names its video and its track, whatever their ids are."""

from dataclasses import dataclass, field, replace

from tests.steward.support import faces

VIDEOS = [letter * 16 for letter in "012345"]
FOOTAGE = dict(zip(VIDEOS, [0, 0, 1, 2, 3, 4], strict=True))  # the second repeats the first
NAMES = dict(zip(VIDEOS, ["Qoph Zayin", "Waw Teth", "Waw Teth", "Samekh", "Samekh", "Tsade"], strict=True))


def source_of(key):
    return key[:16]


def track_of(key):
    return key[:19]


def built(video, recipe):
    """The second recipe numbers the same tracks and people the other way round."""
    if recipe == "first":
        return faces(video)
    return [
        replace(face, tracklet_id=f"{video}-t{2 - int(face.tracklet_id[-1])}")
        for face in faces(video, ("p1", "p1", "p0"))
    ]


@dataclass
class Contents:
    """All that a revert takes back."""

    keys: set = field(default_factory=set)
    """Those that were made, rejected or not."""
    rejections: dict = field(default_factory=dict)
    """The keys that each decision keeps out."""
    refused: dict = field(default_factory=dict)
    person: dict = field(default_factory=dict)
    """By track."""
    recipes: dict = field(default_factory=dict)


class Model:
    def __init__(self):
        self.now = Contents()
        self.erased, self.trimmed, self.barred_names, self.gone = set(), set(), set(), set()

    @property
    def live(self):
        return self.now.keys.difference(*self.now.rejections.values())

    def person_of(self, key):
        return self.now.person[track_of(key)]

    def tracks_of(self, person):
        return {track for track, own in self.now.person.items() if own == person}

    def build(self, video, recipe):
        now = self.now
        if video in {*self.trimmed, *self.erased, *now.refused.values()} or now.recipes.get(video) == recipe:
            return
        if NAMES[video] in self.barred_names or self.copies({video}) & (self.erased | self.trimmed):
            self.erase({video})
            return
        now.recipes[video] = recipe
        now.keys = {key for key in now.keys if source_of(key) != video} | {face.key for face in faces(video)}
        now.person = {track_of(face.key): face.identity_id for face in faces(video)} | now.person

    def augment(self):
        self.now.keys |= {f"{key}-dark" for key in self.live if not key.endswith("-dark")}

    def reject(self, number, prefixes):
        every = {f"{face.key}{end}" for video in VIDEOS for face in faces(video) for end in ("", "-dark")}
        self.now.rejections[number] = {key for key in every if key.startswith(tuple(prefixes))}

    def relabel(self, tracks, person):
        self.now.person |= dict.fromkeys(self.now.person.keys() & tracks, person)

    def copies(self, videos):
        return {other for other in self.now.recipes for video in videos if FOOTAGE[other] == FOOTAGE[video]} - videos

    def erase(self, videos, tracks=()):
        self.erased |= videos
        self.gone |= {f"{face.key}{end}" for video in videos for face in faces(video) for end in ("", "-dark")}
        self.gone |= {key for key in self.now.keys if track_of(key) in tracks}
        self.now.keys -= self.gone
