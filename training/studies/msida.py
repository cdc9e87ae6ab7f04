"""`facemill train msida`: fit SILD and MSIDA at each resolution, and test them beside plain cosine."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices
from facemill.common.progress import Progress
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.faces.settings import ModelSettings
from facemill.storage.pairs import IndexPairs, PairPool
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.store import LocalStore
from facemill.training.devices import pick_device
from facemill.training.evaluation.conditions import Condition
from facemill.training.evaluation.encoders import BatchEmbedder
from facemill.training.evaluation.faces import PhotoFaces, StoredFaces
from facemill.training.evaluation.metrics import Verification, unit, verification
from facemill.training.evaluation.overlap import LEFT_OUT_FILE, identifiers_of_files, identifiers_of_sources, shared
from facemill.training.evaluation.pair_files import read_pairs
from facemill.training.evaluation.pairs import Pairs, people_by_folder
from facemill.training.evaluation.projection import FEATURES_FILE, projection_file
from facemill.training.evaluation.protocols import pair_cosines, score_pairs
from facemill.training.runs import Improvement, Run, RunRecord, open_run
from facemill.training.settings import TrainSettings
from facemill.training.studies.layers import LayerStack, load_stack, stack_embedder
from facemill.training.studies.people import fitting_rows, person_folds
from facemill.training.studies.subspaces import fit_msida, fit_sild
from facemill.training.studies.tables import Table, write_report
from facemill.training.study_settings import MsidaSettings, StudySettings
from facemill.training.validation import training_pairs

METHODS = {"cosine": "plain cosine", "sild": "SILD", "msida": "MSIDA"}
_TEST_PAIRS_IN_A_FOLD = 2000

Figures = dict[str, Verification]
"""By method."""
Transform = Callable[[Floats], Floats]


def run_msida(
    dataset: str,
    out: str | Path,
    study: StudySettings,
    train: TrainSettings,
    models: ModelSettings,
    progress: Progress,
    snapshot: int | None = None,
    selection: SelectionSettings | None = None,
) -> RunRecord:
    """A run that was killed carries on with the first resolution that it had not finished."""
    settings = study.with_preset(train.preset).msida
    recorded = {"seed": train.seed, "msida": settings.model_dump(mode="json")}
    with open_run("msida", dataset, out, recorded, snapshot, selection, progress) as run:
        if run.record.finished:
            return run.record
        fitting = _MsidaStudy(run, settings, train.seed, models)
        progress.start("Loading the backbone", None)
        stack = load_stack(settings.backbone, settings.layers, Path(study.weights) if study.weights else None)
        embedder = stack_embedder(stack, run.folder / FEATURES_FILE, pick_device(train.device), progress)
        LocalStore(run.folder).write(LEFT_OUT_FILE, "".join(f"{source}\n" for source in fitting.left_out).encode())
        done = {side: fitting.at(side, stack, embedder) for side in (*sorted(settings.resolutions), None)}
        figures = dict(reversed(done.items()))
        notes = fitting.notes()
        write_report(run, "SILD and MSIDA", notes, _tables(figures, fitting.caption(stack)))
        metrics = {
            f"{method}_accuracy_{f'{side}px' if side else 'full'}": result.accuracy
            for side, results in figures.items()
            for method, result in results.items()
        }
        run.record = run.record.model_copy(update={"improvement": _improvement(settings.backbone, figures)})
        run.finish(metrics, notes)
        return run.record


class _MsidaStudy:
    def __init__(self, run: Run, settings: MsidaSettings, seed: int, models: ModelSettings) -> None:
        self.run, self.settings, self.seed = run, settings, seed
        self.test: Pairs | None = None
        self.left_out: Collection[str] = ()
        if settings.test_pairs:
            images = Path(settings.test_images).expanduser() if settings.test_images else None
            self.test = read_pairs(Path(settings.test_pairs).expanduser(), images)
            self.test_faces = PhotoFaces(self.test.photos, models=models)
            tested = identifiers_of_files(people_by_folder(self.test.photos))
            self.left_out = shared(identifiers_of_sources(run.snapshot, ["train"]), tested)
        self.rows: pa.Table = fitting_rows(run.snapshot, self.left_out, settings.max_pictures, seed)
        self.pool = PairPool.of_samples(run.snapshot, self.rows)
        if not self.test:
            self.folds = person_folds(run.snapshot, self.rows, settings.folds, seed)
        self.all_pairs = self._pairs(np.arange(self.rows.num_rows))

    def at(self, side_px: int | None, stack: LayerStack, embedder: BatchEmbedder) -> Figures:
        saved = self.run.folder / f"figures-{side_px or 'full'}.json"
        if saved.exists():
            return TypeAdapter(Figures).validate_json(saved.read_bytes())
        condition, size = Condition(resolution_px=side_px), _size(side_px)
        features = embedder.vectors(
            StoredFaces(self.run.snapshot, self.rows, "training"), condition, f"Features at {size}"
        )
        tensors = features[:, stack.own_length :].reshape(-1, *stack.shape)

        def fitted(pairs: IndexPairs, *, keep: bool) -> dict[str, Transform]:
            transforms: dict[str, Transform] = {"cosine": lambda rows: rows[:, : stack.own_length]}
            for method, fit in (("sild", fit_sild), ("msida", fit_msida)):
                transforms[method] = projection = fit(tensors, *pairs, self.settings)
                if keep:
                    projection.save(self.run.folder / projection_file(method, side_px))
            embedder.progress.advance(1)
            return transforms

        embedder.progress.start(f"Fitting at {size}", 1 if self.test else self.folds.max() + 2)
        final = fitted(self.all_pairs, keep=True)
        if self.test:
            tested = embedder.vectors(self.test_faces, condition, f"Testing at {size}")
            figures = {method: score_pairs(unit(transform(tested)), self.test) for method, transform in final.items()}
        else:
            figures = self._cross_validate(features, lambda pairs: fitted(pairs, keep=False))
        LocalStore(saved.parent).write(saved.name, TypeAdapter(Figures).dump_json(figures, indent=2))
        return figures

    def _cross_validate(self, features: Floats, fit: Callable[[IndexPairs], dict[str, Transform]]) -> Figures:
        scores: dict[str, list[Floats]] = {method: [] for method in METHODS}
        same = []
        for fold in range(self.folds.max() + 1):
            held = np.flatnonzero(self.folds == fold)
            first, second, kinds = self._pairs(held, _TEST_PAIRS_IN_A_FOLD).balanced()
            same.append(kinds)
            for method, transform in fit(self._pairs(np.flatnonzero(self.folds != fold))).items():
                scores[method].append(
                    pair_cosines(unit(transform(features[held])), *held.searchsorted([first, second]))
                )
        folds = np.repeat(np.arange(len(same)), [len(kinds) for kinds in same])
        return {method: verification(np.concatenate(scores[method]), np.concatenate(same), folds) for method in METHODS}

    def _pairs(self, rows: Indices, count: int | None = None) -> IndexPairs:
        pairs = training_pairs(self.pool, count or self.settings.pairs, self.seed, rows)
        if pairs.same.all() or not pairs.same.any():
            raise UsageError("Pairs need two people or more, and two pictures of at least one of them.")
        return pairs

    def caption(self, stack: LayerStack) -> str:
        test = (
            f"on the {len(self.test.same):,} pairs of {Path(self.settings.test_pairs).name}"
            if self.test
            else f"by cross-validation in {self.folds.max() + 1} folds that share no person"
        )
        return (
            f"Percent, with the standard deviation over folds. The tensor is {stack.shape[0]} x {stack.shape[1]}: "
            f"{', '.join(stack.names) or 'the output'} of {self.settings.backbone}. Fitted on "
            f"{len(self.all_pairs.same):,} pairs from {self.rows.num_rows:,} pictures of "
            f"{self.pool.person.max() + 1:,} people, and tested {test}."
        )

    def notes(self) -> list[str]:
        notes = []
        if self.left_out:
            notes.append(
                f"{len(self.left_out):,} sources were left out of the fit, since they show people of the test."
            )
        if self.test and isinstance(self.test.photos[0], bytes):
            notes.append("A .bin file names no one, so its people could not be kept out of the fit.")
        if self.test and (missed := len(self.test_faces.without_face)):
            notes.append(f"No face was found in {missed:,} of the test's pictures, which were taken whole.")
        return notes


def _improvement(backbone: str, figures: dict[int | None, Figures]) -> Improvement:
    """At the lowest resolution, which the study is for. Its tables have the backbone's figures as plain cosine."""
    side = min(filter(None, figures), default=None)
    before, after = (figures[side][method].accuracy for method in ("cosine", "msida"))
    word = "worse than" if after < before else "better than" if after > before else "no better than"
    verdict = f"At {_size(side)}, MSIDA is {word} {backbone} alone: its accuracy is {after:.1%} against {before:.1%}."
    return Improvement(verdict=verdict, worse=after < before)


def _size(side_px: int | None) -> str:
    return f"{side_px} px" if side_px else "full size"


def _tables(figures: dict[int | None, Figures], caption: str) -> list[Table]:
    def table(title: str, cell: Callable[[Verification], str], caption: str = "") -> Table:
        rows = [[_size(side), *(cell(results[method]) for method in METHODS)] for side, results in figures.items()]
        return Table(title=title, header=["resolution", *METHODS.values()], rows=rows, caption=caption)

    return [
        table("Verification accuracy", lambda f: f"{100 * f.accuracy:.2f} ± {100 * f.accuracy_std:.2f}", caption),
        table("Area under the ROC curve", lambda f: f"{f.auc:.4f}"),
        table("Equal error rate", lambda f: f"{f.eer:.2%}"),
    ]
