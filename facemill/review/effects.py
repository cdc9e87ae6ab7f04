"""What a decision or an erasure would do, or did, for the steward to read."""

import shlex
from base64 import b64encode
from collections.abc import Sequence

import pyarrow.compute as pc

from facemill.common.plurals import counted
from facemill.review.sheets import Row, strip
from facemill.review.view import SnapshotView
from facemill.storage.dataset import Dataset
from facemill.storage.schema import LOCATED, is_in, stack
from facemill.storage.shards import read_images
from facemill.storage.steward.decisions import Decision
from facemill.storage.steward.plan import plan_erasure
from facemill.storage.steward.preview import faces_now, merge_effect
from facemill.storage.steward.uses import uses_of

_NAMED, _MOVES, _FACES, _ERASED_SOURCES = 3, 5, 8, 50
_ERASE_ARGUMENTS = {"source": "sources", "person": "people", "subject": "subjects", "name": "names"}


def effect(view: SnapshotView, action: str, targets: Sequence[str], people: Sequence[str]) -> list[Row]:
    """Sentences, each with whether it is a warning. `people` are those whom the targeted faces belong to."""
    if action == "merge":
        return merge_sentences(view, targets)
    if action == "reject_source":
        sources = view.sources().by_id(targets).values()
        samples, names = sum(source["samples"] for source in sources), [source["name"] for source in sources]
    else:
        numbers = [view.number_of(label) for label in people]
        rows = stack([view.index().samples_of(number) for number in numbers], LOCATED)
        column = {"reject_sample": "key", "reject_person": "identity_id"}.get(action, "tracklet_id")
        samples, names = pc.sum(is_in(rows, column, targets)).as_py() or 0, list(_titles(view, people).values())
    return [_sentence(f"{counted(samples, 'samples')} of {_listed(names)}.")]


def merge_sentences(view: SnapshotView, labels: Sequence[str]) -> list[Row]:
    merged = merge_effect(view.snapshot, labels)
    titles = _titles(view, labels)
    moves = [f"{titles.get(label, label)} moves from {old} to {new}." for label, (old, new) in merged.moves.items()]
    if more := len(moves[_MOVES:]):
        moves[_MOVES:] = [f"{counted(more, 'people')} more will change split."]
    together = [f"{titles[a]} and {titles[b]} are on screen at the same time." for a, b in merged.together]
    apart = [f"A steward has said that {titles[a]} and {titles[b]} are two people." for a, b in merged.told_apart]
    return [
        _sentence(f"Merged, they are {titles[merged.label]}, in {merged.split}."),
        *(_sentence(text, warns=True) for text in together + apart + moves),
    ]


def decision_card(view: SnapshotView, decision: Decision) -> Row:
    """Its faces travel with it: those that were rejected are in no shard of the snapshot."""
    rows = faces_now(view.snapshot, decision)
    groups = pc.unique(rows["group"]).to_pylist()[:_FACES]
    strips = [strip(rows.filter(pc.equal(rows["group"], group)), _FACES // len(groups)) for group in groups]
    shown = rows.filter(is_in(rows, "key", [face["key"] for faces in strips for face in faces]))
    names = [source["name"] for source in view.sources().by_id(list(decision.recipes)[:_NAMED]).values()]
    return {
        "sources": _listed(names, len(decision.recipes)),
        "pictures": [b64encode(jpeg) for jpeg in read_images(view.snapshot.dataset.store, shown.sort_by("group"))],
    }


def erasure_preview(dataset: Dataset, option: str, value: str) -> Row:
    plan = plan_erasure(dataset, **{_ERASE_ARGUMENTS[option]: [value]})
    sources = [(e.origin or e.source_id, plan.samples[e.source_id], plan.extent(e.source_id)) for e in plan.sources]
    amount = f"{counted(sum(plan.samples.values()), 'samples')} of {counted(len(sources), 'sources')}"
    notes = [f"Erasure {order.erasure_id} already covers this request." for order in plan.earlier]
    notes += [*plan.notes, *(f"Used by the {u.kind} at {u.where}" for u in uses_of(dataset, frozenset(plan.samples)))]
    return {
        "amount": amount,
        "sources": sources[:_ERASED_SOURCES],
        "unlisted": len(sources[_ERASED_SOURCES:]),
        "notes": notes,
        "command": shlex.join(["facemill", "erase", dataset.location, f"--{option}", value, "--yes"]),
    }


def _titles(view: SnapshotView, labels: Sequence[str]) -> dict[str, str]:
    people = view.outlines([view.number_of(label) for label in labels])
    return {label: f"{person['source']['name']} ({label})" for label, person in zip(labels, people, strict=True)}


def _listed(names: Sequence[str], count: int = 0) -> str:
    more = (count or len(names)) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _sentence(text: str, warns: bool = False) -> Row:
    return {"text": text, "warns": warns}
