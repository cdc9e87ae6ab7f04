"""The summary as one HTML file that needs nothing else."""

import base64
from datetime import UTC, datetime
from pathlib import Path

from facemill.common.errors import DamagedError, UsageError
from facemill.review.requests import PeopleRequest
from facemill.review.summary import SECTIONS, dataset_name, section, templates
from facemill.review.view import SnapshotView
from facemill.storage.dataset import Snapshot
from facemill.storage.steward.uses import record_use
from facemill.storage.store import LocalStore

LISTED_SOURCES, LISTED_PEOPLE, FACES_EACH = 500, 50, 10
_MARK = b'<meta name="generator" content="facemill report">'


def write_report(snapshot: Snapshot, out: Path, faces: bool = False, names: bool = False) -> None:
    """An earlier report at `out` is replaced; any other file is left alone."""
    out = out.expanduser().resolve()
    if out.is_dir() or (out.exists() and not _is_report(out)):
        raise UsageError(f"{out} is already there, and is not a report. Name a new file, such as report.html.")
    view = SnapshotView(snapshot)
    try:
        people = view.people.page(PeopleRequest(count=LISTED_PEOPLE))["items"] if faces else []
        shown = [face for person in people for face in person["faces"][:FACES_EACH]]
        pictures = view.pictures([(face["file"], face["offset"], face["size"]) for face in shown])
    except FileNotFoundError as error:
        raise DamagedError(f"A file of the dataset is missing: {error.filename or error}. Restore it.") from error
    if faces or names:
        source_ids = None if names else {face["source_id"] for face in shown}
        record_use(snapshot, kind="export", where=str(out), what="report", source_ids=source_ids)
    page = templates.get_template("report.html").render(
        name=dataset_name(view),
        snapshot=snapshot,
        written=datetime.now(UTC),
        sections=[section(view, name, names) for name in SECTIONS],
        sources=view.listed_sources(0, LISTED_SOURCES),
        people=people,
        pictures={face["key"]: base64.b64encode(jpeg).decode() for face, jpeg in zip(shown, pictures, strict=True)},
        names=names,
    )
    LocalStore(out.parent).write(out.name, page.encode())


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(512)
