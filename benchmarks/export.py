"""Exporting shuffled WebDataset shards, beside the script that a user would write with the webdataset library.

The script shuffles within a buffer only, and checks no hash and writes no metadata.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.generated import generate

BASELINE = """
import glob, os, sys
import webdataset
os.mkdir(sys.argv[2])
shards = sorted(glob.glob(sys.argv[1] + "/shards/*.tar"))
with webdataset.ShardWriter(sys.argv[2] + "/%05d.tar", maxsize=128e6, verbose=0, encoder=False, mtime=0) as writer:
    for sample in webdataset.WebDataset(shards, shardshuffle=100).shuffle(20_000):
        writer.write({name: sample[name] for name in ("__key__", "jpg", "json")})
"""


def seconds(program: list[str], dataset: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, *program, str(dataset), f"{folder}/out"], check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100_000)
    samples = parser.parse_args().samples
    dataset = Path(tempfile.gettempdir(), f"facemill-generated-{samples}")
    generate(dataset, samples)
    theirs, ours = seconds(["-c", BASELINE], dataset), seconds(["-m", "facemill", "export"], dataset)
    print("| export | facemill, s | webdataset script, s | ratio |\n|---|--:|--:|--:|")
    print(f"| {samples:,} samples | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}x |")


if __name__ == "__main__":
    main()
