"""A run's folder: which snapshot and settings it is for, and whether it has finished."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
from filelock import FileLock, Timeout
from pydantic import ValidationError

from facemill.common.errors import DamagedError, FacemillError, UsageError
from facemill.common.settings import flatten
from facemill.storage.consent import usable
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.records import Record
from facemill.storage.steward.uses import forget_use, record_use
from facemill.storage.store import LocalStore

RECORD_FILE = "run.json"
WEIGHTS_FILE = "model.safetensors"
ONNX_FILE = "model.onnx"
REPORT_FILE = "report.md"
CURVES_FOLDER = "tensorboard"
_LOCK_FILE = "run.lock"


class RunRecord(Record):
    recipe: str
    dataset: str
    snapshot: int
    snapshot_sha256: str
    settings: dict[str, Any]
    started: datetime
    without_consent: list[str] = []
    """The snapshot's sources that consent ruled out when the run began."""
    finished: bool = False
    metrics: dict[str, float] = {}
    notes: list[str] = []


@dataclass
class Run:
    folder: Path
    snapshot: Snapshot
    record: RunRecord
    notes: list[str] = field(default_factory=list)

    def save(self) -> None:
        LocalStore(self.folder).write(RECORD_FILE, self.record.model_dump_json(indent=2).encode())

    def finish(self, metrics: Mapping[str, float], notes: Sequence[str] = ()) -> None:
        """Call this last: a run that is not marked finished is resumed."""
        outcome = {"finished": True, "metrics": dict(metrics), "notes": [*self.notes, *notes]}
        self.record = self.record.model_copy(update=outcome)
        self.save()


def read_record(folder: Path) -> RunRecord:
    try:
        return RunRecord.model_validate_json((folder / RECORD_FILE).read_bytes())
    except FileNotFoundError:
        raise UsageError(f"{folder} is not a training run: it has no {RECORD_FILE}.") from None
    except ValidationError as error:
        raise DamagedError(f"{folder / RECORD_FILE} is damaged: {error.errors()[0]['msg']}") from error


def snapshot_of(folder: Path) -> Snapshot:
    record = read_record(folder)
    snapshot = Dataset(record.dataset).snapshot(record.snapshot)
    if snapshot.sha256 != record.snapshot_sha256:
        raise FacemillError(f"{record.dataset} is no longer the dataset that the run learned from.")
    return snapshot


@contextmanager
def open_run(
    recipe: str, dataset: str | Path, out: str | Path, settings: dict[str, Any], snapshot: int | None = None
) -> Iterator[Run]:
    """Start a run in `out`, or take up the one there on the snapshot that it began with."""
    if "://" in str(out) or str(out).startswith("s3:"):
        raise UsageError("A run is written to a folder on this machine, not to a bucket.")
    folder, source = Path(out).expanduser().absolute(), Dataset(dataset)
    pinned = source.snapshot(snapshot)
    if folder.exists() and not (folder / RECORD_FILE).exists() and not _is_vacant(folder):
        raise UsageError(f"{folder} holds something other than a run. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise FacemillError(f"Another process is training in {folder}.") from None
    with lock:
        record = RunRecord(
            recipe=recipe,
            dataset=source.location,
            snapshot=pinned.number,
            snapshot_sha256=pinned.sha256,
            settings=settings,
            started=datetime.now(UTC),
        )
        record = RunRecord.model_validate_json(record.model_dump_json())
        if not _is_vacant(folder):
            earlier = read_record(folder)
            if snapshot is None and not earlier.finished and earlier.snapshot < pinned.number:
                pinned = source.snapshot(earlier.snapshot)
            _check_same(folder, earlier, record, pinned)
            record = earlier
        barred = _without_consent(pinned)
        if _is_vacant(folder):
            record = record.model_copy(update={"without_consent": barred})
        elif not record.finished and record.without_consent != barred:
            raise FacemillError(
                f"Consent has changed for some faces since the run in {folder} began, so it cannot be resumed: its "
                "checkpoint has learned from other faces than those that may be used now. Delete that folder and "
                "start again."
            )
        run, use = Run(folder, pinned, record), None
        if barred:
            run.notes.append(
                f"Sources left out because their consent has ended or rules out training: {len(barred):,}."
            )
        if not record.finished:
            try:
                use = record_use(pinned, "training", str(folder), recipe)
            except OSError as error:
                run.notes.append(
                    f"The dataset cannot be written ({error.strerror or error}), so an erasure's receipt will not "
                    "name this run. Tell its steward."
                )
            run.save()
        try:
            yield run
        except UsageError:
            if use and _is_vacant(folder):  # it was refused, so no model has seen the data
                forget_use(source, use)
            raise


def _without_consent(snapshot: Snapshot) -> list[str]:
    ledger = snapshot.ledger(["source_id", "samples"])
    held = ledger.filter(pc.greater(ledger["samples"], 0))
    allowed = usable(snapshot.dataset, held, "training")
    return sorted(set(held["source_id"].to_pylist()) - set(allowed["source_id"].to_pylist()))


def _is_vacant(folder: Path) -> bool:
    """Whether a folder holds no work. A run that ended before its first checkpoint may be replaced."""
    if not folder.is_dir():
        return False
    names = {
        path.name for path in folder.iterdir() if path.name not in (_LOCK_FILE, CURVES_FOLDER) and path.suffix != ".tmp"
    }
    return not names or (names == {RECORD_FILE} and not read_record(folder).finished)


def _check_same(folder: Path, earlier: RunRecord, asked: RunRecord, snapshot: Snapshot) -> None:
    if earlier.recipe != asked.recipe:
        difference = f"of the recipe {earlier.recipe}"
    elif earlier.snapshot_sha256 != snapshot.sha256:
        difference = f"on another snapshot ({earlier.snapshot} of {earlier.dataset})"
    elif earlier.settings != asked.settings:
        before, now = flatten(earlier.settings), flatten(asked.settings)
        changes = [f"{key} was {before.get(key)}" for key in before | now if before.get(key) != now.get(key)]
        difference = f"with other settings ({', '.join(changes)})"
    else:
        return
    raise UsageError(f"{folder} holds a run {difference}. Give --out a new folder, or repeat that run's command.")


def metric_rows(record: RunRecord) -> list[tuple[str, str]]:
    """A run's figures as they are shown."""
    return [
        (name.replace("_", " "), f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else f"{value:.4g}")
        for name, value in record.metrics.items()
    ]
