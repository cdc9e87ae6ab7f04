"""`facemill build` beside the baselines of ../shared/tools/baselines.py, each as a whole command.

    python -m benchmarks.video [CASE...] [--baseline recipe] [--runs 3]

`interview-whole` is the interview with `video.enough_samples=0`. The published `recipe` runs at about real time.
"""

import argparse
import compileall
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

import facemill
from benchmarks.footage import CASES, OTHER_CASES, SHARED, footage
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


def compile_facemill() -> None:
    """As installing it does. A checkout has no bytecode where PYTHONDONTWRITEBYTECODE is set, and starts slower."""
    for folder in Path(facemill.__file__).parent.iterdir():
        (compileall.compile_dir if folder.is_dir() else compileall.compile_file)(folder, quiet=1)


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


def compare(case: str, video: Path, baseline: str, runs: int) -> None:
    ours, theirs = [], []
    options = ["--set", "video.enough_samples=0"] if case == "interview-whole" else []
    many = [sys.executable, "-B", "-c", TUNED_ON_FOLDER, SHARED / "tools"]
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as scratch:
            ours.append(
                timed([sys.executable, "-m", "facemill", "build", video, "--dataset", f"{scratch}/ours", *options])
            )
            people = Dataset(f"{scratch}/ours").head().samples()["identity_id"]
            theirs.append(timed([*(many if video.is_dir() else [*BASELINES, baseline]), video, f"{scratch}/theirs"])[0])
            samples = sum(pq.read_metadata(table).num_rows for table in Path(scratch, "theirs").rglob("*.parquet"))
    seconds, megabytes = median(run[0] for run in ours), max(run[1] for run in ours)
    print(
        f"| {case} | {seconds:.1f} | {median(theirs):.1f} | {median(theirs) / seconds:.1f}x "
        f"| {len(people.unique())} | {len(people)} | {samples} | {megabytes:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"any of {', '.join(CASES + OTHER_CASES)}")
    parser.add_argument("--baseline", choices=("tuned", "recipe"), default="tuned")
    parser.add_argument("--runs", type=int, default=1, help="the median is reported")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "facemill-footage"))
    options = parser.parse_args()
    compile_facemill()
    videos = {case: footage(case, options.work) for case in options.cases}
    print("| video | facemill s | baseline s | ratio | labels | samples | baseline's | peak MB |")
    print("|---" * 8 + "|")
    for case, video in videos.items():
        compare(case, video, options.baseline, options.runs)


if __name__ == "__main__":
    main()
