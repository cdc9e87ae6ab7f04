"""Linking a million generated tracklet vectors, and adding one real video to them.

    python -m benchmarks.link_scale [--tracklets N]

Each source has ten tracklets of five people, and each person is in four sources. The vectors are isotropic, the
hardest case for an index, with a cosine of about 0.85 between two sources' means of one person.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.footage import SHARED
from benchmarks.generated import generate
from facemill.pipelines.registry import MODELS
from facemill.storage.commit import Draft, commit
from facemill.storage.people.neighbours import unit
from facemill.storage.schema import read_table, with_column, write_table
from facemill.storage.tracklet import VECTOR_TYPE

SOURCES_EACH, NOISE = 4, 0.6
VIDEO = SHARED / "videos/real/tv_interview_splitscreen_720p.mp4"


def add_vectors(draft: Draft) -> None:
    rng, pages = np.random.default_rng(0), []
    labels = pc.unique(draft.snapshot.tracklets(["identity_id"])["identity_id"])
    people = rng.permutation(len(labels)) // SOURCES_EACH
    faces = unit(rng.standard_normal((people.max() + 1, 128), np.float32))
    for page in draft.snapshot.manifest.tracklets:
        rows = read_table(draft.store, page.path)
        own = faces[people[pc.index_in(rows["identity_id"], labels).to_numpy()]]
        vectors = unit(own + NOISE * unit(rng.standard_normal(own.shape, np.float32))).astype(VECTOR_TYPE)
        rows = with_column(rows, "vector", [vector.tobytes() for vector in vectors])
        for name, value in (("embedder", MODELS["sface"].sha256), ("same_person_cosine", 0.363)):
            rows = with_column(rows, name, pa.repeat(value, rows.num_rows))
        pages.append(write_table(draft.store, f"{draft._stem('tracklets')}.parquet", rows))
    draft._update(tracklets=pages)


def make(location: Path, tracklets: int) -> None:
    commit(generate(location, tracklets, per_source=10, people=5), "build", add_vectors)


def timed(*arguments: object) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "facemill", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    last = process.stdout.read().splitlines()[-1]
    usage: resource.struct_rusage = os.wait4(process.pid, 0)[2]
    cpu_s, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3
    return f"{time.perf_counter() - start:.1f} s, {cpu_s:.1f} CPU s, {peak_mb:.0f} MB: {last}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tracklets", type=int, default=1_000_000)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "facemill-link-scale"))
    options = parser.parse_args()
    os.environ["FACEMILL_MODELS"] = str(SHARED / "models")
    shutil.rmtree(options.work, ignore_errors=True)
    # In another process, since a child's peak memory counts from its parent's.
    with ProcessPoolExecutor(1) as other:
        other.submit(make, large := options.work / "large", options.tracklets).result()
    print("link:", timed("link", large), f"The truth is {options.tracklets // 2 // SOURCES_EACH:,}.", flush=True)
    print("one video, into an empty dataset:", timed("build", VIDEO, "--dataset", options.work / "empty"))
    print("one video, into the large one:", timed("build", VIDEO, "--dataset", large))


if __name__ == "__main__":
    main()
