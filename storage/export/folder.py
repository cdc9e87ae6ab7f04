"""The folder that an export goes to. It gets a whole export or none, and never loses a file of the user's."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facemill.common.errors import FacemillError, UsageError

WORK = ".facemill-unfinished"
LAST = "croissant.json"
"""Moved into place last: an export that has it is whole."""
RESUME = "resume"
_HARMLESS = {WORK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def outside(dataset_location: str, out: str | Path) -> Path:
    """The whole path of an output, which must be on this machine and not among the dataset's own files."""
    if "://" in str(out):
        raise UsageError(f"{out} is not a folder on this machine. Export to one, and upload that.")
    if (path := Path(out).expanduser().resolve()).is_relative_to(Path(dataset_location).resolve()):
        raise UsageError(f"{path} is inside the dataset. Export to a folder of its own.")
    return path


@contextmanager
def export_folder(out: Path, last: str = LAST) -> Iterator[tuple[Path, Path]]:
    """A folder to fill and one for scratch files. Both are inside `out`, which is what an erasure receipt names.

    A folder named `RESUME` beside them outlasts a kill, Ctrl-C, a full disk and a mistake in the next command.
    """
    work, existed, resumable = out / WORK, out.exists(), False
    if existed and not out.is_dir():
        raise UsageError(f"{out} is a file. An export needs a new or empty folder.")
    if existed and not work.exists():
        _require_empty(out)
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock").acquire(timeout=0)
    except Timeout:
        raise FacemillError(f"Another export is writing to {out}.") from None
    try:
        with lock:
            _undo(out, last)
            _require_empty(out)
            for name in ("files", "scratch"):
                (work / name).mkdir()
            try:
                yield work / "files", work / "scratch"
                _publish(out, last)
            finally:
                _undo(out, last)
    except (KeyboardInterrupt, SystemExit, OSError, UsageError):
        resumable = any(work.glob(f"{RESUME}/*"))
        raise
    finally:
        if not resumable:
            shutil.rmtree(work, ignore_errors=True)
        if not existed:
            with suppress(OSError):  # it is not empty after a success
                out.rmdir()


def _require_empty(out: Path) -> None:
    if names := {path.name for path in out.iterdir()} - _HARMLESS:
        holds = "an export" if "DATASHEET.md" in names else min(names)
        raise UsageError(f"{out} is not empty: it holds {holds}. Name a new or empty folder; nothing is overwritten.")


def _publish(out: Path, last: str) -> None:
    files = out / WORK / "files"
    names = sorted((path.name for path in files.iterdir()), key=lambda name: name == last)
    _require_empty(out)
    (out / WORK / "moving").write_text("\n".join(names))
    for name in names:
        (files / name).rename(out / name)


def _undo(out: Path, last: str) -> None:
    """Remove what an attempt left, taking back first what it had moved if it stopped halfway through that."""
    files, moving = out / WORK / "files", out / WORK / "moving"
    if moving.exists() and (files / last).exists():
        for name in moving.read_text().split():
            if not (files / name).exists() and (out / name).exists():
                (out / name).rename(files / name)
    moving.unlink(missing_ok=True)
    for folder in (files, out / WORK / "scratch"):
        shutil.rmtree(folder, ignore_errors=True)
