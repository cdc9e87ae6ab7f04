"""`build`, `import` and `link` on the CPU and with `--device cuda`, each as a whole command. Needs nvidia-smi.

    python -m benchmarks.gpu [JOB...] [--workers 2 16] [--copies 8] [--beside CHECKOUT]
    python -m benchmarks.gpu --shares    # needs no GPU: how much of each job's CPU time a GPU would be given

`--beside` also times `--device cuda` in another checkout. Samples are compared with those of the job's first row.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

import facemill
from benchmarks.footage import EDITED, SHARED
from facemill.pipelines.faces.network import Network
from facemill.pipelines.workers import Inline, Processes
from facemill.storage.dataset import Dataset

HERE = Path(__file__).parents[1]
JOBS = ("build", "import", "link")


def copied(files: list[Path], folder: Path, copies: int) -> Path:
    """Each copy ends in an MP4 `free` box of its own, which JPEG readers ignore too, so that it is a new source."""
    for file, copy in product(files, range(copies)):
        target = folder / file.parent.name / f"{copy}-{file.name}"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.read_bytes() + b"\0\0\0\x0cfree" + copy.to_bytes(4))
    return folder


@contextmanager
def gpu_memory() -> Iterator[list[int]]:
    """Filled, at the end, with readings in MiB."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
        readings = [int(watcher.stdout.readline())]
        try:
            yield readings
        finally:
            watcher.terminate()
        readings += map(int, watcher.stdout.read().split())


def timed(checkout: Path, arguments: list[object], limit_s: float) -> float | None:
    command, start = [sys.executable, "-m", "facemill", *map(str, arguments)], time.perf_counter()
    try:
        done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, timeout=limit_s)
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - start


def samples_of(dataset: Path) -> dict[tuple[str, str], list[float]]:
    rows = Dataset(dataset).head().samples().select(["key", "identity_id", "landmarks"]).to_pylist()
    return {(row["key"], row["identity_id"]): row["landmarks"] for row in rows}


def agreement(found: dict, expected: dict) -> str:
    gaps = [np.abs(np.subtract(found[key], expected[key])).max() for key in found.keys() & expected.keys()]
    return f"{len(gaps)} of {len(expected)} | {max(gaps, default=np.nan):.2g}"


def inputs_of(job: str, scratch: Path, copies: int) -> Path:
    files = list(EDITED.values()) if job == "build" else sorted(SHARED.glob("faces/lfw_test/*/*.jpg"))
    return copied(files, scratch / "inputs", copies)


def shares(job: str, scratch: Path, options: argparse.Namespace) -> None:
    """Runs the job in this process, and times the models by where `--device cuda` would run them."""
    spent, run = Counter(), Network.run

    def timed_run(network: Network, images: list) -> list:
        start, outputs = time.thread_time(), run(network, images)
        spent[images[0][0].size >= network.min_gpu_pixels] += time.thread_time() - start
        return outputs

    inputs, dataset = inputs_of(job, scratch, options.copies), scratch / "faces"
    if job == "link":
        facemill.import_photos(inputs, dataset=dataset)
    with patch.object(Network, "run", timed_run), patch.object(Processes, "map", Inline.map):
        start = time.process_time()
        if job == "link":
            facemill.link(dataset, workers=1)
        else:
            (facemill.build if job == "build" else facemill.import_photos)(inputs, dataset=dataset, workers=1)
        total = time.process_time() - start
    print(f"| {job} | {total:.1f} | {spent[True] / total:.0%} | {spent[False] / total:.0%} |", flush=True)


def compare(job: str, scratch: Path, options: argparse.Namespace) -> None:
    inputs, dataset, unlinked = inputs_of(job, scratch, options.copies), scratch / "faces", scratch / "start"
    if job == "link":
        timed(HERE, ["import", inputs, "--dataset", unlinked], 3600)
    arguments = [job, dataset] if job == "link" else [job, inputs, "--dataset", dataset]
    ways = [("cpu", HERE), ("cuda", HERE), *(("cuda", checkout) for checkout in options.beside)]
    first, earlier = None, {}
    for workers, (device, checkout) in product(options.workers, ways):
        shutil.rmtree(dataset, ignore_errors=True)
        if job == "link":
            shutil.copytree(unlinked, dataset)
        with gpu_memory() as used:
            seconds = timed(checkout, [*arguments, "--device", device, "--workers", workers], options.limit)
        way = device if checkout == HERE else f"{device} in {checkout.name}"
        result = f"over {options.limit:.0f} | | | |"
        if seconds:
            first = first or samples_of(dataset)
            same = earlier.setdefault(way, found := samples_of(dataset)) == found
            result = f"{seconds:.1f} | {len(found)} | {agreement(found, first)} | {'yes' if same else 'no'}"
        print(f"| {job} | {workers} | {way} | {max(used) - used[0]} | {result} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 16])
    parser.add_argument("--copies", type=int, default=1, help="of each video and photo")
    parser.add_argument("--beside", type=Path, action="append", default=[])
    parser.add_argument("--limit", type=float, default=600, help="seconds after which a command is stopped")
    parser.add_argument("--shares", action="store_true")
    options = parser.parse_args()
    os.environ |= {"FACEMILL_MODELS": str(SHARED / "models"), "ORT_DISABLE_TELEMETRY": "1"}
    columns = "workers | device | GPU MiB | s | samples | same key and label | most px apart | repeatable"
    columns = "core seconds | models, for a GPU | models, staying on the CPU" if options.shares else columns
    print(f"| job | {columns} |", "|---" * (columns.count("|") + 2) + "|", sep="\n")
    for job in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            (shares if options.shares else compare)(job, Path(scratch), options)


if __name__ == "__main__":
    main()
