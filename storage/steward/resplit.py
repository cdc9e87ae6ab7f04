"""Drawing new shares of people for the splits, without holding out anyone whom a recorded run trained on."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import FacemillError
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Snapshot
from facemill.storage.decided import having
from facemill.storage.people.derive import LEDGER_COLUMNS, SPLIT_COLUMNS, recorded_settings_of, rewrite_stored
from facemill.storage.people.redraw import Draw, redraw
from facemill.storage.schema import read_table
from facemill.storage.settings import DatasetSettings
from facemill.storage.splits import SPLITS
from facemill.storage.steward.decisions import Decision, append
from facemill.storage.steward.journal import signature
from facemill.storage.steward.uses import uses

_CAUSES = {
    "given": "People who keep the split that they were given",
    "trained on": "People who are in train because a recorded run trained on them (see --hold-out-trained)",
    "presenter": "People who are in train because they present several videos, or go with someone who does",
    "closed set": "People under the closed-set protocol, who are left as they are",
}


@dataclass(frozen=True)
class ResplitPlan:
    head: Snapshot
    settings: DatasetSettings
    draw: Draw
    people: dict[str, tuple[int, int]]
    samples: dict[str, tuple[int, int]]
    """Both by split, before and after. Samples are originals."""
    notes: list[str]

    @property
    def moves(self) -> dict[str, str]:
        """The new split of each person who would move."""
        return self.draw.derived.splits

    @property
    def is_done(self) -> bool:
        return not self.moves and _shares(self.settings) == _shares(recorded_settings_of(self.head))


def plan_resplit(head: Snapshot, settings: DatasetSettings, hold_out_trained: bool = False) -> ResplitPlan:
    tracklets = head.tracklets(SPLIT_COLUMNS)
    trained = _trained_on(head, tracklets)
    draw = redraw(
        tracklets, head.ledger(LEDGER_COLUMNS), head.suggestions(), settings, () if hold_out_trained else trained
    )
    after = draw.before | draw.derived.splits
    notes = [f"{_CAUSES[cause]}: {count:,}." for cause, count in draw.fixed.items()]
    if draw.not_compared:
        notes.append(
            f"People who go with everyone in their video, as their faces were never compared: {draw.not_compared:,}. "
            "`facemill link` compares them."
        )
    if leaked := sum(after.get(label, "train") != "train" for label in trained):
        notes.append(
            f"People held out though a recorded run trained on them: {leaked:,}. Its scores there will flatter."
        )
    people = Counter(draw.before.values()), Counter(after.values())
    for split, share in (("validation", settings.validation_share), ("test", settings.test_share)):
        if abs(people[1][split] - (wanted := share * len(after))) > max(1, wanted / 10) or (
            share and not people[1][split]
        ):
            notes.append(
                f"The {split} split gets {people[1][split]:,} of {len(after):,} people, not {share:.0%} of them."
            )
    samples = [
        dict(zip(*rows.group_by("split").aggregate([("samples", "sum")]).to_pydict().values(), strict=True))
        for rows in (tracklets, draw.derived.relabelled(tracklets))
    ]
    by_split = [{split: (old.get(split, 0), new.get(split, 0)) for split in SPLITS} for old, new in (people, samples)]
    return ResplitPlan(head, settings, draw, by_split[0], by_split[1], notes)


def resplit(plan: ResplitPlan, who: str, why: str = "") -> Snapshot:
    """Refused if anyone has committed since the plan was made."""
    head, dataset, shares = plan.head, plan.head.dataset, _shares(plan.settings)
    targets = [f"{name} {share:g}" for name, share in shares.items()]
    entry = Decision(action="resplit", targets=targets, who=signature(who), why=why, snapshot=head.number)

    def change(draft: Draft) -> None:
        if draft.base.number != head.number:
            raise FacemillError(f"{dataset.location} has changed since the preview, so nobody was moved. Run again.")
        rewrite_stored(
            draft, draft.snapshot.tracklets(["source_id", "identity_id", "split", "samples"]), plan.draw.derived
        )
        draft.set_fields(plan.draw.derived.sources)
        draft.record({"dataset": shares}, {})

    if plan.is_done:
        return head
    made = commit(dataset, "resplit", change)
    append(dataset, entry)
    return made


def _shares(settings: DatasetSettings) -> dict[str, float]:
    return settings.model_dump(include={"validation_share", "test_share"})


def _trained_on(head: Snapshot, tracklets: pa.Table) -> set[str]:
    """The people whom recorded runs had in `train`. Where labels have changed since, all who may be one of them."""
    dataset, columns, found = head.dataset, ["source_id", "identity_id", "split"], set[str]()
    for use in (use for use in uses(dataset) if use.kind == "training"):
        read = read_table(dataset.store, f"uses/{use.use_id}.parquet")["source_id"]
        now = tracklets.select(columns).filter(having(tracklets, "source_id", read))
        try:
            then = dataset.recorded(use.snapshot).tracklets(columns)
        except FileNotFoundError:  # nobody who was trained on leaves `train` unasked
            then = now
        trained = then.filter(pc.and_(pc.equal(then["split"], "train"), having(then, "source_id", read)))
        merged_away = trained.filter(pc.invert(having(trained, "identity_id", tracklets["identity_id"])))
        renamed = pc.or_(
            pc.and_not(having(now, "source_id", trained["source_id"]), having(now, "identity_id", then["identity_id"])),
            pc.and_(having(now, "source_id", merged_away["source_id"]), pc.equal(now["split"], "train")),
        )
        found.update(trained["identity_id"].to_pylist(), now["identity_id"].filter(renamed).to_pylist())
    return found
