"""Drawing everyone's split afresh. People who may be one person, or whose faces were not compared, go together."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.grouping import components
from facemill.storage.kinds import KINDS
from facemill.storage.people.derive import Derived
from facemill.storage.people.splitting import is_closed_set, videos_in
from facemill.storage.people.subjects import Appearances, people_by_screen_time
from facemill.storage.schema import is_in
from facemill.storage.settings import DatasetSettings
from facemill.storage.splits import families, nearest_train


@dataclass(frozen=True)
class Draw:
    derived: Derived
    before: dict[str, str]
    """The split of each person who took part."""
    fixed: dict[str, int]
    """How many of them could not be drawn, by the cause."""
    not_compared: int
    """How many go with the others of their video, as they have no vector."""


def redraw(
    tracklets: pa.Table, ledger: pa.Table, suggestions: pa.Table, settings: DatasetSettings, trained_on: Collection[str]
) -> Draw:
    """Meet the shares of people as nearly as can be, moving as few as can be. Those `trained_on` go to `train`."""
    details = ledger.select(["source_id", "details"]).filter(pc.match_substring(ledger["details"], '"split"'))
    given = [id_ for id_, text in _rows(details) if "split" in json.loads(text).get("labels", ())]
    details = ledger.select(["source_id", "details"]).filter(pc.match_substring(ledger["details"], "closed-set"))
    closed = _labels(tracklets, is_in(tracklets, "source_id", [i for i, text in _rows(details) if is_closed_set(text)]))
    tracklets = tracklets.filter(pc.invert(is_in(tracklets, "identity_id", closed)))
    before = dict(_rows(tracklets.group_by("identity_id").aggregate([("split", "min")])))
    presenters = Appearances(tracklets, videos_in(ledger), before).presenters()

    stills = ledger["source_id"].filter(is_in(ledger, "kind", [n for n, kind in KINDS.items() if kind.stated_labels]))
    compared = _labels(tracklets, pc.not_equal(tracklets["same_person_cosine"], 0))
    in_stills = _labels(tracklets, pc.is_in(tracklets["source_id"], pc.unique(stills)))
    blind = (before.keys() - compared) | in_stills
    people = people_by_screen_time(tracklets, pc.unique(tracklets["source_id"]).to_pylist())
    ties = [[a, b] for a, b in _rows(suggestions.select(["first", "second"])) if a in before and b in before]
    leads: list[tuple[str, dict[str, str]]] = []
    for family in families(ledger, people):
        own = [people[id_] for id_ in family.splits if id_ in people]
        everyone = [label for labels in own for label in labels]
        # The subjects of one searched name, or of a video and its copy, are likely one person even if not linked.
        subjects = [next((label for label in labels if label not in presenters), labels[0]) for labels in own]
        ties.append(subjects if blind.isdisjoint(everyone) else everyone)
        leads.append((subjects[0], family.splits))

    stated = _labels(tracklets, is_in(tracklets, "source_id", given))
    causes = {"given": stated, "trained on": set(trained_on), "presenter": presenters}
    after, fixed, free = dict.fromkeys(before, "train"), defaultdict[str, int](int), []
    for unit in map(sorted, components(before, ties)):
        if cause := next((name for name, labels in causes.items() if not labels.isdisjoint(unit)), ""):
            fixed[cause] += len(unit)
            if cause == "given":
                after |= dict.fromkeys(unit, nearest_train(before[label] for label in stated.intersection(unit)))
        else:
            free.append(unit)
    for split, share in (("test", settings.test_share), ("validation", settings.validation_share)):
        room = share * len(before) - sum(own == split for own in after.values())
        free.sort(key=lambda unit: (before[unit[0]] != split, before[unit[0]] != "train", _lot(unit[0])))
        for unit in free:
            if room >= len(unit) / 2:
                after |= dict.fromkeys(unit, split)
                room -= len(unit)
        free = [unit for unit in free if after[unit[0]] != split]

    sources = {id_: {"split": after[lead]} for lead, own in leads for id_, split in own.items() if split != after[lead]}
    moved = {label: split for label, split in after.items() if split != before[label]}
    if closed:
        fixed["closed set"] = len(closed)
    return Draw(Derived({}, moved, sources), before, dict(fixed), len(before.keys() - compared - in_stills))


def _lot(label: str) -> bytes:
    return hashlib.sha256(f"resplit:{label}".encode()).digest()


def _labels(tracklets: pa.Table, mask: pa.ChunkedArray) -> set[str]:
    return set(pc.unique(tracklets["identity_id"].filter(mask)).to_pylist())


def _rows(table: pa.Table) -> Iterator[tuple[str, str]]:
    return zip(table[0].to_pylist(), table[1].to_pylist(), strict=True)
