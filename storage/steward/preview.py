"""What a decision is about, and what it would do. Nothing here changes the dataset."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.consent import usable
from facemill.storage.dataset import Snapshot
from facemill.storage.decided import is_stored, mask_of
from facemill.storage.people.clusters import TOGETHER_S
from facemill.storage.people.derive import LEDGER_COLUMNS, SPLIT_COLUMNS, recorded_settings_of
from facemill.storage.people.splitting import Splitter
from facemill.storage.records import Record
from facemill.storage.schema import is_in, mapped, with_column
from facemill.storage.steward.decisions import Decision, entry_of
from facemill.storage.steward.pool import Pool


class MergeEffect(Record):
    label: str
    """The one that they would all have."""
    split: str
    moves: dict[str, tuple[str, str]]
    """Everyone who would change split, with the split before and after. Others may move with the merged."""
    together: list[tuple[str, str]]
    """Pairs who are on screen at once, and so are hardly one person."""
    told_apart: list[tuple[str, str]]
    """Pairs whom a steward has said to be two people."""


def faces_now(snapshot: Snapshot, decision: Decision) -> pa.Table:
    """The located samples that a decision is about, with whether each is `rejected` and its person's `group`.

    Those whose picture has been freed, or may no longer be shown, are left out.
    """
    if decision.action == "restore" and not decision.faces:
        return pa.concat_tables(faces_now(snapshot, entry_of(snapshot.dataset, int(n))) for n in decision.targets)
    pool = Pool(snapshot, decision.recipes)
    group = pool.find(decision).group
    shown = (group == 0 if decision.action == "split" else group >= 0) & mask_of(is_stored(snapshot, pool.rows))
    rows = pool.rows.append_column("rejected", [~pool.was_live]).append_column("group", [group])
    return usable(snapshot.dataset, rows.filter(shown))


def merge_effect(snapshot: Snapshot, labels: Sequence[str]) -> MergeEffect:
    person, renamed = labels[0], dict.fromkeys(labels[1:], labels[0])
    tracklets = snapshot.tracklets(SPLIT_COLUMNS)
    merged = with_column(tracklets, "identity_id", mapped(tracklets["identity_id"], renamed, tracklets["identity_id"]))
    suggestions = snapshot.suggestions()
    for end in ("first", "second"):
        suggestions = with_column(suggestions, end, mapped(suggestions[end], renamed, suggestions[end]))
    splits = Splitter(merged, snapshot.ledger(LEDGER_COLUMNS), suggestions).assign(
        (), {person}, recorded_settings_of(snapshot)
    )
    rows = tracklets.filter(is_in(tracklets, "identity_id", {*labels, *splits}))
    before: dict[str, str] = dict(zip(rows["identity_id"].to_pylist(), rows["split"].to_pylist(), strict=True))
    after = {label: splits.get(renamed.get(label, label), split) for label, split in before.items()}
    return MergeEffect(
        label=person,
        split=after.get(person, ""),
        moves={label: (before[label], split) for label, split in after.items() if split != before[label]},
        together=_on_screen_together(rows.filter(pc.and_(is_in(rows, "identity_id", labels), rows["placed"]))),
        told_apart=[pair for pair in snapshot.manifest.corrections.distinct if set(labels).issuperset(pair)],
    )


def _on_screen_together(tracklets: pa.Table) -> list[tuple[str, str]]:
    by_source = defaultdict(list)
    for row in tracklets.sort_by("identity_id").to_pylist():
        by_source[row["source_id"]].append(row)
    return sorted(
        {
            (a["identity_id"], b["identity_id"])
            for rows in by_source.values()
            for a, b in combinations(rows, 2)
            if a["identity_id"] != b["identity_id"]
            and min(a["end_s"], b["end_s"]) - max(a["start_s"], b["start_s"]) >= TOGETHER_S
        }
    )
