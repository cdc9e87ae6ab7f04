"""`facemill verify` beside sha256sum, and erasing one source beside the scripts that would do it by hand.

    python -m benchmarks.steward [--samples 1000000]

Each time is the best of three, with the files in the page cache. The dataset is generated once, in the temp folder.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.generated import generate
from facemill.storage.dataset import Dataset
from facemill.storage.steward.erase import erase
from facemill.storage.steward.plan import plan_erasure


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def facemill(*arguments: object) -> None:
    run(sys.executable, "-m", "facemill", *arguments)


def best_s(work: Callable[[Path], object], original: Path) -> float:
    """Each try gets its own copy of the dataset, made of hard links."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory(dir=original.parent) as scratch:
            copy = shutil.copytree(original, Path(scratch, "faces"), copy_function=os.link)
            start = time.perf_counter()
            work(copy)
            times.append(time.perf_counter() - start)
    return min(times)


def erase_with_tar(root: Path, source_id: str) -> None:
    """All that plain WebDataset shards allow: search every one. This leaves the tables and the ledger as they were."""
    script = """for shard in $(grep -lF "$1" "$0"/shards/*.tar); do
        tar --delete --wildcards -f - "$1*" < "$shard" > "$shard.new" && mv "$shard.new" "$shard" && sha256sum "$shard"
    done"""
    run("sh", "-ec", script, root, source_id)


def erase_with_tarfile(root: Path, source_id: str) -> None:
    """Find the shards by their tables, and copy them without the source. The ledger is left as it was."""
    for table in sorted(root.glob("shards/*.parquet")):
        if not pc.any(pc.equal(pq.read_table(table, columns=["source_id"])["source_id"], source_id)).as_py():
            continue
        shard, new, offsets = table.with_suffix(".tar"), table.with_suffix(".new"), []
        with tarfile.open(shard) as reader, tarfile.open(new, "w", format=tarfile.USTAR_FORMAT) as writer:
            for member in reader:
                if not member.name.startswith(source_id):
                    offsets += [writer.offset + tarfile.BLOCKSIZE] * member.name.endswith(".jpg")
                    writer.addfile(member, reader.extractfile(member))
        new.replace(shard)
        rows = pq.read_table(table, filters=[("source_id", "!=", source_id)])
        pq.write_table(rows.set_column(rows.column_names.index("offset"), "offset", [offsets]), new)
        new.replace(table)
        hashlib.sha256(shard.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    samples = parser.parse_args().samples
    root = Path(tempfile.gettempdir(), f"facemill-generated-{samples}")
    head = generate(root, samples).snapshot()
    ids = head.ledger(["source_id"])["source_id"].to_pylist()
    source_id, files = ids[len(ids) // 2], [root / file.path for file in head.manifest.files]
    rewritten = set()

    def erase_in_process(copy: Path) -> None:
        dataset = Dataset(copy)
        erase(plan_erasure(dataset, sources=[source_id]), "benchmark")
        rewritten.update(shard.tar.path for shard in head.manifest.shards if not (copy / shard.tar.path).exists())

    size_gb = sum(file.size_bytes for file in head.manifest.files) / 1e9
    print(f"{samples:,} samples in {len(head.manifest.shards)} shards, {size_gb:.1f} GB\n")
    print("| job | baseline | baseline, s | facemill, s | ratio |\n|---|---|---|---|---|")
    for job, name, baseline, ours in (
        ("`facemill verify`", "`sha256sum`", lambda _: run("sha256sum", *files), lambda copy: facemill("verify", copy)),
        (
            "`facemill erase`, one source",
            "`grep`, `tar --delete`",
            lambda copy: erase_with_tar(copy, source_id),
            lambda copy: facemill("erase", copy, "--source", source_id, "--yes"),
        ),
        (
            "the same, both in a running Python",
            "pyarrow, `tarfile`",
            lambda copy: erase_with_tarfile(copy, source_id),
            erase_in_process,
        ),
    ):
        theirs_s, ours_s = best_s(baseline, root), best_s(ours, root)
        print(f"| {job} | {name} | {theirs_s:.2f} | {ours_s:.2f} | {theirs_s / ours_s:.1f}x |")
    print(f"\nThe erasure rewrote {len(rewritten)} of {len(head.manifest.shards)} shards.")


if __name__ == "__main__":
    main()
