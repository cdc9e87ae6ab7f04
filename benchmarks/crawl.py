"""`facemill crawl` beside downloading with yt-dlp and building afterwards, and the cost of planning a crawl.

The videos are served by the tests' site on loopback, each after the delay that a line of `--mbit` would cause. Pacing
is off on both sides. Every side is timed as whole commands, and the `tuned` script runs on all cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import facemill
from facemill.pipelines.workers import allowed_cores
from facemill.storage.commit import commit
from facemill.storage.dataset import Dataset
from facemill.storage.records import Source
from tests.crawl.site import PLUGINS, serving

SHARED = Path(__file__).parents[2] / "shared"
ENVIRONMENT = os.environ | {"PYTHONPATH": PLUGINS, "FACEMILL_MODELS": str(SHARED / "models")}


def timed(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], env=ENVIRONMENT, check=True, capture_output=True)
    return time.perf_counter() - start


def crawling(folder: Path, count: int, mbit: float) -> list[tuple[str, float]]:
    with serving() as site:
        for number, video in enumerate(sorted((SHARED / "videos/real").glob("*.mp4"))[:count]):
            site.video(f"v{number}", "channel", data=video.read_bytes())
        site.watch = lambda path: time.sleep(len(site.files.get(path, b"")) * 8e-6 / mbit)
        channel, files = f"{site.url}/list?q=channel", folder / "files"
        options = [f"--set=crawl.{key}={value}" for key, value in site.settings.items()]
        ours_s = timed("-m", "facemill", "crawl", "--url", channel, "--dataset", folder / "crawled", *options)
        download_s = timed("-m", "yt_dlp", "--ignore-config", "-f", "bv", "--fixup=never", "-P", files, channel)
    build_s = timed("-m", "facemill", "build", files, "--dataset", folder / "built")
    start = time.perf_counter()
    with ThreadPoolExecutor(allowed_cores()) as pool:
        list(pool.map(lambda v: timed(SHARED / "tools/baselines.py", "tuned", v, folder / v.stem), files.iterdir()))
    return [
        ("`facemill crawl`", ours_s),
        ("yt-dlp, then `facemill build`", download_s + build_s),
        ("yt-dlp, then the `tuned` script", download_s + time.perf_counter() - start),
    ]


def planning_s(folder: Path, sources: int) -> float:
    """A dry run over names that all have their five videos, so that no request is made."""
    names = [f"Person {number}" for number in range(sources // 5)]
    (folder / "names.txt").write_text("\n".join(names))
    rows = [
        Source(source_id=f"{n:016x}", kind="video", origin=f"http://127.0.0.1/{n}", searched_name=names[n // 5])
        for n in range(5 * len(names))
    ]
    commit(Dataset(folder / "large"), "crawl", lambda draft: draft.put_sources(rows))
    settings = {"crawl.search": "http://127.0.0.1/?q={query}"}
    start = time.perf_counter()
    report = facemill.crawl(folder / "large", names=folder / "names.txt", dry_run=True, settings=settings)
    assert report.unchanged == len(rows)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=8)
    parser.add_argument("--mbit", type=float, default=20)
    parser.add_argument("--sources", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = crawling(Path(folder), options.videos, options.mbit)
        print(f"| {options.videos} videos at {options.mbit:g} Mbit/s | seconds | times ours |\n|---|---|---|")
        for name, seconds in rows:
            print(f"| {name} | {seconds:.1f} | {seconds / rows[0][1]:.2f} |")
        print(f"\nPlanning a crawl with {options.sources:,} sources: {planning_s(Path(folder), options.sources):.2f} s")


if __name__ == "__main__":
    main()
