"""`facemill evaluate`: one model on one test, with all that a reader of its figures should know."""

import glob
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.pipelines.faces.face import Floats
from facemill.pipelines.faces.settings import ModelSettings
from facemill.pipelines.files import walk
from facemill.pipelines.photos.framing import REFRAMED
from facemill.pipelines.workers import allowed_cores
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.pairs import PairPool
from facemill.storage.selection.select import narrowed
from facemill.storage.selection.selected import SelectionReport, report_of
from facemill.storage.selection.settings import SelectionSettings
from facemill.training.evaluation.conditions import AS_IS, Condition
from facemill.training.evaluation.encoders import BatchEmbedder, LoadedModel, load_model, raw_pixels
from facemill.training.evaluation.faces import FaceCrops, PhotoFaces, StoredFaces
from facemill.training.evaluation.metrics import (
    FALSE_ACCEPT_RATES,
    FOLDS,
    RANKS,
    Verification,
    verification,
    wilson_interval,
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
from facemill.training.evaluation.pairs import people_by_folder
from facemill.training.evaluation.protocols import (
    Identification,
    IdentityLabels,
    pair_cosines,
    score_pairs,
    score_probes,
)
from facemill.training.loader import select
from facemill.training.runs import MovedDatasetError, read_record, snapshot_of
from facemill.training.validation import PAIRS, subsample

FILTERS = ("spectrum", "lighting", "variant", "pose", "crop")
_NAMED = 5
_FEW_PAIRS = 200
_BASELINE_PX = 16
_TOO_EASY = 0.7
"""Raw pixels score about 0.6 on LFW."""
Figures = Verification | Identification


@dataclass(frozen=True)
class Result:
    model: str
    figures: Figures
    condition: Condition
    mirror: bool
    without_face: int
    overlap: list[str] | None
    """The test's people whom the model learned from. None where that is not known."""
    notes: list[str]
    pixel_accuracy: float | None = None
    """What comparing raw pixels scores on the same pairs."""
    selection: SelectionReport | None = None

    def as_json(self) -> dict[str, Any]:
        """`accuracy` is rank-1 for a gallery and probes. A rate that the test is too small to show is None."""
        fields = asdict(self)
        fields["selection"] = self.selection and self.selection.model_dump()
        first = {"accuracy": self.figures.ranks[1]} if isinstance(self.figures, Identification) else {}
        figures = fields.pop("figures")
        for name, keys in (("rates", FALSE_ACCEPT_RATES), ("ranks", RANKS)):
            if name in figures:
                figures[name] = dict.fromkeys(keys) | figures[name]
        return {"model": fields.pop("model"), **first, **figures, **fields}


@dataclass(frozen=True)
class Evaluation:
    model: str
    condition: Condition = AS_IS
    mirror: bool | None = None
    """None mirrors the pictures of a .bin file only, as that format's protocol does."""
    detect: bool = True
    trained_on: str | None = None
    """The dataset that the model learned from. A run knows its own."""
    models: ModelSettings = field(default_factory=ModelSettings)
    workers: int | None = None
    progress: Progress = field(default_factory=Progress)
    selection: SelectionSettings = field(default_factory=SelectionSettings)
    """Of a dataset's samples. It applies to the whole snapshot, before the test's own filters."""

    def of_pairs(self, file: Path, images: Path | None = None) -> Result:
        pairs = read_pairs(file, images)
        model, embedder = self._load(mirror=isinstance(pairs.photos[0], bytes))
        (faces,) = PhotoFaces.of_one_set(pairs.photos, detect=self.detect, models=self.models)
        figures = score_pairs(embedder.vectors(faces, self.condition), pairs)
        result = self._of_photos(model, embedder, figures, [faces], people_by_folder(pairs.photos))
        return _qualified(result, figures, score_pairs(self._pixels(embedder, faces), pairs))

    def of_files(self, gallery: str, probes: str) -> Result:
        """Each is a folder with one subfolder a person, or a pattern whose first wildcard folder is the person."""
        files = [_files(gallery), _files(probes)]
        faces = PhotoFaces.of_one_set(*map(list, files), detect=self.detect, models=self.models)
        model, embedder = self._load(mirror=False)
        figures = self._identify(embedder, faces, [IdentityLabels.of_files(side) for side in files])
        return self._of_photos(model, embedder, figures, faces, files[0] | files[1])

    def of_samples(self, snapshot: Snapshot, gallery: str, probes: str, splits: Sequence[str]) -> Result:
        """Each is a filter on the samples, such as `spectrum=infrared,pose=frontal`."""
        snapshot = narrowed(snapshot, self.selection)
        tables = [_samples(snapshot, text, splits) for text in (gallery, probes)]
        model, embedder = self._load(mirror=False)
        labels = [_labels(table) for table in tables]
        figures = self._identify(embedder, [StoredFaces(snapshot, table) for table in tables], labels)
        return self._of_stored(model, embedder, figures, snapshot, tables)

    def of_held_out(self, snapshot: Snapshot | None, splits: Sequence[str]) -> Result:
        """Pairs drawn from a snapshot's own samples. With none given, from the one that the run learned from."""
        model, embedder = self._load(mirror=False)
        if not (snapshot := snapshot or (_own_snapshot(model.run) if model.run else None)):
            raise UsageError("Give --pairs FILE, or --dataset DIR, or both --gallery and --probe.")
        snapshot = narrowed(snapshot, self.selection)
        rows = select(snapshot, purpose="", split=splits, crop="aligned", variant="original")
        rows = rows.take(subsample(rows, np.arange(len(rows))))
        pool = PairPool.of_samples(snapshot, rows)
        if len((pairs := pool.draw_test(PAIRS)).same) < FOLDS:
            raise UsageError(
                f"Snapshot {snapshot.number} has too few people in {' and '.join(splits)} who are known to differ, or "
                "who are seen twice, to draw pairs from. Give --pairs FILE, or other splits with --split. If the "
                "dataset has no stored vectors, `facemill link` computes them."
            )
        used, places = np.unique([pairs.first, pairs.second], return_inverse=True)
        faces = StoredFaces(snapshot, paired := rows.take(used))
        figures, baseline = (
            verification(pair_cosines(vectors, *places.reshape(2, -1)), pairs.same)
            for vectors in (embedder.vectors(faces, self.condition), self._pixels(embedder, faces))
        )
        result = self._of_stored(model, embedder, figures, snapshot, [paired])
        if pool.within_shot(pairs):
            result.notes.append(
                "Too few people are seen in two shots, so matches are frames of one shot, which is easy."
            )
        return _qualified(result, figures, baseline)

    def _pixels(self, embedder: BatchEmbedder, faces: FaceCrops) -> Floats:
        """The baseline's vectors. It sees the faces as they are: darkening them makes no test of identity fairer."""
        return replace(embedder, embed=raw_pixels, size_px=_BASELINE_PX, mirror=False).vectors(faces, label="Baseline")

    def _of_stored(
        self,
        model: LoadedModel,
        embedder: BatchEmbedder,
        figures: Figures,
        snapshot: Snapshot,
        tables: Sequence[pa.Table],
    ) -> Result:
        # The validation split is what such a test is usually made of, so it is no overlap.
        overlap, notes = self._overlap(
            model, lambda: identifiers_of_people(snapshot, pa.concat_tables(tables)), ("train",), snapshot.dataset
        )
        return Result(
            model.name, figures, self.condition, embedder.mirror, 0, overlap, notes, selection=report_of(snapshot)
        )

    def _load(self, *, mirror: bool) -> tuple[LoadedModel, BatchEmbedder]:
        model = load_model(self.model, self.condition.resolution_px, self.models.device)
        if model.run and (crop := read_record(model.run).settings.get("crop", "aligned")) != "aligned":
            self.progress.note(f"This run learned from {crop} crops, and is tested on aligned ones.")
        if self.trained_on:
            Dataset(self.trained_on).snapshot()  # a wrong name is refused before the long part
        threads = min(self.workers or allowed_cores(), allowed_cores())
        mirror = mirror if self.mirror is None else self.mirror
        return model, BatchEmbedder(model.encoder, model.encoder.size_px, mirror, threads, self.progress)

    def _identify(
        self, embedder: BatchEmbedder, faces: Sequence[FaceCrops], labels: Sequence[IdentityLabels]
    ) -> Identification:
        gallery, probes = (
            embedder.vectors(faces[0], label="Gallery"),
            embedder.vectors(faces[1], self.condition, "Probes"),
        )
        return score_probes(gallery, labels[0], probes, labels[1])

    def _of_photos(
        self,
        model: LoadedModel,
        embedder: BatchEmbedder,
        figures: Figures,
        sides: Sequence[PhotoFaces],
        files: Mapping[Path, str],
    ) -> Result:
        if files:
            overlap, notes = self._overlap(model, lambda: identifiers_of_files(files), ("train", "validation"))
        else:
            overlap, known = None, model.run or self.trained_on
            notes = ["A .bin file names no one, so overlap with the training data was not checked."] if known else []
        notes += [REFRAMED] if any(side.framing for side in sides) else []
        if missed := sorted({str(side.photos[place]) for side in sides for place in side.without_face}):
            notes.append(
                f"No face was found in {len(missed):,} of {len(files):,} pictures, which were taken whole: "
                f"{_some(missed)}. If the pictures are crops already, add --aligned."
            )
        return Result(model.name, figures, self.condition, embedder.mirror, len(missed), overlap, notes)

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


def _own_snapshot(run: Path) -> Snapshot:
    try:
        return snapshot_of(run)
    except MovedDatasetError as error:
        number = read_record(run).snapshot
        raise UsageError(f"{error} Say where it is with --dataset DIR --snapshot {number}.") from error


def _qualified(result: Result, figures: Verification, baseline: Verification) -> Result:
    """With warnings where the pairs are too few or too easy."""
    notes = list(result.notes)
    if figures.pairs < _FEW_PAIRS:
        low, high = wilson_interval(figures.accuracy, figures.pairs)
        notes.append(
            f"With only {figures.pairs} pairs, the true accuracy may be anywhere from {low:.0%} to {high:.0%}."
        )
    if baseline.accuracy >= _TOO_EASY:
        notes.append(
            f"This test is too easy to show that a model knows faces: comparing raw pixels scores "
            f"{baseline.accuracy:.0%} on it. It needs people who are seen in several videos or settings."
        )
    return replace(result, notes=notes, pixel_accuracy=baseline.accuracy)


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
