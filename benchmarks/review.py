"""Opening and scrolling the review page on a million samples, in a real Chromium.

The baseline is the least that a page must do if it loads the samples first, as a notebook would: start Python, read
the sample tables with pyarrow, and sort the people by doubt. It draws nothing.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.generated import generate

BASELINE = """
import glob, sys
import pyarrow.parquet as pq
samples = pq.read_table(glob.glob(sys.argv[1] + "/shards/*.parquet"))
samples.group_by("identity_id").aggregate([("doubt", "max")]).sort_by("doubt_max")
"""
SCREEN_FILLED = """() => {
    const rows = [...document.querySelectorAll("#people .row")];
    const pictures = [...document.querySelectorAll("#people img")];
    return rows.length && rows.every((row) => row.firstChild) && pictures.every((picture) => picture.naturalWidth);
}"""
# By the browser's own clock, since Playwright looks at a page only now and then. The first paint has the totals.
PAINTED_AND_LOADED = """() => [
    performance.getEntriesByName("first-contentful-paint")[0].startTime,
    Math.max(...performance.getEntriesByType("resource").map((entry) => entry.responseEnd)),
].map((time) => performance.timeOrigin + time)"""
SCROLL = """async (pixels) => {
    const list = document.querySelector("#people .list"), times = [];
    for (let frame = 0; frame < 300; frame++) {
        times.push(await new Promise(requestAnimationFrame));
        list.scrollTop += pixels;
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def measure(page: Page, dataset: Path) -> dict[str, float]:
    start, seconds = time.time(), {}
    command = [sys.executable, "-m", "facemill", "review", str(dataset)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            page.goto(re.findall(r"http://\S+", server.stdout.readline())[0])
            page.wait_for_function("() => !document.querySelector('.loading')")
            painted_ms, loaded_ms = page.evaluate(PAINTED_AND_LOADED)
            seconds["From the command to the page with its totals"] = painted_ms / 1000 - start
            seconds["From the command to all plots and checks"] = loaded_ms / 1000 - start
            start = time.perf_counter()
            page.keyboard.press("2")
            page.wait_for_function(SCREEN_FILLED)
            seconds["Then to a full screen of faces"] = time.perf_counter() - start
            frames_ms = page.evaluate(SCROLL, 20)
            seconds["Median frame, scrolling 20 px a frame"] = statistics.median(frames_ms) / 1000
            seconds["95th percentile frame"] = statistics.quantiles(frames_ms, n=20)[-1] / 1000
            start = time.perf_counter()
            page.locator("#people .list").evaluate(
                "list => { list.scrollTop = list.scrollHeight / 2; return new Promise(requestAnimationFrame); }"
            )
            page.wait_for_function(SCREEN_FILLED)
            seconds["From a jump to the middle to a full screen"] = time.perf_counter() - start
        finally:
            server.terminate()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    samples = parser.parse_args().samples
    dataset = Path(tempfile.gettempdir(), f"facemill-generated-{samples}")
    generate(dataset, samples)
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", BASELINE, str(dataset)], check=True)
    baseline_s = time.perf_counter() - start
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        seconds = measure(page, dataset)
    print(f"| {samples:,} samples | review, s | loading the table first, s | ratio |\n|---|--:|--:|--:|")
    for step, taken_s in seconds.items():
        beside = f"{baseline_s:.2f} | {baseline_s / taken_s:.1f}x" if step.startswith("From the command") else " | "
        print(f"| {step} | {taken_s:.3f} | {beside} |")


if __name__ == "__main__":
    main()
