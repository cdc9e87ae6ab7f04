"""What each recipe's small preset learns, on people whom it was not trained on. Needs ../shared.

Every figure is of a run's exported ONNX file. All three parts take about 30 minutes of one core; with --work,
finished runs are kept and not repeated.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facemill.common.progress import Progress
from facemill.settings import load_settings
from facemill.storage.dataset import Dataset
from facemill.training.evaluation.conditions import Condition
from facemill.training.evaluation.encoders import OnnxEncoder, load_model
from facemill.training.evaluation.protocols import identify, verify
from facemill.training.settings import RecipeName
from facemill.training.train import train

SHARED = Path(__file__).parents[2] / "shared"
FACES = SHARED / "faces"
Test = Callable[[OnnxEncoder], float]


def lfw(model: OnnxEncoder) -> float:
    return verify(model, FACES / "lfw_test/pairs.txt").accuracy


def dark_lfw(model: OnnxEncoder) -> float:
    return verify(model, FACES / "lfw_test/pairs.txt", Condition("curve")).accuracy


def yaleb(model: OnnxEncoder) -> float:
    """Each person's picture in frontal light is the gallery, and all other lights are probes."""
    pictures = sorted(FACES.glob("yaleb/*/*.png"))
    gallery = [path for path in pictures if path.stem.endswith("A+000E+00")]
    return identify(model, gallery, [path for path in pictures if path not in gallery], detect=False).ranks[1]


def sketches(model: OnnxEncoder) -> float:
    with (FACES / "cuhk_sketch/split.csv").open() as file:
        people = [FACES / "cuhk_sketch" / row["identity"] for row in csv.DictReader(file) if row["split"] == "test"]
    return identify(model, [p / "photo.jpg" for p in people], [p / "sketch.jpg" for p in people]).ranks[1]


@dataclass
class Experiment:
    work: Path
    seeds: list[int]

    def dataset(self, name: str, *options: str | Path) -> str:
        if not Dataset(folder := self.work / name).numbers():
            command = [sys.executable, "-m", "facemill", "import", FACES / name, "--dataset", folder, *options]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return str(folder)

    def runs(self, name: str, recipe: RecipeName, dataset: str, start: str = "", **changes: object) -> Iterable[str]:
        for seed in self.seeds:
            own = changes | ({"start": str(self.work / f"{start}-{seed}")} if start else {})
            overrides = {f"train.{recipe}.{key}": value for key, value in own.items()}
            settings = load_settings(None, overrides | {"train.preset": "small", "train.seed": seed})
            train(recipe, dataset, out := self.work / f"{name}-{seed}", settings.train, None, Progress())
            yield str(out)

    def contrastive(self) -> None:
        data = self.dataset("lfw_train")
        models = {
            "untrained": self.runs("untrained", "contrastive", data, epochs=0),
            "contrastive": self.runs("contrastive", "contrastive", data),
            "finetune from scratch": self.runs("scratch", "finetune", data),
            "finetune from contrastive": self.runs("finetune", "finetune", data, start="contrastive"),
        }
        show(models, {"lfw_test accuracy": lfw})

    def defface(self) -> None:
        data = self.dataset("lfw_train")
        models = {
            "MobileFaceNet and AdaFace": self.runs("baseline", "defface", data, ablation="baseline"),
            "defface": self.runs("defface", "defface", data),
        }
        show(models, {"darkened lfw_test accuracy": dark_lfw, "lfw_test accuracy": lfw, "yaleb rank-1": yaleb})

    def diu(self) -> None:
        data = self.dataset("cuhk_sketch", "--pattern", "{spectrum}", "--labels", FACES / "cuhk_sketch/split.csv")
        models = {"SFace, the teacher": ["sface"], "diu": self.runs("diu", "diu", data)}
        show(models, {"cuhk_sketch rank-1": sketches, "lfw_test accuracy": lfw})


def show(models: dict[str, Iterable[str]], tests: dict[str, Test]) -> None:
    """Percentages: the mean, then each seed's."""
    print(f"\n| model | {' | '.join(tests)} |\n|---{'|---' * len(tests)}|", flush=True)
    for name, runs in models.items():
        figures = 100 * np.array([[test(load_model(run).encoder) for test in tests.values()] for run in runs]).T
        cells = [f"{f.mean():.1f}" + (f" ({', '.join(f'{x:.1f}' for x in f)})" if len(f) > 1 else "") for f in figures]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=(parts := ("contrastive", "defface", "diu")))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--work", type=Path, help="a folder for datasets and runs; default: a temporary one")
    arguments = parser.parse_args()
    os.environ.setdefault("FACEMILL_MODELS", str(SHARED / "models"))
    with tempfile.TemporaryDirectory() as temporary:
        experiment = Experiment(arguments.work or Path(temporary), arguments.seeds)
        for part in [arguments.only] if arguments.only else parts:
            getattr(experiment, part)()


if __name__ == "__main__":
    main()
