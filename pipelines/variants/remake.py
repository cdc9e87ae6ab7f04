"""Making a source's variants again in the job that rebuilds it, so that no snapshot is without them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from facemill.pipelines.stored import StoredSource
from facemill.pipelines.variants.settings import VariantSettings
from facemill.pipelines.workers import Workers
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.funnel import Funnel
from facemill.storage.records import Provenance, Source
from facemill.storage.schema import SAMPLES
from facemill.storage.staging import Row, Stage, Staged
from facemill.storage.tracklet import Tracklet

if TYPE_CHECKING:
    from facemill.pipelines.variants.kinds import VariantKind


@dataclass(frozen=True)
class Remake:
    kind: "VariantKind"
    share: float
    """Of the source's originals that had one. It is under 1 after `augment --images-each`."""


class VariantRemakes:
    """Finds the kinds of variant that stored sources have. Each `augment` recorded its settings in a manifest."""

    def __init__(self, base: Snapshot, stored: Mapping[str, StoredSource]) -> None:
        self._dataset, self._stored = base.dataset, stored
        self._any = any(shard.counts["variant"].keys() - {"original"} for shard in base.manifest.shards)
        self._kinds: dict[str, VariantKind] = {}
        self._unread = self._recorded_kinds()

    def for_sources(self, sources: Sequence[Source]) -> dict[str, list[Remake]]:
        ids = [s.source_id for s in sources if s.source_id in self._stored and self._stored[s.source_id].samples]
        if not (self._any and ids):
            return {}
        rows = self._dataset.on_head(lambda head: head.samples_of(ids))
        originals = Counter(rows["source_id"].filter(pc.is_null(rows["parent_key"])).to_pylist())
        variants = rows.select(["source_id", "key", "parent_key"]).drop_null().to_pydict().values()
        counts = Counter((id_, key.removeprefix(parent)) for id_, key, parent in zip(*variants, strict=True))
        remakes = defaultdict(list)
        for (id_, suffix), count in sorted(counts.items()):
            while suffix not in self._kinds and (kind := next(self._unread, None)):
                self._kinds[kind.suffix] = kind
            if suffix in self._kinds:
                remakes[id_].append(Remake(self._kinds[suffix], count / originals[id_]))
        return dict(remakes)

    def _recorded_kinds(self) -> Iterator["VariantKind"]:
        from facemill.pipelines.variants.kinds import kinds_of

        for number in reversed(self._dataset.numbers()):
            if recorded := self._dataset.recorded(number).manifest.settings.get("variants"):
                yield from kinds_of(VariantSettings.model_validate(recorded))


class RemakingStage(Stage):
    """Adds the variants to the rows that a job seals."""

    def __init__(
        self,
        dataset: Dataset,
        job_id: str,
        provenance: Provenance,
        remakes: Mapping[str, list[Remake]],
        workers: Workers,
    ) -> None:
        super().__init__(dataset, job_id, provenance)
        self._remakes, self._workers = remakes, workers

    def finish(
        self,
        sources: Sequence[Source],
        rows: Sequence[Row] = (),
        funnel: Funnel | None = None,
        tracklets: Sequence[Tracklet] = (),
    ) -> Staged:
        from facemill.pipelines.variants.job import make_variants

        work, seen = [], Counter[str]()
        for row in rows:
            place = seen[row["source_id"]]
            seen[row["source_id"]] += 1
            kinds = [
                remake.kind
                for remake in self._remakes.get(row["source_id"], ())
                if remake.kind.suits(row["width"]) and place * remake.share % 1 < remake.share  # spread evenly
            ]
            if kinds:
                work.append(({name: row[name] for name in SAMPLES.names}, self.image(row), kinds))
        quality = self._provenance.settings["crops"]["jpeg_quality"]
        made = [row for samples in make_variants(work, quality, self._workers) for row in self.keep(samples)]
        return super().finish(sources, [*rows, *made], funnel, tracklets)
