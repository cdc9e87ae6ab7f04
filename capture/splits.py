"""Storing one of the two split protocols in a dataset's captures."""

import json

from facemill.pipelines.photos.closed_set import COLUMNS, closed_set_splits
from facemill.storage.commit import Draft
from facemill.storage.dataset import Snapshot
from facemill.storage.people.splitting import is_closed_set
from facemill.storage.records import Source
from facemill.storage.schema import is_in, mapped, with_column
from facemill.storage.settings import DatasetSettings
from facemill.storage.splits import split_of

_CLOSED_SET = {"protocol": "closed-set"}


def captures_in(snapshot: Snapshot) -> dict[str, Source]:
    ledger = snapshot.ledger(["source_id", "kind", "outcome"]).to_pylist()
    return snapshot.sources(
        [row["source_id"] for row in ledger if row["kind"] == "capture" and row["outcome"] != "erased"]
    )


def in_closed_set(source: Source, split: str) -> Source:
    """With no group, since the shots of one person go to different splits."""
    details = json.dumps(json.loads(source.details or "{}") | _CLOSED_SET, sort_keys=True, ensure_ascii=False)
    return source.model_copy(update={"details": details, "group": "", "split": split})


def split_as_paper(draft: Draft) -> None:
    sources = captures_in(draft.snapshot)
    samples = draft.snapshot.samples(COLUMNS)
    splits = closed_set_splits(samples.filter(is_in(samples, "source_id", set(sources))))
    _store(draft, sources, [in_closed_set(source, splits.get(id_, "train")) for id_, source in sources.items()])


def split_by_people(draft: Draft, settings: DatasetSettings) -> None:
    """Undo `split_as_paper`."""
    sources, changed = captures_in(draft.snapshot), []
    for source in (source for source in sources.values() if is_closed_set(source.details)):
        details = {name: value for name, value in json.loads(source.details).items() if name not in _CLOSED_SET}
        group = min(source.identities, default=details.get("pseudonym", ""))
        update = {
            "details": json.dumps(details, ensure_ascii=False),
            "group": group,
            "split": split_of(group, settings),
        }
        changed.append(source.model_copy(update=update))
    _store(draft, sources, changed)


def _store(draft: Draft, before: dict[str, Source], after: list[Source]) -> None:
    moves = {source.source_id: source.split for source in after if source.split != before[source.source_id].split}
    draft.put_sources(after)
    draft.rewrite(moves, lambda rows: with_column(rows, "split", mapped(rows["source_id"], moves, rows["split"])))
