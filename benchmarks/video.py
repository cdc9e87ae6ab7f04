"""`facemill build` beside the baselines of ../shared/tools/baselines.py, each as a whole command.

    python -m benchmarks.video [CASE...] [--recipe] [--runs 3] [--facemill PATH]

`--recipe` adds the published recipe. It runs at about real time, so it is timed on one of the five repeats
that make up the 1080p video, and multiplied by five.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import pyarrow.parquet as pq

from benchmarks.footage import CASES, SHARED, footage
from facemill.storage.dataset import Dataset

BASELINES = [sys.executable, "-B", SHARED / "tools/baselines.py"]
# Nobody would start Python again for each of many clips, so the baseline is given them in one process.
TUNED_ON_FOLDER = """
import sys, pathlib
sys.path.insert(0, sys.argv[1])
import baselines
for video in pathlib.Path(sys.argv[2]).iterdir():
    baselines.write_tracks(baselines.tuned(str(video)), pathlib.Path(sys.argv[3], video.stem))
"""


def timed(command: list[object]) -> tuple[float, float]:
    """Wall seconds, and the peak resident megabytes of the largest process."""
    environment = os.environ | {"FACEMILL_MODELS": str(SHARED / "models"), "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), env=environment, stdout=output, stderr=output)
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
                break
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak = max(peak, *(member.memory_info().rss for member in family))
        if process.returncode:
            output.seek(0)
            raise SystemExit(output.read().decode())
    return time.perf_counter() - start, peak / 1e6


def compare(case: str, video: Path, facemill: str, runs: int, *, recipe: bool) -> None:
    ours, tuned = [], []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            ours.append(timed([facemill, "build", video, "--dataset", f"{scratch}/ours"]))
            samples = Dataset(f"{scratch}/ours").head().manifest.samples
            if case == "1080p-hour":
                print(f"| {case} | {ours[0][0]:.1f} | | | {samples} | | {ours[0][1]:.0f} |")
                return
            many = [sys.executable, "-B", "-c", TUNED_ON_FOLDER, SHARED / "tools"]
            tuned.append(timed([*(many if video.is_dir() else [*BASELINES, "tuned"]), video, f"{scratch}/tuned"])[0])
            theirs = sum(pq.read_metadata(table).num_rows for table in Path(scratch, "tuned").rglob("*.parquet"))
    seconds, megabytes = median(run[0] for run in ours), max(run[1] for run in ours)
    print(
        f"| {case} | {seconds:.1f} | {median(tuned):.1f} | {median(tuned) / seconds:.1f}x "
        f"| {samples} | {theirs} | {megabytes:.0f} |",
        flush=True,
    )
    if case == "1080p":
        decode = timed([*BASELINES, "decode", video])[0]
        print(f"| 1080p beside `decode` | {seconds:.1f} | {decode:.1f} | {seconds / decode:.2f} of its time | | | |")
    if case == "1080p" and recipe:
        with tempfile.TemporaryDirectory() as scratch:
            slow = 5 * timed([*BASELINES, "recipe", footage("once", video.parent), scratch])[0]
        print(f"| 1080p beside `recipe` | {seconds:.1f} | {slow:.0f} | {slow / seconds:.0f}x | | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"any of {', '.join(CASES)} and 1080p-hour")
    parser.add_argument("--recipe", action="store_true")
    parser.add_argument("--runs", type=int, default=1, help="the median is reported")
    parser.add_argument("--facemill", default=str(Path(sys.executable).with_name("facemill")))
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "facemill-footage"))
    options = parser.parse_args()
    videos = {case: footage(case, options.work) for case in options.cases}
    print("| video | facemill s | baseline s | ratio | samples | baseline's | peak MB |\n|---|---|---|---|---|---|---|")
    for case, video in videos.items():
        compare(case, video, options.facemill, options.runs, recipe=options.recipe)


if __name__ == "__main__":
    main()
