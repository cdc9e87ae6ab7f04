"""The decisions about who is who, and taking them back. Each returns what it could not do, as sentences."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product

from facemill.storage.records import Corrections
from facemill.storage.steward.decisions import Decision
from facemill.storage.steward.pool import Mask, Pool, holders
from facemill.storage.steward.seen import Found


class NothingDoneError(Exception):
    """The decision is skipped, for the reasons that are the arguments."""


class Labels:
    """Relabels the faces of a pool, and notes what later builds must respect."""

    def __init__(self, pool: Pool) -> None:
        self._pool, corrections = pool, pool.snapshot.manifest.corrections
        self.merged = dict(corrections.merged)
        self.distinct = {frozenset(pair) for pair in (*corrections.distinct, *pool.recovered.distinct)}
        self.renamed: dict[str, str] = {}
        """What the sources outside the pool must follow."""
        self.split_off: set[str] = set()
        self.rejoined: set[str] = set()

    def merge(self, decision: Decision, found: Found) -> list[str]:
        known = {frozenset(pair) for pair in self._seen_by(decision).distinct}
        people: dict[str, str] = {}
        notes = []
        for number, target in enumerate(decision.targets):
            labels = self._pool.values("identity_id", (found.group == number) & self._pool.live)
            if len(labels) != 1:
                notes.append(self._why_not(decision, target, found.group == number, labels))
            elif told := [
                t for t, own in people.items() if {own, *labels} in self.distinct and {t, target} not in known
            ]:
                notes.append(f"{target} has since been told apart from {told[0]}.")
            else:
                people[target] = labels[0]
        if len(people) < 2:
            raise NothingDoneError(*notes)
        first, *others = people.values()
        # Where a build has joined them first, the merge is recorded all the same, so that no later build parts them.
        joined = {t for t, own in people.items() if t != own and t not in self.merged and not self._is_held(t)}
        self._rename({*others, *joined} - {first}, first)
        return notes

    def split(self, decision: Decision, found: Found) -> list[str]:
        pool, moved = self._pool, found.group == 0
        if not (before := pool.values("identity_id", moved & pool.live)):
            raise NothingDoneError(self._why_not(decision, "What it splits off", moved, []))
        person = self._new_label(decision, moved)
        pool.relabel(moved, person)
        self.split_off.add(person)
        self.distinct |= {frozenset([person, label]) for label in before}
        # A label that was merged away leads to its own faces, for an erasure and for new photos.
        for old in [old for old, new in self.merged.items() if new in before]:
            if (own := self._first_labelled(old)).any() and moved[own].all():
                self.merged[old] = person
        return []

    def tell_apart(self, decision: Decision, found: Found) -> list[str]:
        people: dict[str, Mask] = {}
        notes = []
        for number, target in enumerate(decision.targets):
            if not ((rows := found.group == number) & self._pool.live).any():
                notes.append(self._why_not(decision, target, rows, []))
            elif same := [other for other in people if self._label(other) == self._label(target)]:
                notes.append(f"A steward has since merged {target} with {same[0]}.")
            else:
                people[target] = rows
        if len(people) < 2:
            raise NothingDoneError(*notes)
        self._separate(decision, people)  # a build may have joined them since
        self.distinct |= self._pairs(people.values())
        return notes

    def take_back(self, decision: Decision, earlier: Decision, found: Found) -> list[str]:
        groups = [found.group == number for number in range(len(earlier.targets))]
        if not groups[0].any() and earlier.action == "split":
            raise NothingDoneError(self._why_not(earlier, "What it split off", groups[0], []))
        if earlier.action == "split":
            self._rejoin(groups[0], found.group == 1)
        elif earlier.action == "distinct":
            self.distinct -= self._pairs(groups)
        else:
            later = self._pool.where("source_id", self._pool.stills) & (found.group < 0)  # photos added since
            people = {
                t: rows | (later & self._first_labelled(t)) for t, rows in zip(earlier.targets, groups, strict=True)
            }
            if not (moved := self._separate(decision, people)):
                raise NothingDoneError(f"The people of decision {earlier.number} no longer share a label.")
            self.distinct |= self._pairs(people.values())
            aliases = {old: new for old, new in self._seen_by(earlier).merged.items() if new in moved}
            self.merged |= {old: moved[new] for old, new in (aliases | {target: target for target in moved}).items()}
            self.merged = {old: new for old, new in self.merged.items() if old != new}
        return []

    def _rejoin(self, moved: Mask, rest: Mask) -> None:
        pool = self._pool
        now = pool.values("identity_id", moved)
        # With nobody else in these sources, the person is whom the split told them apart from.
        others = [label for pair in self.distinct if now[0] in pair for label in pair - {now[0]}]
        found = pool.values("identity_id", rest & pool.live) or pool.values("identity_id", rest)
        if not (people := found or (others if len(others) == 1 else [])):
            raise NothingDoneError("The person whom it split is no longer known. Merge the labels instead.")
        pool.relabel(moved, people[0])
        self.distinct -= {frozenset([label, people[0]]) for label in now}
        self._rename({label for label in now if not self._is_held(label)}, people[0])
        self.rejoined.add(people[0])

    def _separate(self, decision: Decision, people: dict[str, Mask]) -> dict[str, str]:
        """Give those who share a label their own again. Returns the label of each who moved, by their earlier one."""
        pool, moved = self._pool, dict[str, str]()
        held = {target: pool.values("identity_id", rows) for target, rows in people.items()}
        for label in sorted({label for own in held.values() for label in own}):
            sharing = sorted((target for target in people if label in held[target]), key=lambda t: t != label)
            for target in sharing[1:]:
                rows = people[target] & ~people[sharing[0]] & pool.where("identity_id", [label])
                if rows.any():
                    if target not in moved:
                        moved[target] = self._new_label(decision, rows) if self._is_held(target) else target
                    pool.relabel(rows, moved[target])
        return moved

    def _rename(self, labels: set[str], person: str) -> None:
        self._pool.relabel(self._pool.where("identity_id", labels), person)
        for names in (self.merged, self.renamed):
            names |= {old: person for old, new in names.items() if new in labels} | dict.fromkeys(
                sorted(labels), person
            )
        pairs = (frozenset(person if label in labels else label for label in pair) for pair in self.distinct)
        self.distinct = {pair for pair in pairs if len(pair) == 2}

    def _pairs(self, people: Iterable[Mask]) -> set[frozenset[str]]:
        labels = [self._pool.values("identity_id", rows) for rows in people]
        return {frozenset([a, b]) for own, other in combinations(labels, 2) for a, b in product(own, other) if a != b}

    def _first_labelled(self, label: str) -> Mask:
        """The faces that their own source's job gave this label."""
        tracklets = self._pool.tracklets.select(["tracklet_id", "local_id"]).to_pydict().values()
        return self._pool.where("tracklet_id", [id_ for id_, own in zip(*tracklets, strict=True) if own == label])

    def _is_held(self, label: str) -> bool:
        pool = self._pool
        return bool(pool.where("identity_id", [label]).any() or holders(pool.snapshot, [label]) - pool.sources.keys())

    def _new_label(self, decision: Decision, rows: Mask) -> str:
        label = f"{min(self._pool.values('source_id', rows))}-s{decision.number}"
        while self._pool.where("identity_id", [label]).any():
            label += "b"
        return label

    def _label(self, label: str) -> str:
        return self.merged.get(label, label)

    def _seen_by(self, decision: Decision) -> Corrections:
        return self._pool.snapshot.dataset.recorded(decision.snapshot).manifest.corrections

    def _why_not(self, decision: Decision, target: str, rows: Mask, labels: Sequence[str]) -> str:
        if labels:
            return f"The faces of {target} have since been divided between {' and '.join(sorted(labels))}."
        if (rows & self._pool.has_picture).any():
            return f"{target} has since been rejected."
        return f"{target} has no faces now, {self._pool.cause_of_loss(decision)}."
