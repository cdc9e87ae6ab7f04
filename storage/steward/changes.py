"""The sources and people that differ between two snapshots, by name and with their old and new values."""

import json
from collections.abc import Collection, Mapping
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.settings import flatten
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Record
from facemill.storage.schema import is_in

SOURCE_VALUES = ("outcome", "samples", "split", "licence", "consent_scope", "consent_expires", "consent_withdrawn")
_NAMES = ("person", "title", "origin")
_TRACKLET = ["tracklet_id", "start_s", "end_s"]

State = Literal["new", "gone", "changed"]
Row = Mapping[str, Any]


class Change(Record):
    id: str
    name: str
    """A source's title or origin. Of a person, the name that the ledger has, or else a source that shows them."""
    state: State
    values: dict[str, tuple[Any, Any]]
    """The old and the new value of all that differs. None stands for a side on which it is not there."""
    note: str = ""


def source_changes(old: Snapshot, new: Snapshot, states: Mapping[str, State]) -> list[Change]:
    before, after = (_ledger(snapshot, states, [*SOURCE_VALUES, "identities", "settings"]) for snapshot in (old, new))
    changes = []
    for id_, state in states.items():
        was, now = before.get(id_), after.get(id_)
        values = _differing(*(row and _source_values(row) for row in (was, now)))
        note = ""
        if was and now:
            made = [flatten(json.loads(row["settings"] or "{}")) for row in (was, now)]
            values |= {key: pair for key, pair in _differing(*made).items() if all(key in each for each in made)}
            if not values:
                note = "it was built again" if was["identities"] == now["identities"] else "its labels have changed"
        row = now or was or {}
        changes.append(Change(id=id_, name=row["title"] or row["origin"], state=state, values=values, note=note))
    return changes


def people_changes(old: Snapshot, new: Snapshot) -> list[Change]:
    """A person's samples are counted without their variants."""
    tracklets = [s.tracklets([*_TRACKLET, "source_id", "identity_id", "split", "samples"]) for s in (old, new)]
    totals = list(map(_totals, tracklets))
    before, after = (
        {row["identity_id"]: row for row in own.join(other, own.column_names, join_type="left anti").to_pylist()}
        for own, other in (totals, totals[::-1])
    )
    moves = tracklets[0].select([*_TRACKLET, "identity_id"]).join(tracklets[1], _TRACKLET, None, "inner", "", "_now")
    moves = moves.filter(pc.not_equal(moves["identity_id"], moves["identity_id_now"]))
    notes: dict[str, list[str]] = {}
    for was, now in sorted(
        set(zip(*moves.select(["identity_id", "identity_id_now"]).to_pydict().values(), strict=True))
    ):
        notes.setdefault(was, []).append(f"faces went to {now}")
        notes.setdefault(now, []).append(f"faces came from {was}")
    shown = {row["source_id"] for side in (before, after) for row in side.values()}
    sources = {id_: row for snapshot in (old, new) for id_, row in _ledger(snapshot, shown, []).items()}
    changes = []
    for id_ in sorted(before.keys() | after.keys()):
        rows = before.get(id_), after.get(id_)
        source = sources[(after.get(id_) or before[id_])["source_id"]]
        if values := _differing(*(row and _person_values(row) for row in rows)):
            name = source["person"] or f"in {source['title'] or source['origin']}"
            state: State = "changed" if all(rows) else "gone" if rows[0] else "new"
            changes.append(Change(id=id_, name=name, state=state, values=values, note="; ".join(notes.get(id_, ()))))
    return changes


def _ledger(snapshot: Snapshot, ids: Collection[str], columns: list[str]) -> dict[str, Row]:
    rows = snapshot.ledger(["source_id", *_NAMES, *columns])
    return {row["source_id"]: row for row in rows.filter(is_in(rows, "source_id", ids)).to_pylist()}


def _totals(tracklets: pa.Table) -> pa.Table:
    wanted = {
        "samples": ("samples", "sum"),
        "sources": ("source_id", "count_distinct"),
        "source_id": ("source_id", "min"),
        "first_split": ("split", "min"),
        "last_split": ("split", "max"),
    }
    totals = tracklets.group_by("identity_id").aggregate(list(wanted.values()))
    return pa.table(
        {"identity_id": totals["identity_id"]} | {name: totals["_".join(how)] for name, how in wanted.items()}
    )


def _source_values(row: Row) -> Row:
    return {name: row[name] for name in SOURCE_VALUES} | {"people": len(row["identities"])}


def _person_values(row: Row) -> Row:
    split = row["first_split"] if row["first_split"] == row["last_split"] else "several"
    return {"samples": row["samples"], "sources": row["sources"], "split": split}


def _differing(was: Row | None, now: Row | None) -> dict[str, tuple[Any, Any]]:
    """Of something new or gone, the values that it has."""
    pairs = {key: ((was or {}).get(key), (now or {}).get(key)) for key in (now or was or {})}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1] and ((was and now) or any(pair))}
