"""Linking a whole dataset: embed what has no vector yet, then derive every label and split."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from facemill.common.errors import DamagedError
from facemill.common.progress import UNWATCHED, Progress
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.people.embedding import ChosenEmbedder, lacking_vectors
from facemill.pipelines.recipes import recalled
from facemill.pipelines.registry import ModelUnavailableError
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.workers import Threads, Workers
from facemill.storage.commit import Draft, commit
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.people.derive import derive
from facemill.storage.tracklet_table import with_vectors

_LISTED = 100


class Suggestion(BaseModel):
    identity_ids: tuple[str, str]
    cosine: float


class LinkReport(BaseModel):
    snapshot: int = 0
    changed: bool = False
    embedded: int = 0
    """Tracklets whose vectors were computed from their stored crops."""
    joined: int = 0
    """Labels that gave way to an older one of the same person."""
    moved: int = 0
    """People whose split changed."""
    people: int = 0
    suggested: int = 0
    suggestions: list[Suggestion] = []
    """The surest of them."""
    notes: list[str] = []


def link(dataset: Dataset, settings: BuildSettings, workers: Workers, progress: Progress) -> LinkReport:
    first, report = dataset.snapshot(), LinkReport()
    if not (embedder := ChosenEmbedder.of(first, settings.models)):
        report.notes.append(
            "With no embedder, no face was compared. Give --embedder sface, online or with FACEMILL_MODELS."
        )
    seen, vectors = first, None
    if embedder:
        seen, vectors = dataset.on_head(lambda head: (head, lacking_vectors(head, embedder, workers, progress)))

    def change(draft: Draft) -> None:
        chosen = recalled(settings.dataset, draft.base.manifest.settings.get("dataset"))
        if embedder and vectors is not None and vectors.num_rows:
            report.embedded = _store(draft, seen, vectors)
            draft.record({}, {"embedder": embedder.use})
        progress.start("Linking", None)
        derived = derive(draft, chosen)
        report.joined, report.moved = len(derived.merges), len(derived.splits)
        if draft.changed or settings.dataset.model_fields_set:
            draft.record({"dataset": chosen.model_dump()}, {})

    head = commit(dataset, "link", change)
    return described(head, report.model_copy(update={"changed": head.number != first.number}))


def described(snapshot: Snapshot, report: LinkReport) -> LinkReport:
    suggestions = snapshot.suggestions()
    listed = [
        Suggestion(identity_ids=(row["first"], row["second"]), cosine=row["cosine"])
        for row in suggestions.slice(0, _LISTED).to_pylist()
    ]
    people = len(pc.unique(snapshot.tracklets(["identity_id"])["identity_id"]))
    facts = {"snapshot": snapshot.number, "people": people, "suggested": suggestions.num_rows, "suggestions": listed}
    return report.model_copy(update=facts)


def vectors_for_approval(snapshot: Snapshot, progress: Progress = UNWATCHED) -> pa.Table:
    """For `run_checks`, which compares the people of different splits: those of people who have no stored vector."""
    if len({split for shard in snapshot.manifest.shards for split in shard.counts["split"]}) > 1:
        with suppress(ModelUnavailableError, DamagedError, FileNotFoundError):  # the checks then say so
            if embedder := ChosenEmbedder.of(snapshot, ModelSettings()):
                return lacking_vectors(snapshot, embedder, Threads(), progress, by_person=True)
    return pa.table({})


def _store(draft: Draft, seen: Snapshot, vectors: pa.Table) -> int:
    """A source that was built again since it was `seen` has other faces under the same tracklet ids."""
    recipes = [
        dict(zip(*s.ledger(["source_id", "recipe"]).to_pydict().values(), strict=True)) for s in (seen, draft.base)
    ]
    rows = draft.snapshot.tracklets(["source_id", "tracklet_id"])
    holders = rows["source_id"].filter(pc.is_in(rows["tracklet_id"], vectors["tracklet_id"].combine_chunks()))
    ids = [id_ for id_ in holders.to_pylist() if recipes[0].get(id_) == recipes[1][id_]]
    draft.put_tracklets(set(ids), with_vectors(draft.snapshot.tracklets(source_ids=ids), vectors))
    return len(ids)
