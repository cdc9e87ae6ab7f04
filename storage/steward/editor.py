"""Playing decisions, in their order, over the faces that they concern. Nothing is stored until `store` is called."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.plurals import counted
from facemill.storage.commit import Draft
from facemill.storage.consent import Permission
from facemill.storage.dataset import Snapshot
from facemill.storage.decided import having, is_stored, mask_of, with_rejections
from facemill.storage.people.continuity import one_label_each
from facemill.storage.people.derive import Derived, derive, recorded_settings_of, relabel_decided
from facemill.storage.records import REJECTED, Shortfall, Source
from facemill.storage.schema import is_in, mapped, with_column
from facemill.storage.steward.decisions import Decision, Proposal, entry_of
from facemill.storage.steward.erased import load_erased
from facemill.storage.steward.labels import Labels, NothingDoneError
from facemill.storage.steward.pool import Mask, Pool, holders
from facemill.storage.steward.seen import Found
from facemill.storage.tracklet_table import tracklets_of


class Editor:
    def __init__(self, snapshot: Snapshot, proposals: Sequence[Proposal]) -> None:
        self._snapshot, decisions = snapshot, [proposal.decision for proposal in proposals]
        restored = {int(target) for d in decisions if d.action == "restore" for target in d.targets}
        self.earlier = {number: entry_of(snapshot.dataset, number) for number in restored}
        merged = snapshot.manifest.corrections.merged
        people = {merged.get(t, t) for d in self.earlier.values() if d.action == "merge" for t in d.targets}
        ids = {id_ for d in decisions if d.action != "licence" for id_ in d.recipes} | holders(snapshot, people)
        self.pool = Pool(snapshot, ids)
        self.labels = Labels(self.pool)
        self.shortfalls: dict[int, Shortfall] = {}
        self._taken_back = dict(snapshot.manifest.corrections.taken_back)
        self._licences: dict[str, str] = {}
        self._refused: set[str] = set()
        self._admitted: dict[str, int] = {}
        """The sources whose rejection is lifted, each with a snapshot from before it."""
        for decision, seen in proposals:
            try:
                if notes := self._play(decision, seen):
                    self.shortfalls[decision.number] = Shortfall(state="partly applied", note=" ".join(notes))
            except NothingDoneError as error:
                self.shortfalls[decision.number] = Shortfall(state="skipped", note=" ".join(error.args))

    @property
    def removed(self) -> Mask:
        return self.pool.was_live & ~self.pool.live

    @property
    def restored(self) -> Mask:
        return self.pool.live & ~self.pool.was_live

    @property
    def relabelled(self) -> Mask:
        return self.pool.live & mask_of(pc.not_equal(self.pool.rows["identity_id"], self.pool.first_labels))

    def store(self, draft: Draft) -> None:
        pool, labels, settings = self.pool, self.labels, recorded_settings_of(draft.base)
        ids, rows, live = pool.sources.keys(), pool.rows, pool.live
        pool.rows = rows = with_column(rows, "tracklet_id", one_label_each(rows))
        observed, renamed = pool.tracklets, Derived(labels.renamed, {}, {})
        others = holders(draft.base, labels.renamed) - ids
        outside = renamed.relabelled(draft.snapshot.samples_of(others))
        draft.replace(ids | others, pa.concat_tables([rows.filter(live & pool.was_live), outside]))
        if (back := self._with_present_splits(rows.filter(self.restored))).num_rows:
            draft.append(back, round(settings.shard_mb * 1e6))
            returned = set(pc.unique(back["source_id"]).to_pylist())
            draft.put_tracklets(returned, tracklets_of(draft.snapshot.samples_of(returned), observed))
        relabel_decided(draft, renamed)
        draft.put_decided(ids, pool.decided(), observed)
        draft.put_sources(self._sources(draft))
        draft.set_fields({id_: {"licence": licence} for id_, licence in self._licences.items()})
        stated = {"merged": labels.merged, "distinct": sorted(tuple(sorted(pair)) for pair in labels.distinct)}
        draft.correct(draft.snapshot.manifest.corrections.model_copy(update=stated | {"taken_back": self._taken_back}))
        if ids:  # faces that return, or are no longer told apart, are compared again, but only to suggest matches
            again = draft.snapshot.tracklets(source_ids=ids if self.earlier else ())
            derive(draft, settings.model_copy(update={"link_people": False}), ids | others, new_tracklets=again)

    def _play(self, decision: Decision, seen: pa.Table | None) -> list[str]:
        if decision.action == "licence":
            self._licences |= dict.fromkeys(decision.targets, decision.licence)
            return self._erased_notes(decision)
        if decision.action == "restore":
            return self._take_back(decision, seen)
        found = self.pool.find(decision, seen)
        if decision.action == "merge":
            return self.labels.merge(decision, found)
        if decision.action == "distinct":
            return self.labels.tell_apart(decision, found)
        if decision.action == "split":
            return self.labels.split(decision, found) + self._missing_notes(decision, found)
        if decision.action == "reject_source":
            notes = self._erased_notes(decision)
            self._refused.update(decision.targets)
        elif (found.group == 0).any():
            notes = self._missing_notes(decision, found)
        else:
            raise NothingDoneError(f"Its faces are not in the dataset now, {self.pool.cause_of_loss(decision)}.")
        self.pool.mark(found.group == 0, decision.number, found.extent)
        return notes

    def _erased_notes(self, decision: Decision) -> list[str]:
        erased = load_erased(self._snapshot.dataset).scope.sources.intersection(decision.targets)
        notes = [f"Sources that have since been erased: {len(erased):,}."] if erased else []
        if len(erased) == len(decision.targets):
            raise NothingDoneError(*notes)
        return notes

    def _missing_notes(self, decision: Decision, found: Found) -> list[str]:
        if not found.missing:
            return []
        return [f"{counted(found.missing, 'samples')} of it could not be found, {self.pool.cause_of_loss(decision)}."]

    def _take_back(self, decision: Decision, seen: pa.Table | None) -> list[str]:
        pool, notes, done = self.pool, list[str](), False
        earlier = [self.earlier[int(target)] for target in decision.targets]
        notes += [f"Decision {d.number} had been taken back already." for d in earlier if d.number in self._taken_back]
        earlier = [d for d in earlier if d.number not in self._taken_back]
        if rejections := [d for d in earlier if d.action.startswith("reject")]:
            before = len(pool.marks), len(self._admitted)
            notes += self._lift(rejections, pool.find(decision, seen).group == 0)
            done = before != (len(pool.marks), len(self._admitted))
        left, whole = set(pool.marks["decision"].to_pylist()), []
        for other in reversed(earlier):
            if other in rejections:
                whole += [other] * (done and other.number not in left and other.recipes.keys() <= pool.sources.keys())
                continue
            try:
                notes += self.labels.take_back(decision, other, pool.find(other))
                whole, done = [*whole, other], True
            except NothingDoneError as error:
                notes += error.args
        self._taken_back |= {other.number: f"Decision {decision.number} restored it." for other in whole}
        if not done:
            raise NothingDoneError(*notes or ["Nothing records which faces it removed, so none can be restored."])
        return notes

    def _lift(self, rejections: Sequence[Decision], chosen: Mask) -> list[str]:
        """Take the marks of some decisions off the `chosen` rows."""
        pool, dataset = self.pool, self._snapshot.dataset
        permission, before = Permission(dataset), pool.live
        numbered = pool.rows.select(["source_id", "identity_id"]).append_column("row", [np.arange(len(before))])
        allowed = np.isin(np.arange(len(before)), permission.filter(numbered)["row"].to_numpy())
        rows = pool.marks["row"].to_numpy()
        asked = np.isin(pool.marks["decision"].to_numpy(), [d.number for d in rejections]) & chosen[rows]
        pool.marks = pool.marks.filter(~(asked & allowed[rows]))
        freed = pool.live & ~before
        gone = freed & ~pool.was_live & ~mask_of(is_stored(self._snapshot, pool.rows))
        pool.lost |= gone
        has_parent = having(pool.rows, "parent_key", pool.rows["key"].filter(pool.live))
        orphans = pc.and_not(pc.is_valid(pool.rows["parent_key"]), has_parent)
        pool.lost |= freed & mask_of(orphans)  # `augment` makes them again

        barred = permission.erased | permission.without_consent
        for decision in (d for d in rejections if d.action == "reject_source"):
            self._admitted |= dict.fromkeys((set(decision.targets) - barred) & pool.sources.keys(), decision.snapshot)
        scope = load_erased(dataset).scope
        erased = {id_ for d in rejections for id_ in d.recipes if id_ in scope.sources or id_ in scope.trimmed}
        marked = {pool.rows["source_id"][row].as_py() for row in rows[asked]} if erased else set()
        held = np.isin(np.arange(len(before)), rows[asked]) & pool.has_picture
        others = sorted(set(pool.marks["decision"].filter((held & allowed)[pool.marks["row"].to_numpy()]).to_pylist()))
        counts = {
            "Sources that have since been erased, wholly or in part, and whose faces stay out": len(
                (erased - marked) & pool.sources.keys()
            ),
            "Samples that stay out, as their consent has ended": (held & ~allowed).sum(),
            "Samples whose files `facemill gc` has freed, and that return when their sources are next built": (
                gone & pool.has_picture
            ).sum(),
            f"Samples that stay rejected by decision {', '.join(map(str, others))}": (held & allowed & ~freed).sum(),
        }
        return [f"{text}: {count:,}." for text, count in counts.items() if count]

    def _with_present_splits(self, rows: pa.Table) -> pa.Table:
        """Faces that were not compared with others go where their source has gone since they were rejected."""
        sources, tracklets = self.pool.sources, self.pool.tracklets
        blind = tracklets["tracklet_id"].filter(pc.equal(tracklets["embedder"], "")).to_pylist()
        follows = pc.or_(is_in(rows, "source_id", self.pool.stills), is_in(rows, "tracklet_id", blind))
        splits = mapped(rows["source_id"], {id_: s.split for id_, s in sources.items() if s.split}, rows["split"])
        return with_column(rows, "split", pc.if_else(follows, splits, rows["split"]))

    def _sources(self, draft: Draft) -> list[Source]:
        pool, labels = self.pool, self.labels
        rejected = Counter(pool.rows["source_id"].filter(self.removed).to_pylist())
        rejected.subtract(pool.rows["source_id"].filter(pool.has_picture & ~pool.was_live & ~pool.marked).to_pylist())
        incomplete = set(pool.values("source_id", pool.lost & pool.has_picture))
        kept_out = pool.marks["row"].filter(pc.equal(pool.marks["extent"], "source"))
        kept_out = set(pc.unique(pool.rows["source_id"].take(kept_out)).to_pylist())
        names = {
            s.group: s.person for s in draft.snapshot.sources(holders(draft.base, labels.rejoined)).values() if s.person
        }
        updated = []
        for id_, source in draft.snapshot.sources(pool.sources).items():
            update: dict[str, object] = (
                {"funnel": with_rejections(source.funnel, rejected[id_])} if rejected[id_] else {}
            )
            if id_ in self._admitted and (source.samples or id_ not in kept_out):
                update |= self._outcome_before(id_)
            elif id_ in self._refused and not source.samples:
                update |= {"outcome": "refused", "reason": REJECTED, "retry": False}
            if id_ in pool.recovered.source_ids:
                update["pinned"] = False
            if id_ in incomplete:
                update["retry"] = True
            if source.identities and labels.split_off.issuperset(source.identities):
                update["person"] = ""  # it was filed under somebody else's name
            elif not source.person and labels.rejoined.intersection(source.identities) and source.group in names:
                update["person"] = names[source.group]
            if source.outcome != "erased":
                updated.append(source.model_copy(update=update))
        return updated

    def _outcome_before(self, source_id: str) -> dict[str, object]:
        with suppress(FileNotFoundError):
            before = self._snapshot.dataset.recorded(self._admitted[source_id]).sources([source_id])[source_id]
            if before.reason != REJECTED:
                return before.model_dump(include={"outcome", "reason", "retry"})
        return {"outcome": "built", "reason": ""}
