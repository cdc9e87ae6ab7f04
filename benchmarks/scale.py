"""`status`, planning a run and committing one more source, on 100,000 sources and 10 million samples.

The ledger, the manifest and every sample table are real. Of the tars only the last is, since nothing timed here opens
another, and its small pictures make it half the usual size. The videos are files of a few bytes, never decoded.
Needs about 1.5 GB in the temporary folder.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.generated import SAMPLES_PER_SHARD, generate
from facemill.common.progress import Progress
from facemill.pipelines.intake import Intake
from facemill.pipelines.jobs import LocalExecutor
from facemill.pipelines.settings import BuildSettings
from facemill.pipelines.video.build import build
from facemill.pipelines.video.recipe import video_recipes
from facemill.pipelines.workers import Processes
from facemill.storage.commit import SOURCES_PER_PAGE, Draft, commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import File, Shard, Source
from facemill.storage.schema import LEDGER, read_table, with_column, write_table
from tests.support import stage_source

EACH = 100  # samples of a source, and pairs of hashes in its fingerprint
LIMIT_S = 2
SETTINGS = BuildSettings()


def grow(dataset: Dataset, videos: Path, count: int) -> None:
    """Put `count` more sources before the one real shard that `dataset` has."""
    videos.mkdir()
    files = [videos / f"{number:06d}.mp4" for number in range(count)]
    for file in files:
        file.write_text(file.name)
    intake = Intake(dataset, SETTINGS.dataset, Progress())
    sources, recipe = intake.identify(files, "video"), video_recipes(SETTINGS, intake.base.manifest).of("")
    real = intake.base.manifest.shards[-1]
    template, step = read_table(dataset.store, real.table.path), SAMPLES_PER_SHARD // EACH

    def change(draft: Draft) -> None:
        shards = [_shard(dataset, real, template, sources[n : n + step], n) for n in range(0, count, step)]
        pages = [
            _page(dataset, sources[n : n + SOURCES_PER_PAGE], recipe.text, n) for n in range(0, count, SOURCES_PER_PAGE)
        ]
        manifest = draft.snapshot.manifest
        # The last page is the one that a commit rewrites, so it is a large one.
        draft._update(shards=shards + manifest.shards, ledger=manifest.ledger + pages)

    commit(dataset, "build", change)


def _shard(dataset: Dataset, real: Shard, template: pa.Table, sources: list[Source], number: int) -> Shard:
    rows, stem = template.slice(0, len(sources) * EACH), f"shards/000001-{number:06d}-00000000"
    ids = pa.array([source.source_id for source in sources]).take(np.arange(len(rows)) // EACH)
    for name in ("key", "source_id", "tracklet_id", "identity_id"):
        rows = with_column(rows, name, pc.binary_join_element_wise(ids, pc.utf8_slice_codeunits(rows[name], 16), ""))
    rows = with_column(rows, "file", pa.repeat(f"{stem}.tar", len(rows)))
    dataset.store.write(f"{stem}.tar", b"")
    tar = real.tar.model_copy(update={"path": f"{stem}.tar", "rows": len(rows)})
    return Shard(tar=tar, table=write_table(dataset.store, f"{stem}.parquet", rows), counts=real.counts)


def _page(dataset: Dataset, sources: list[Source], settings: str, number: int) -> File:
    rng = np.random.default_rng(number)
    rows = [
        source.model_dump()
        | {"settings": settings, "split": "train", "samples": EACH, "fingerprint": rng.bytes(16 * EACH)}
        | {"identities": [f"{source.source_id}-p{person}" for person in range(2)], "group": f"name {n // 10}"}
        for n, source in enumerate(sources, number)
    ]
    return write_table(
        dataset.store, f"ledger/000001-{number:06d}-00000000.parquet", pa.Table.from_pylist(rows, LEDGER)
    )


def steps(folder: Path, count: int) -> dict[str, Callable[[], object]]:
    location, videos = folder / "faces", folder / "videos"
    # A ledger page one short of full is the most that a commit ever has to write again.
    grow(generate(location, SAMPLES_PER_SHARD, EACH), videos, count - 1)
    executor, some = LocalExecutor(Processes()), sorted(videos.iterdir())[:1000]

    def plan(paths: list[Path]) -> None:
        report = build(paths, Dataset(location), SETTINGS, executor, Progress())
        assert report.unchanged and not report.changed, report

    def add() -> None:
        id_ = hashlib.sha256(b"one more").hexdigest()[:16]
        fingerprint = np.random.default_rng(1).bytes(16 * EACH)
        staged = stage_source(Dataset(location), id_, people=2, each=EACH // 2, fingerprint=fingerprint)
        intake = Intake(Dataset(location), SETTINGS.dataset, Progress())
        intake.resume(lambda result: result.job_id == staged.job_id)
        assert intake.run([], executor, staged.provenance, "").samples == EACH

    status = [sys.executable, "-m", "facemill", "status", str(location)]
    return {
        "`facemill status`, the whole command": lambda: subprocess.run(status, check=True, capture_output=True),
        f"plan a run over {len(some):,} files": lambda: plan(some),
        "plan a run over the file of every source": lambda: plan([videos]),
        "open the dataset, stage one more source and commit it": add,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=100_000)
    count = parser.parse_args().sources
    with tempfile.TemporaryDirectory() as folder:
        timed = steps(Path(folder), count)
        print(f"| {count:,} sources, {count * EACH:,} samples | seconds | limit | limit / ours |\n|---|---|---|---|")
        for name, step in timed.items():
            start = time.perf_counter()
            step()
            seconds = time.perf_counter() - start
            print(f"| {name} | {seconds:.2f} | {LIMIT_S} | {LIMIT_S / seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
