"""`facemill evaluate`: models on one test, with all that a reader of their figures should know."""

import glob
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from facemill.common.errors import FacemillError, UsageError
from facemill.common.grouping import codes
from facemill.common.progress import Progress
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.files import walk
from facemill.pipelines.photos.framing import REFRAMED
from facemill.pipelines.workers import allowed_cores
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.pairs import PairPool
from facemill.storage.selection.select import narrowed
from facemill.storage.selection.selected import report_of
from facemill.storage.selection.settings import SelectionSettings
from facemill.training.evaluation.conditions import AS_IS, Condition
from facemill.training.evaluation.encoders import BatchEmbedder, LoadedModel, load_model, raw_pixels
from facemill.training.evaluation.faces import FaceCrops, PhotoFaces, StoredFaces
from facemill.training.evaluation.metrics import (
    FOLDS,
    Verification,
    dealt_folds,
)
from facemill.training.evaluation.overlap import (
    Identifiers,
    identifiers_of_files,
    identifiers_of_people,
    identifiers_of_sources,
    learned_by,
    shared,
)
from facemill.training.evaluation.pair_files import is_picture, read_pairs
from facemill.training.evaluation.pairs import PairList, people_by_folder
from facemill.training.evaluation.protocols import (
    Figures,
    Identification,
    IdentityLabels,
    Measured,
    measure_pairs,
    score_pairs,
    score_probes,
)
from facemill.training.evaluation.results import Result
from facemill.training.loader import select
from facemill.training.runs import MovedDatasetError, read_record, snapshot_of
from facemill.training.validation import PAIRS, subsample

FILTERS = ("spectrum", "lighting", "variant", "pose", "crop")
_NAMED = 5
_FEW_PAIRS = 200
_BASELINE_PX = 16
_TOO_EASY = 0.7
"""Raw pixels score about 0.6 on LFW."""
_WITHIN_SHOTS = "Too few people are seen in two shots, so matches are frames of one shot, which is easy."


@dataclass(frozen=True)
class _Test:
    """The faces of a test and the way to score them, which are the same for every model."""

    source: dict[str, Any]
    measure: Callable[[BatchEmbedder], Measured[Figures]]
    overlap: Callable[[LoadedModel], tuple[list[str] | None, list[str]]]
    photos: Sequence[PhotoFaces] = ()
    baseline: Callable[[BatchEmbedder], Verification] | None = None
    snapshot: Snapshot | None = None
    notes: Sequence[str] = ()
    mirror: bool = False


