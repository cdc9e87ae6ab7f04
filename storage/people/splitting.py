"""A split for each person. Stored people move only towards `train`, so nothing trained on is ever held out."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.kinds import KINDS
from facemill.storage.people.subjects import Appearances, people_by_screen_time
from facemill.storage.schema import is_in
from facemill.storage.settings import DatasetSettings
from facemill.storage.splits import families, nearest_train, split_of

_COLUMNS = ["identity_id", "source_id", "split", "same_person_cosine"]


@dataclass(slots=True)
class _Held:
    """A person who is new, or has samples outside `train`. Nobody else can move."""

    split: str = ""
    stored: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    compared: bool = False
    """Their face was compared with the others', and they are in videos only. If not, they go where their sources go."""
    given: bool = False
    closed_set: bool = False


class Splitter:
    """`tracklets` have their final labels. A new tracklet has no split, nor has a new source unless one was given."""

    def __init__(self, tracklets: pa.Table, ledger: pa.Table, suggestions: pa.Table) -> None:
        self._tracklets, self._ledger, self._suggestions = tracklets, ledger, suggestions
        self._movable = pc.unique(tracklets["identity_id"].filter(pc.not_equal(tracklets["split"], "train")))
        self._held: dict[str, _Held] = {}
        self._loaded: set[str] = set()
        self.source_splits: dict[str, str] = {}
        """Of the sources that are new or that move."""

    def assign(
        self, arriving: Collection[str], labels: Collection[str] | None, settings: DatasetSettings
    ) -> dict[str, str]:
        """Settle these labels, or all. Returns the split of each person who is new or moves."""
        labels = set(self._movable.to_pylist() if labels is None else labels)
        self._load(labels)
        looked_at = labels if arriving else labels & self._held.keys()
        presenters = Appearances(self._tracklets, videos_in(self._ledger), looked_at).presenters()
        moved = self._place_new(arriving, labels, presenters, settings)
        for label in presenters & self._held.keys():
            self._lower(label, "train", by_model=True)
        frontier = labels | self._move_sources(moved)
        while frontier:
            lowered = self._follow_suggestions(frontier)
            frontier = lowered | self._move_sources(self._follow_people(frontier | lowered))
        return {
            label: held.split
            for label, held in self._held.items()
            if held.stored != {held.split} and not held.closed_set
        }

    def _split(self, label: str) -> str:
        return self._held[label].split if label in self._held else "train"

    def _load(self, labels: set[str]) -> None:
        if not (labels := labels - self._loaded):
            return
        self._loaded |= labels
        wanted = self._movable.filter(pc.is_in(self._movable, pa.array(list(labels), pa.string())))
        rows = self._tracklets.select(_COLUMNS).filter(pc.is_in(self._tracklets["identity_id"], wanted))
        rows = rows.group_by(_COLUMNS, use_threads=False).aggregate([])
        sources = self._ledger.select(["kind", "details"]).take(
            pc.index_in(rows["source_id"], self._ledger["source_id"].combine_chunks())
        )
        stills = set()
        for label, id_, split, threshold, kind, details in zip(
            *rows.to_pydict().values(), *sources.to_pydict().values(), strict=True
        ):
            held = self._held.setdefault(label, _Held())
            held.split, held.compared = nearest_train([held.split, split]), held.compared or bool(threshold)
            held.stored.add(split)
            held.sources.add(id_)
            if KINDS[kind].stated_labels:
                stills.add(label)
                held.given |= '"split"' in details and "split" in json.loads(details).get("labels", ())
                held.closed_set |= is_closed_set(details)
        for label in stills:
            self._held[label].compared = False

    def _neighbours(self, labels: set[str]) -> list[tuple[str, str]]:
        rows = self._suggestions
        rows = rows.filter(pc.or_(is_in(rows, "first", labels), is_in(rows, "second", labels)))
        pairs = list(zip(rows["first"].to_pylist(), rows["second"].to_pylist(), strict=True))
        self._load({label for pair in pairs for label in pair})
        return pairs + [(b, a) for a, b in pairs]

    def _place_new(
        self, arriving: Collection[str], labels: set[str], presenters: set[str], settings: DatasetSettings
    ) -> dict[str, str]:
        """A new video follows the person whom it is mostly of, and a new person whomever they may be."""
        people, likely, moved = people_by_screen_time(self._tracklets, arriving), defaultdict(list), dict[str, str]()
        for label, other in self._neighbours(labels):
            likely[label].append(other)
        for family in families(self._ledger, arriving):
            own = [label for id_ in family.splits for label in people.get(id_, ())]
            known = (self._split(label) for label in own if label not in presenters)
            split = (
                nearest_train(family.splits.values())
                or next(filter(None, known), "")
                or split_of(family.name, settings)
            )
            moved |= {id_: split for id_, before in family.splits.items() if before not in ("", split)}
            self.source_splits |= {id_: split for id_, before in family.splits.items() if not before}
            for label in own:
                if (held := self._held.get(label)) and not held.split:
                    held.split = (held.compared and nearest_train(map(self._split, likely[label]))) or split
                elif held and not held.compared:
                    self._lower(label, split)
        return moved

    def _lower(self, label: str, split: str, by_model: bool = False) -> bool:
        held = self._held.get(label)
        if not held or held.closed_set or (by_model and held.given) or nearest_train([held.split, split]) == held.split:
            return False
        held.split = split
        return True

    def _follow_suggestions(self, labels: set[str]) -> set[str]:
        return {
            label for label, other in self._neighbours(labels) if self._lower(label, self._split(other), by_model=True)
        }

    def _follow_people(self, labels: Iterable[str]) -> dict[str, str]:
        """The sources that move with these people: where faces were not compared, any label may be the same person."""
        asked: dict[str, str] = {}
        for held in filter(None, map(self._held.get, labels)):
            if not (held.compared or held.closed_set):
                asked |= {id_: nearest_train([asked.get(id_, ""), held.split]) for id_ in held.sources}
        rows = self._ledger.select(["source_id", "split"]).filter(is_in(self._ledger, "source_id", asked))
        now = dict(zip(*rows.to_pydict().values(), strict=True)) | self.source_splits
        moved: dict[str, str] = {}
        for family in families(self._ledger, [id_ for id_, split in asked.items() if split != now[id_]]):
            splits = {id_: self.source_splits.get(id_, split) for id_, split in family.splits.items()}
            split = nearest_train([*splits.values(), *(asked.get(id_, "") for id_ in splits)])
            moved |= {id_: split for id_, before in splits.items() if before != split}
        return moved

    def _move_sources(self, moved: dict[str, str]) -> set[str]:
        """Returns the people who move with them."""
        self.source_splits |= moved
        people = people_by_screen_time(self._tracklets, moved) if moved else {}
        self._load({label for own in people.values() for label in own})
        return {label for id_, own in people.items() for label in own if self._lower(label, moved[id_])}


def is_closed_set(details: str) -> bool:
    """Whether a ledger row's `details` put it under the protocol in which one person is in several splits."""
    return "closed-set" in details and json.loads(details).get("protocol") == "closed-set"


def videos_in(ledger: pa.Table) -> pa.Table:
    timed = is_in(ledger, "kind", [name for name, kind in KINDS.items() if kind.has_time])
    return ledger.select(["source_id", "group", "main_subject"]).filter(timed)
