"""How true and how hard the drawn pairs are, on the programmes of ../shared/videos/edited.

    python -m benchmarks.pairs [--dataset DIR] [-- OPTIONS FOR facemill build]

The truth is model-labelled. It names people within each programme, and no one is taken to appear in two.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np

import facemill
from benchmarks.footage import SHARED
from benchmarks.labels import run
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.pairs import PairPool
from facemill.storage.splits import SPLITS
from facemill.training.evaluation.evaluate import Evaluation
from facemill.training.loader import select
from facemill.training.validation import PAIRS


def count_faults(snapshot: Snapshot) -> dict[str, int]:
    shown = runpy.run_path(str(SHARED / "tools/score_real.py"))["shown"]
    truths = {
        id_: json.loads(Path(source.origin).with_suffix(".truth.json").read_text())
        for id_, source in snapshot.sources().items()
    }
    rows = select(snapshot, ["box_xyxy"], crop="aligned", variant="original")
    labels = [(row["source_id"], shown(row, truths[row["source_id"]])) for row in rows.to_pylist()]
    person = np.array([f"{source} {label}" if len(label) == 1 else "" for source, label in labels])
    pool = PairPool.of_samples(snapshot, rows)[0]
    first, second, same = pairs = pool.draw_test(PAIRS)
    judged = (person[first] != "") & (person[second] != "")
    wrong = judged & ((person[first] == person[second]) != same)
    return {
        "pairs": len(same),
        "judged by the truth": int(judged.sum()),
        "wrong matches": int(wrong[same].sum()),
        "wrong non-matches": int(wrong[~same].sum()),
        "matches within one shot": pool.within_shot(pairs),
        "non-matches within one video": int((pool.source[first] == pool.source[second])[~same].sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dataset", type=Path, help="where the programmes are built, or have been")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:own])
    os.environ.setdefault("FACEMILL_MODELS", str(SHARED / "models"))
    with tempfile.TemporaryDirectory() as work:
        dataset = options.dataset or Path(work, "faces")
        if not Dataset(dataset).numbers():
            run("-m", "facemill", "build", SHARED / "videos/edited", "--dataset", dataset, *sys.argv[own + 1 :])
        snapshot = Dataset(dataset).snapshot()
        for name, count in count_faults(snapshot).items():
            print(f"{name}: {count:,}")
        untrained = {"train": {"preset": "small", "contrastive": {"epochs": 0}}}
        facemill.train("contrastive", dataset=dataset, out=Path(work, "untrained"), settings=untrained)
        for name, model in (("an untrained ViT", str(Path(work, "untrained"))), ("SFace", "sface")):
            result = Evaluation([model]).of_held_out(snapshot, SPLITS)[0]
            print(f"{name}: {result.as_json()['accuracy']:.1%}")
        print(f"raw pixels: {result.pixel_accuracy:.1%}")


if __name__ == "__main__":
    main()
