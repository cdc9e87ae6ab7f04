"""What each recipe's small preset learns, on people whom it was not trained on. Needs ../shared.

Every figure is of a run's exported ONNX file, as the mean over seeds. Its interval is from resampling the test's people
and the seeds. All parts take about an hour of one core; with --work, finished runs are kept and not repeated.
"""

import argparse
import csv
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import facemill
from facemill.storage.dataset import Dataset
from facemill.training.evaluation.bootstrap import Resampled
from facemill.training.evaluation.conditions import Condition
from facemill.training.evaluation.encoders import BatchEmbedder, load_model
from facemill.training.evaluation.faces import PhotoFaces
from facemill.training.evaluation.metrics import Verification
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.evaluation.pairs import people_by_folder
from facemill.training.evaluation.protocols import IdentityLabels, Measured, measure_pairs, score_probes

SHARED = Path(__file__).parents[2] / "shared"
FACES = SHARED / "faces"
Test = Callable[[str], Resampled]


def embedder_of(model: str) -> BatchEmbedder:
    encoder = load_model(model).encoder
    return BatchEmbedder(encoder, encoder.size_px)


@cache
def lfw(model: str, condition: Condition) -> Measured[Verification]:
    pairs = read_pairs(FACES / "lfw_test/pairs.txt")
    return measure_pairs(embedder_of(model).vectors(PhotoFaces(pairs.photos), condition), pairs, all_pairs=True)


def rank_1(model: str, *sides: list[Path], detect: bool) -> Resampled:
    gallery, probes = (embedder_of(model).vectors(faces) for faces in PhotoFaces.of_one_set(*sides, detect=detect))
    known, asked = (IdentityLabels.of_files(people_by_folder(side)) for side in sides)
    return score_probes(gallery, known, probes, asked).accuracy


def yaleb(model: str) -> Resampled:
    """Each person's picture in frontal light is the gallery, and all other lights are probes."""
    pictures = sorted(FACES.glob("yaleb/*/*.png"))
    gallery = [path for path in pictures if path.stem.endswith("A+000E+00")]
    return rank_1(model, gallery, [path for path in pictures if path not in gallery], detect=False)


def sketches(model: str) -> Resampled:
    with (FACES / "cuhk_sketch/split.csv").open() as file:
        people = [FACES / "cuhk_sketch" / row["identity"] for row in csv.DictReader(file) if row["split"] == "test"]
    return rank_1(model, [p / "photo.jpg" for p in people], [p / "sketch.jpg" for p in people], detect=True)


TESTS: dict[str, Test] = {
    "LFW accuracy": lambda model: lfw(model, Condition()).accuracy,
    "LFW EER": lambda model: lfw(model, Condition()).eer,
    "sensor accuracy": lambda model: lfw(model, Condition("sensor")).accuracy,
    "sensor EER": lambda model: lfw(model, Condition("sensor")).eer,
    "curve EER": lambda model: lfw(model, Condition("curve")).eer,
    "Yale B rank-1": yaleb,
    "sketch rank-1": sketches,
}


@dataclass
class Experiment:
    work: Path
    seeds: list[int]

    def dataset(self, name: str, **options: str) -> Path:
        if not Dataset(folder := self.work / name).numbers():
            facemill.import_photos(FACES / name, dataset=folder, **options)
        return folder

    def runs(self, name: str, recipe: str, dataset: Path, **changes: object) -> list[str]:
        folders = [str(self.work / f"{name}-{seed}") for seed in self.seeds]
        for seed, out in zip(self.seeds, folders, strict=True):
            own = {key: value.format(seed=seed) if isinstance(value, str) else value for key, value in changes.items()}
            facemill.train(recipe, dataset, out, preset="small", seed=seed, settings={"train": {recipe: own}})
        return folders

    def contrastive(self) -> None:
        data, pretrained = self.dataset("lfw_train"), str(self.work / "contrastive-{seed}")
        models = {
            "untrained": self.runs("untrained", "contrastive", data, epochs=0),
            "contrastive": self.runs("contrastive", "contrastive", data),
            "finetune from scratch": self.runs("scratch", "finetune", data),
            "finetune from contrastive": self.runs("finetune", "finetune", data, start=pretrained),
        }
        show(models, "LFW accuracy")

    def defface(self) -> None:
        models = {"SFace": ["sface"], "defface": self.runs("adapted", "defface", self.dataset("lfw_train"))}
        show(models, "sensor accuracy", "sensor EER", "LFW accuracy", "Yale B rank-1")

    def adapted_ablation(self) -> None:
        data = self.dataset("lfw_train")
        baseline = self.runs("adapted-baseline", "defface", data, ablation="baseline")
        show({"baseline": baseline, "full": self.runs("adapted", "defface", data)}, "sensor EER")

    def ablation(self) -> None:
        """From scratch: the paper's rows, and then the full model with one suspect changed."""
        rows: dict[str, dict[str, object]] = {
            row: {"ablation": row} for row in ("baseline", "d-net", "f-net", "full", "paired")
        }
        rows["full-mean-correlation"] = {"correlation_weight": 0.1 / 24}
        rows["f-net-no-triplet"] = {"ablation": "f-net", "triplet_weight": 0}
        sgd = {"optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 1e-4}
        rows |= {"baseline-sgd": {"ablation": "baseline", **sgd}, "full-sgd": {**sgd}}
        data = self.dataset("lfw_train")
        show(
            {name: self.runs(name, "defface", data, start="scratch", **own) for name, own in rows.items()}, "curve EER"
        )

    def diu(self) -> None:
        data = self.dataset("cuhk_sketch", pattern="{spectrum}", labels=str(FACES / "cuhk_sketch/split.csv"))
        show({"SFace": ["sface"], "diu": self.runs("diu", "diu", data)}, "sketch rank-1", "LFW accuracy")


def show(models: dict[str, list[str]], *tests: str) -> None:
    """In percent: the mean with its interval, each seed's figure, and the change from the first row."""
    for test in tests:
        print(f"\n| model | {test} | by seed | change |\n|---|---|---|---|", flush=True)
        means = []
        for name, folders in models.items():
            runs = [TESTS[test](folder) for folder in folders]
            means.append(Resampled.mean_of(runs))
            change = means[-1].minus(means[0]).change(fewer_is_better="EER" in test) if means[1:] else ""
            seeds = np.round([100 * run.value for run in runs], 2).tolist()
            print(f"| {name} | {means[-1].estimate().text(form='.2f')} | {seeds} | {change} |", flush=True)


def main() -> None:
    parts = ("contrastive", "defface", "adapted_ablation", "ablation", "diu")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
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
