"""`facemill export --format clips` beside a script that calls ffmpeg once a clip, each as a whole command.

    python -m benchmarks.clips [CASE...] [--minutes N] [--runs 1] [--at-once 1]

A case is `edited`, `interview` (the television interview at 1080p, repeated for `--minutes`, with noise for sound) or
the path of a dataset.
The script is given each clip's exact times and one fixed square, and uses ffmpeg's own threads.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

import facemill
from benchmarks.footage import SHARED
from benchmarks.video import timed
from facemill.pipelines.clips.encode import AAC, X264
from facemill.pipelines.clips.records import ClipSettings
from facemill.pipelines.clips.sound import RATE
from facemill.storage.dataset import Dataset

FOLDER = Path(tempfile.gettempdir(), "facemill-footage")
FACEMILL = [sys.executable, "-m", "facemill"]
FFMPEG = ["ffmpeg", "-v", "error", "-nostdin", "-y"]
INTERVIEW = SHARED / "videos/edited/tv_interview_two_cameras_720p.mp4"


def interview(minutes: float) -> Path:
    once, target = FOLDER / "interview-once.mp4", FOLDER / f"interview-{minutes:g}.mp4"
    FOLDER.mkdir(exist_ok=True)
    if not once.exists():
        subprocess.run(["bash", SHARED / "tools/footage.sh", once, "1080", "1", INTERVIEW], check=True)
    if not target.exists():
        inputs = ["-stream_loop", "-1", "-i", once, "-f", "lavfi", "-i", "anoisesrc=color=pink:r=44100:seed=1"]
        coding = f"-t {60 * minutes} -c:v copy -ac 2 -c:a aac -aac_coder fast".split()
        subprocess.run([*FFMPEG, *inputs, *coding, target], check=True)
    return target


def dataset_of(case: str, minutes: float) -> Path:
    """With every track. What is already built is not built again."""
    if case not in ("edited", "interview"):
        return Path(case)
    videos = SHARED / "videos/edited" if case == "edited" else interview(minutes)
    dataset = FOLDER / f"tracks-{videos.stem}"
    timed([*FACEMILL, "build", videos, "--dataset", dataset, "--set", "video.enough_samples=0"])
    return dataset


def ffmpeg_commands(dataset: Path, export: Path, out: Path) -> list[list[str]]:
    sources = {row["source_id"]: row for row in facemill.open(dataset).sources().to_pylist()}
    frames, size, commands = pq.read_table(export / "frames.parquet"), ClipSettings().size_px, []
    x264 = [word for name, value in X264.items() if name != "threads" for word in (f"-{name}", value)]
    for clip in (row for table in export.glob("*/metadata.parquet") for row in pq.read_table(table).to_pylist()):
        matrices = frames["transform"].filter(pc.equal(frames["tracklet_id"], clip["tracklet_id"])).to_pylist()
        back = cv2.invertAffineTransform(np.median(matrices, axis=0).reshape(2, 3))
        source = sources[clip["source_id"]]
        side = min(round(size * back[0, 0]), source["width"], source["height"])
        command = [*FFMPEG, "-ss", clip["start_s"], "-t", clip["end_s"] - clip["start_s"], "-i", source["origin"]]
        command += ["-vf", f"crop={side}:{side}:{back[0, 2]:.0f}:{back[1, 2]:.0f},scale={size}:{size}:flags=bilinear"]
        command += ["-c:v", "libx264", *x264]
        command += ["-c:a", "aac", "-b:a", AAC["b"], "-aac_coder", AAC["aac_coder"], "-ac", 1, "-ar", RATE]
        commands.append([*map(str, command), str(out / f"{clip['tracklet_id']}.mp4")])
    return commands


def measure(dataset: Path, at_once: int) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "clips")
        ours_s, peak_mb = timed([*FACEMILL, "export", dataset, export, "--format", "clips"])
        commands = ffmpeg_commands(dataset, export, Path(folder))
        frames = pq.read_metadata(export / "frames.parquet").num_rows
        start = time.perf_counter()
        with ThreadPoolExecutor(at_once) as threads:
            list(threads.map(partial(subprocess.run, check=True), commands))
        return len(commands), frames, ours_s, time.perf_counter() - start, peak_mb


def share_of_tracks(dataset: Path) -> float:
    """Of the dataset's bytes."""
    head = Dataset(dataset).snapshot()
    tracks = pc.sum(pc.binary_length(head.tracklets(["track"])["track"])).as_py()
    return tracks / sum(file.size_bytes for file in head.manifest.files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["edited", "interview"])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=1, help="how many calls of ffmpeg the script runs side by side")
    options = parser.parse_args()
    print("| case | clips | frames | facemill, s | ffmpeg script, s | ratio | peak, MB | tracks, of the dataset |")
    print("|---" + "|--:" * 7 + "|")
    for case in options.cases:
        dataset = dataset_of(case, options.minutes)
        runs = [measure(dataset, options.at_once) for _ in range(options.runs)]
        clips, frames, ours_s, theirs_s, peak_mb = map(median, zip(*runs, strict=True))
        figures = (
            f"{ours_s:.1f} | {theirs_s:.1f} | {theirs_s / ours_s:.2f}x | {peak_mb:.0f} | {share_of_tracks(dataset):.1%}"
        )
        print(f"| {case} | {clips:,.0f} | {frames:,.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
