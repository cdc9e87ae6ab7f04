"""The cells of the spectral study, and the shots that each one learns from and is tested on."""

from dataclasses import astuple, dataclass
from itertools import product
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.errors import UsageError
from facemill.common.grouping import Indices
from facemill.pipelines.faces.settings import CropName
from facemill.pipelines.photos.closed_set import closed_set_splits
from facemill.pipelines.photos.labels import SPECTRA
from facemill.storage.dataset import Snapshot
from facemill.storage.schema import is_in, with_column
from facemill.training.loader import select
from facemill.training.settings import Schedule
from facemill.training.study_settings import Mode, Poses, SpectralSettings, StudyOptimizer

_PAPER_CROPS: tuple[CropName, ...] = ("square", "tight", "wide")


@dataclass(frozen=True)
class Cell:
    backbone: str
    crop: str
    spectrum: str
    poses: Poses
    mode: Mode
    optimizer: StudyOptimizer

    @property
    def name(self) -> str:
        """Safe as a file's name."""
        return "_".join(quote(part, safe="") for part in astuple(self))

    def schedule(self, settings: SpectralSettings) -> Schedule:
        """Plain SGD, a constant rate and no weight decay, as Keras has them by default."""
        adam, frozen = self.optimizer == "adam", self.mode == "frozen"
        frozen_epochs = settings.frozen_adam_epochs if adam else settings.frozen_epochs
        batch = settings.tuned_adam_batch_size if adam and not frozen else settings.batch_size
        return Schedule(
            epochs=frozen_epochs if frozen else settings.tuned_epochs,
            batch_size=batch // 2 if self.poses == "frontal" else batch,
            optimizer=self.optimizer,
            learning_rate=settings.frozen_learning_rate if frozen else settings.tuned_learning_rate,
            weight_decay=0,
            momentum=0,
            decay="none",
        )


class Grid:
    """The paper's closed-set protocol on a snapshot's captures, or on its photos where it has no captures."""

    def __init__(self, snapshot: Snapshot, settings: SpectralSettings) -> None:
        self.snapshot, self.settings = snapshot, settings
        rows = _stills(snapshot)
        stored = set(pc.unique(rows["crop"]).to_pylist())
        self.crops = list(settings.crops or [crop for crop in _PAPER_CROPS if crop in stored] or ["aligned"])
        if missing := [crop for crop in self.crops if crop not in stored]:
            raise UsageError(f"The dataset has no {missing[0]} crops; it has {', '.join(sorted(stored))}.")
        for crop in self.crops:  # crops are compared on the same shots
            rows = rows.filter(
                is_in(rows, "source_id", rows.filter(is_in(rows, "crop", [crop]))["source_id"].to_pylist())
            )
        splits = closed_set_splits(rows)
        rows = with_column(rows, "split", [splits[source] for source in rows["source_id"].to_pylist()])
        self._rows = rows.sort_by([("identity_id", "ascending"), ("source_id", "ascending")])

        tests = rows.filter(is_in(rows, "split", ["test"]))
        self.people = len(pc.unique(tests["identity_id"]))
        if self.people < 2:
            raise UsageError(
                "The study tests people who have two frontal shots or more in every spectrum "
                f"({', '.join(sorted(pc.unique(rows['spectrum']).to_pylist()))}). "
                f"It needs two such people, and snapshot {snapshot.number} has {self.people}."
            )
        tested = set(pc.unique(tests["spectrum"]).to_pylist())
        self.spectra = list(settings.spectra or [*(s for s in SPECTRA if s in tested), *sorted(tested - {*SPECTRA})])
        if missing_spectra := [spectrum for spectrum in self.spectra if spectrum not in tested]:
            raise UsageError(
                f"The spectrum '{missing_spectra[0]}' has no test shots; {', '.join(sorted(tested))} have."
            )
        # With frontal shots alone, the two choices of poses are one.
        varied = set(pc.unique(rows["pose"]).to_pylist()) != {"frontal"}
        self.poses = list(settings.poses if varied else settings.poses[:1])

    def cells(self) -> list[Cell]:
        """As in the paper, crops and poses are varied one at a time. Cells that share features come together."""
        settings = self.settings
        axes = settings.backbones, self.crops, self.spectra, self.poses, settings.modes, settings.optimizers
        cells = [Cell(*parts) for parts in product(*axes)]
        return [cell for cell in cells if cell.crop == self.crops[0] or cell.poses == self.poses[0]]

    def is_main(self, cell: Cell) -> bool:
        return cell.crop == self.crops[0] and cell.poses == self.poses[0]

    def rows(self, spectrum: str, crop: str) -> pa.Table:
        """In the order of their people, so that the test shots of all cells correspond."""
        return self._rows.filter(pc.and_(is_in(self._rows, "spectrum", [spectrum]), is_in(self._rows, "crop", [crop])))

    def test_rows(self, spectrum: str) -> pa.Table:
        rows = self.rows(spectrum, self.crops[0])
        return rows.take(places(rows, "test"))


def places(rows: pa.Table, split: str, poses: Poses = "all") -> Indices:
    wanted = np.asarray(is_in(rows, "split", [split]))
    return np.flatnonzero(wanted & np.asarray(is_in(rows, "pose", ["frontal"])) if poses == "frontal" else wanted)


def _stills(snapshot: Snapshot) -> pa.Table:
    rows = select(snapshot, ["pose", "details", "transform", "height"], variant="original")
    ledger = snapshot.ledger(["source_id", "kind"])
    for kind in ("capture", "photo"):
        sources = ledger.filter(is_in(ledger, "kind", [kind]))["source_id"].to_pylist()
        if (kept := rows.filter(is_in(rows, "source_id", sources))).num_rows:
            return kept
    raise UsageError(
        f"Snapshot {snapshot.number} holds only videos. The study needs `facemill capture ingest` or `facemill import`."
    )