@dataclass(frozen=True)
class Evaluation:
    """Each test returns a result for each of the models, and saves it in that model's run."""

    names: Sequence[str]
    condition: Condition = AS_IS
    mirror: bool | None = None
    """None mirrors the pictures of a .bin file only, as that format's protocol does."""
    detect: bool = True
    trained_on: str | None = None
    """The dataset that the models learned from. A run knows its own."""
    models: ModelSettings = field(default_factory=ModelSettings)
    workers: int | None = None
    progress: Progress = field(default_factory=Progress)
    selection: SelectionSettings = field(default_factory=SelectionSettings)
    """Of a dataset's samples. It applies to the whole snapshot, before the test's own filters."""

    def of_pairs(self, file: Path, images: Path | None = None, *, all_pairs: bool = False) -> list[Result]:
        pairs = read_pairs(file, images)
        if all_pairs and not pairs.by_folder:
            raise UsageError(f"--all-pairs needs a folder for each person, and the pictures of {file} have none.")
        (faces,) = PhotoFaces.of_one_set(pairs.photos, detect=self.detect, models=self.models)
        source = {"pairs": str(file.absolute()), "images": images and str(images.absolute()), "all_pairs": all_pairs}
        return self._run(
            _Test(
                source | {"aligned": not self.detect},
                lambda embedder: measure_pairs(embedder.vectors(faces, self.condition), pairs, all_pairs=all_pairs),
                partial(self._overlap_of_files, people_by_folder(pairs.photos)),
                [faces],
                partial(_of_pixels, faces, pairs),
                mirror=isinstance(pairs.photos[0], bytes),
            )
        )

    def of_files(self, gallery: str, probes: str) -> list[Result]:
        """Each is a folder with one subfolder a person, or a pattern whose first wildcard folder is the person."""
        files = [_files(gallery), _files(probes)]
        faces = PhotoFaces.of_one_set(*map(list, files), detect=self.detect, models=self.models)
        measure = partial(self._identify, faces, [IdentityLabels.of_files(side) for side in files])
        source = {"gallery": str(Path(gallery).absolute()), "probe": str(Path(probes).absolute())}
        overlap = partial(self._overlap_of_files, files[0] | files[1])
        return self._run(_Test(source | {"aligned": not self.detect}, measure, overlap, faces))

    def of_samples(self, snapshot: Snapshot, gallery: str, probes: str, splits: Sequence[str]) -> list[Result]:
        """Each is a filter on the samples, such as `spectrum=infrared,pose=frontal`."""
        snapshot = narrowed(snapshot, self.selection)
        tables = [_samples(snapshot, text, splits) for text in (gallery, probes)]
        measure = partial(self._identify, [StoredFaces(snapshot, t) for t in tables], [_labels(t) for t in tables])
        source = _source(snapshot, splits) | {"gallery": gallery, "probe": probes}
        overlap = partial(self._overlap_of_samples, snapshot, pa.concat_tables(tables))
        return self._run(_Test(source, measure, overlap, snapshot=snapshot))

    def of_held_out(self, snapshot: Snapshot | None, splits: Sequence[str]) -> list[Result]:
        """Pairs drawn from a snapshot's own samples. With none given, from the one that the runs learned from."""
        snapshot = narrowed(snapshot or _own_snapshot([m.run for m in self._loaded if m.run]), self.selection)
        rows = select(snapshot, purpose="", split=splits, crop="aligned", variant="original")
        rows = rows.take(subsample(rows, np.arange(len(rows))))
        pool = PairPool.of_samples(snapshot, rows)
        if len((drawn := pool.draw_test(PAIRS)).same) < FOLDS:
            raise UsageError(
                f"Snapshot {snapshot.number} has too few people in {' and '.join(splits)} who are known to differ, or "
                "who are seen twice, to draw pairs from. Give --pairs FILE, or other splits with --split. If the "
                "dataset has no stored vectors, `facemill link` computes them."
            )
        used, (first, second) = np.unique([drawn.first, drawn.second], return_inverse=True)
        faces = StoredFaces(snapshot, paired := rows.take(used))
        pairs = PairList(first, second, drawn.same, dealt_folds(drawn.same), codes(paired, "identity_id"))
        return self._run(
            _Test(
                _source(snapshot, splits),
                lambda embedder: measure_pairs(embedder.vectors(faces, self.condition), pairs),
                partial(self._overlap_of_samples, snapshot, paired),
                baseline=partial(_of_pixels, faces, pairs),
                snapshot=snapshot,
                notes=[_WITHIN_SHOTS] if pool.within_shot(drawn) else [],
            )
        )

    @cached_property
    def _loaded(self) -> list[LoadedModel]:
        """A wrong name is refused before the long part."""
        models = [load_model(name, self.condition.resolution_px, self.models.device) for name in self.names]
        for run in filter(None, (model.run for model in models)):
            if (crop := read_record(run).settings.get("crop", "aligned")) != "aligned":
                self.progress.note(f"The run {run} learned from {crop} crops, and is tested on aligned ones.")
        if self.trained_on:
            Dataset(self.trained_on).snapshot()
        return models

    def _run(self, test: _Test) -> list[Result]:
        threads = min(self.workers or allowed_cores(), allowed_cores())
        mirror = test.mirror if self.mirror is None else self.mirror
        embedders = [BatchEmbedder(m.encoder, m.encoder.size_px, mirror, threads, self.progress) for m in self._loaded]
        measured = [test.measure(embedder) for embedder in embedders]
        baseline = test.baseline(embedders[0]) if test.baseline else None
        missed = sorted({str(side.photos[place]) for side in test.photos for place in side.without_face})
        common = [*_photo_notes(test.photos, missed), *test.notes, *(_pair_notes(baseline) if baseline else ())]
        results: list[Result] = []
        for model, own in zip(self._loaded, measured, strict=True):
            overlap, notes = test.overlap(model)
            result = Result(
                model.name,
                test.source,
                own.figures,
                {"accuracy": own.accuracy.estimate(), "eer": own.eer.estimate()},
                self.condition,
                mirror,
                len(missed),
                overlap,
                notes + common,
                baseline.accuracy if baseline else None,
                report_of(test.snapshot) if test.snapshot else None,
            )
            if results:
                differences = {
                    "accuracy": own.accuracy.minus(measured[0].accuracy),
                    "eer": own.eer.minus(measured[0].eer),
                }
                result = replace(result, compared_with=results[0].model, differences=differences)
            if model.run:
                try:
                    result.save(model.run)
                except OSError as error:
                    result.notes.append(f"The result could not be saved in {model.run}: {error.strerror or error}.")
            results.append(result)
        return results

    def _identify(
        self, faces: Sequence[FaceCrops], labels: Sequence[IdentityLabels], embedder: BatchEmbedder
    ) -> Measured[Identification]:
        gallery = embedder.vectors(faces[0], label="Gallery")
        return score_probes(gallery, labels[0], embedder.vectors(faces[1], self.condition, "Probes"), labels[1])

    def _overlap_of_samples(
        self, snapshot: Snapshot, rows: pa.Table, model: LoadedModel
    ) -> tuple[list[str] | None, list[str]]:
        """The validation split is what such a test is usually made of, so it is no overlap."""
        return self._overlap(model, lambda: identifiers_of_people(snapshot, rows), ("train",), snapshot.dataset)

    def _overlap_of_files(self, files: Mapping[Path, str], model: LoadedModel) -> tuple[list[str] | None, list[str]]:
        if files:
            return self._overlap(model, lambda: identifiers_of_files(files), ("train", "validation"))
        known = model.run or self.trained_on
        return None, ["A .bin file names no one, so overlap with the training data was not checked."] if known else []

    def _overlap(
        self,
        model: LoadedModel,
        identifiers: Callable[[], Identifiers],
        splits: Sequence[str],
        tested_on: Dataset | None = None,
    ) -> tuple[list[str] | None, list[str]]:
        if not (self.trained_on or model.run):
            return None, []
        try:
            learned = {split: self._learned(model, split, tested_on) for split in splits}
        except (FacemillError, OSError) as error:
            return None, [f"Overlap with the training data was not checked; --trained-on names it. {error}"]
        tested, notes = identifiers(), []
        trained = list(shared(tested, learned["train"]))
        validating = [name for name in shared(tested, learned.get("validation", {})) if name not in trained]
        if trained:
            notes.append(
                f"Overlap: {len(trained):,} of the test's {len(tested):,} people are also in the training data, "
                f"so these figures are too high: {_some(trained)}."
            )
        if validating:
            notes.append(
                f"{len(validating):,} of the test's {len(tested):,} people are in the validation split. The model did "
                f"not learn from them, but they may have chosen its epoch: {_some(validating)}."
            )
        return sorted(trained + validating), notes

    def _learned(self, model: LoadedModel, split: str, tested_on: Dataset | None) -> Identifiers:
        if model.run and not self.trained_on:
            return learned_by(model.run, [split], tested_on)
        return identifiers_of_sources(Dataset(self.trained_on or "").snapshot(), [split])


