"""Adding to a dataset the variants that it lacks."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow.compute as pc

from facemill.common.progress import Progress
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import Executor
from facemill.pipelines.recipes import recalled
from facemill.pipelines.report import Report
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.variants import subset
from facemill.pipelines.variants.job import VariantJob
from facemill.pipelines.variants.kinds import VariantKind, kinds_of
from facemill.pipelines.variants.settings import VariantSettings
from facemill.storage.consent import Permission
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.decided import rejected_keys
from facemill.storage.records import Provenance
from facemill.storage.schema import read_table
from facemill.storage.selection.select import require_samples, select
from facemill.storage.selection.settings import SelectionSettings

_JOB_PARENTS = 512


def augment(
    dataset: Dataset,
    build: BuildSettings,
    settings: VariantSettings,
    executor: Executor,
    progress: Progress,
    asked: SelectionSettings | None = None,
) -> Report:
    dataset.snapshot()  # there must be a dataset already
    provenance = Provenance(operation="augment", settings={"variants": settings.model_dump(mode="json")})
    intake = Intake(dataset, build.dataset, progress)
    jpeg_quality = recalled(build.crops, intake.base.manifest.settings.get("crops")).jpeg_quality

    def plan(head: Snapshot) -> list[VariantJob]:
        intake.report.notes.clear()
        return list(
            _jobs(head, _wanted(head, settings, asked or SelectionSettings(), intake.report.notes), jpeg_quality)
        )

    return intake.run(dataset.on_head(plan), executor, provenance, "Making variants")


def _wanted(
    snapshot: Snapshot, settings: VariantSettings, asked: SelectionSettings, notes: list[str]
) -> dict[str, Sequence[VariantKind]]:
    """The kinds that each chosen original lacks. One that a steward has rejected is not made again."""
    kinds = kinds_of(settings)
    selected = require_samples(select(snapshot, asked, Permission(snapshot.dataset), {"variant": ["original"]}))
    notes += selected.report.lines()
    originals, samples = selected.samples([*subset.COLUMNS, "width"]), snapshot.samples(["key", "variant"])
    made = {
        *samples["key"].filter(pc.not_equal(samples["variant"], "original")).to_pylist(),
        *rejected_keys(snapshot).to_pylist(),
    }
    widths = dict(zip(originals["key"].to_pylist(), originals["width"].to_pylist(), strict=True))
    if settings.people or settings.images_each:
        varied = {key for key in widths if any(key + kind.suffix in made for kind in kinds)}
        chosen, people = subset.draw(originals, varied, settings)
        widths = {key: width for key, width in widths.items() if key in chosen}
        if people < (settings.people or 1):
            notes.append(f"Only {people:,} people have {settings.images_each or 1} or more pictures.")
    if too_small := [kind.name for kind in kinds if not kind.suits(min(widths.values(), default=1024))]:
        notes.append(f"Crops that are no larger than that have no {', '.join(too_small)} variant.")
    lacking = {
        key: tuple(kind for kind in kinds if kind.suits(width) and key + kind.suffix not in made)
        for key, width in widths.items()
    }
    return {key: own for key, own in lacking.items() if own}


def _jobs(snapshot: Snapshot, wanted: Mapping[str, Sequence[VariantKind]], jpeg_quality: int) -> Iterator[VariantJob]:
    for shard in snapshot.manifest.shards if wanted else ():
        stored = read_table(snapshot.dataset.store, shard.table.path, ["key"])["key"].to_pylist()
        keys = [key for key in stored if key in wanted]
        for start in range(0, len(keys), _JOB_PARENTS):
            some = {key: wanted[key] for key in keys[start : start + _JOB_PARENTS]}
            yield VariantJob(shard.table.path, some, jpeg_quality)
