"""A run's folder: which snapshot and settings it is for, and whether it has finished."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock, Timeout
from pydantic import ValidationError

from facemill.common.errors import DamagedError, FacemillError, UsageError
from facemill.common.markdown import markdown_table, markdown_text
from facemill.common.progress import UNWATCHED, Progress
from facemill.common.settings import flatten
from facemill.storage.consent import usable
from facemill.storage.dataset import Dataset, Snapshot
from facemill.storage.query import columns_in
from facemill.storage.records import Record
from facemill.storage.selection.select import narrowed
from facemill.storage.selection.selected import SelectionReport, report_of
from facemill.storage.selection.settings import SelectionSettings
from facemill.storage.steward.uses import forget_use, record_use
from facemill.storage.store import LocalStore

RECORD_FILE = "run.json"
WEIGHTS_FILE = "model.safetensors"
ONNX_FILE = "model.onnx"
REPORT_FILE = "report.md"
CURVES_FOLDER = "tensorboard"
_LOCK_FILE = "run.lock"


class MovedDatasetError(UsageError):
    """A run's dataset is not where it was."""


class Improvement(Record):
    """A run's model beside the one that it started from, as a table and in a sentence."""

    verdict: str
    worse: bool
    header: list[str] = []
    rows: list[list[str]] = []


class RunRecord(Record):
    recipe: str
    dataset: str
    snapshot: int
    snapshot_sha256: str
    settings: dict[str, Any]
    started: datetime
    without_consent: list[str] = []
    """The snapshot's sources that consent ruled out when the run began."""
    selection: SelectionReport | None = None
    unselected: list[str] = []
    """The snapshot's sources of which the selection kept no sample."""
    finished: bool = False
    metrics: dict[str, float] = {}
    improvement: Improvement | None = None
    notes: list[str] = []

    def selection_lines(self) -> list[str]:
        return self.selection.lines() if self.selection else []


@dataclass
class Run:
    folder: Path
    snapshot: Snapshot
    """Its samples are those of the run's selection."""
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


def snapshot_of(folder: Path, elsewhere: Dataset | None = None) -> Snapshot:
    """The snapshot that a run learned from, which is known by its hash if its dataset has moved to `elsewhere`."""
    record = read_record(folder)
    for dataset in (*filter(None, [elsewhere]), Dataset(record.dataset)):
        numbers = dataset.numbers()
        if record.snapshot in numbers and dataset.recorded(record.snapshot).sha256 == record.snapshot_sha256:
            return dataset.snapshot(record.snapshot)
    found = "another dataset is there now" if numbers else "there is no dataset there now"
    raise MovedDatasetError(
        f"The run learned from snapshot {record.snapshot} of {record.dataset}, but {found}: it was moved, renamed or "
        "deleted."
    )


@contextmanager
def open_run(
    recipe: str,
    dataset: str | Path,
    out: str | Path,
    settings: dict[str, Any],
    snapshot: int | None = None,
    selection: SelectionSettings | None = None,
    progress: Progress = UNWATCHED,
) -> Iterator[Run]:
    """Start a run in `out`, or take up the one there on the snapshot that it began with."""
    if "://" in str(out) or str(out).startswith("s3:"):
        raise UsageError("A run is written to a folder on this machine, not to a bucket.")
    folder, source = Path(out).expanduser().absolute(), Dataset(dataset)
    pinned, selection = source.snapshot(snapshot), selection or SelectionSettings()
    columns_in(selection.where)  # a wrong condition leaves no folder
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
            _check_same(folder, earlier, record, pinned, selection)
            record = earlier.model_copy(update={"dataset": source.location})
        barred = _without_consent(pinned)
        if _is_vacant(folder):
            record = record.model_copy(update={"without_consent": barred})
        elif not record.finished and record.without_consent != barred:
            raise FacemillError(
                f"Consent has changed for some faces since the run in {folder} began, so it cannot be resumed: its "
                "checkpoint has learned from other faces than those that may be used now. Delete that folder and "
                "start again."
            )
        run, use, sources = Run(folder, pinned, record), None, None
        if selection and not record.finished:
            sources = _apply(run, selection, progress)
        if barred:
            run.notes.append(
                f"Sources left out because their consent has ended or rules out training: {len(barred):,}."
            )
        if not record.finished:
            try:
                use = record_use(pinned, "training", str(folder), recipe, sources)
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


def _apply(run: Run, selection: SelectionSettings, progress: Progress) -> set[str]:
    """Narrow a run to its selection, and return the sources that it then reads."""
    run.snapshot = narrowed(run.snapshot, selection, "training")
    report, earlier = report_of(run.snapshot), run.record.selection
    if earlier and report and earlier.sha256 != report.sha256:
        raise FacemillError(
            f"The selection {selection} no longer gives the samples that the run in {run.folder} began with, so it "
            "cannot be resumed. Delete that folder and start again."
        )
    sources = set(pc.unique(run.snapshot.samples(["source_id"])["source_id"]).to_pylist())
    unselected = sorted(set(_with_samples(run.snapshot)["source_id"].to_pylist()) - sources)
    run.record = run.record.model_copy(update={"selection": report, "unselected": unselected})
    for line in run.record.selection_lines():
        progress.note(line)
    return sources


def _with_samples(snapshot: Snapshot) -> pa.Table:
    ledger = snapshot.ledger(["source_id", "samples"])
    return ledger.filter(pc.greater(ledger["samples"], 0))


def _without_consent(snapshot: Snapshot) -> list[str]:
    held = _with_samples(snapshot)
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


def _check_same(
    folder: Path, earlier: RunRecord, asked: RunRecord, snapshot: Snapshot, selection: SelectionSettings
) -> None:
    now = flatten(asked.settings)
    if earlier.recipe != asked.recipe:
        difference = f"of the recipe {earlier.recipe}"
    elif earlier.snapshot_sha256 != snapshot.sha256:
        difference = f"on another snapshot ({earlier.snapshot} of {earlier.dataset})"
    elif changes := [f"{key} was {was}" for key, was in flatten(earlier.settings).items() if was != now.get(key)]:
        difference = f"with other settings ({', '.join(changes)})"
    elif (
        was := earlier.selection.asked if earlier.selection else SelectionSettings()
    ).options() != selection.options():
        difference = f"with another selection ({was})"
    else:
        return
    raise UsageError(f"{folder} holds a run {difference}. Give --out a new folder, or repeat that run's command.")


def metric_rows(record: RunRecord) -> list[tuple[str, str]]:
    """A run's figures as they are shown."""
    return [
        (name.replace("_", " "), f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else f"{value:.4g}")
        for name, value in record.metrics.items()
    ]


def improvement_blocks(record: RunRecord) -> list[str]:
    """In Markdown, for the report and the Prefect artifact."""
    if not (found := record.improvement):
        return []
    return [f"**{markdown_text(found.verdict)}**", markdown_table(found.header, found.rows)]