def _own_snapshot(runs: Sequence[Path]) -> Snapshot:
    if not runs:
        raise UsageError("Give --pairs FILE, or --dataset DIR, or both --gallery and --probe.")
    if len({read_record(run).snapshot_sha256 for run in runs}) > 1:
        raise UsageError(
            "These runs learned from different snapshots. Name one to test them all on with --dataset DIR."
        )
    try:
        return snapshot_of(runs[0])
    except MovedDatasetError as error:
        number = read_record(runs[0]).snapshot
        raise UsageError(f"{error} Say where it is with --dataset DIR --snapshot {number}.") from error


def _source(snapshot: Snapshot, splits: Sequence[str]) -> dict[str, Any]:
    return {"snapshot": snapshot.number, "snapshot_sha256": snapshot.sha256, "splits": list(splits)}


def _of_pixels(faces: FaceCrops, pairs: PairList, embedder: BatchEmbedder) -> Verification:
    """The baseline sees the faces as they are: darkening them makes no test of identity fairer."""
    pixels = replace(embedder, embed=raw_pixels, size_px=_BASELINE_PX, mirror=False)
    return score_pairs(pixels.vectors(faces, label="Baseline"), pairs)


def _photo_notes(sides: Sequence[PhotoFaces], missed: Sequence[str]) -> Iterator[str]:
    if any(side.framing for side in sides):
        yield REFRAMED
    if missed:
        yield (
            f"No face was found in {len(missed):,} of {len({p for side in sides for p in side.photos}):,} pictures, "
            f"which were taken whole: {_some(missed)}. If the pictures are crops already, add --aligned."
        )


def _pair_notes(baseline: Verification) -> Iterator[str]:
    if baseline.pairs < _FEW_PAIRS:
        yield f"With only {baseline.pairs} pairs, go by the intervals and not by the figures."
    if baseline.accuracy >= _TOO_EASY:
        yield (
            f"This test is too easy to show that a model knows faces: comparing raw pixels scores "
            f"{baseline.accuracy:.0%} on it. It needs people who are seen in several videos or settings."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")


def _unreadable(folder: Path, cause: str) -> None:
    raise FacemillError(f"{folder} cannot be read: {cause}.")


def _files(pattern: str) -> dict[Path, str]:
    """The person in each picture."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        found = [file for file in map(Path, walk(str(path), _unreadable)) if file.parent != path]
        level: int | None = len(path.parts)
    else:
        found = [Path(file) for file in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        level = next((at for at, part in enumerate(path.parts[:-1]) if "*" in part or "?" in part), None)
    if not (files := sorted(filter(is_picture, found))):
        raise UsageError(
            f"'{pattern}' holds no pictures. Give a folder with one subfolder a person, a pattern in quotes "
            "such as 'people/*/photo.jpg', or, with --dataset, a filter such as spectrum=visible."
        )
    return people_by_folder(files) if level is None else {file: file.parts[level] for file in files}


def _samples(snapshot: Snapshot, text: str, splits: Sequence[str]) -> pa.Table:
    asked = defaultdict(list)
    for term in text.split(","):
        column, equals, value = (part.strip() for part in term.partition("="))
        if not equals or column not in FILTERS:
            raise UsageError(f"'{text}' is not a filter such as spectrum=visible. It may name {', '.join(FILTERS)}.")
        asked[column].append(value)
    return select(snapshot, None, "", **({"split": splits, "crop": ["aligned"], "variant": ["original"]} | asked))


def _labels(rows: pa.Table) -> IdentityLabels:
    tracklets = zip(rows["source_id"].to_pylist(), rows["tracklet_id"].to_pylist(), strict=True)
    return IdentityLabels(rows["identity_id"].to_pylist(), ["/".join(ids) for ids in tracklets])
