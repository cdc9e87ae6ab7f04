"""The pictures in a folder, and the file that a name in a sheet stands for."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.pipelines.intake import printable
from facemill.pipelines.sheets import Row

# HEIC cannot be read, but is listed so that each such photo is reported, not passed over.
_ENDINGS = ".jpg .jpeg .jpe .jfif .png .pgm .ppm .pnm .pbm .tif .tiff .bmp .webp .gif .avif .jp2 .heic .heif"
PICTURE_ENDINGS = frozenset(_ENDINGS.split())
_SYSTEM_NAMES = frozenset(["__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"])


class Folder:
    """Names are paths from the folder, with forward slashes, in order."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        if not self.root.is_dir():
            raise UsageError(f"{root} is not a folder." if self.root.exists() else f"There is no folder {root}.")
        self.pictures: dict[str, Path] = {}
        self.others: list[Path] = []
        self._walk(self.root, "", frozenset())

    def _walk(self, folder: Path, prefix: str, above: frozenset[int]) -> None:
        if (inode := folder.stat().st_ino) in above:  # a link back to a folder that holds it
            return
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name.lower() in _SYSTEM_NAMES:
                continue
            path = folder / entry.name
            name = prefix + unicodedata.normalize("NFC", os.fsencode(entry.name).decode(errors="backslashreplace"))
            if entry.is_dir():
                self._walk(path, f"{name}/", above | {inode} - {0})
            elif path.suffix.lower() in PICTURE_ENDINGS and (entry.is_file() or not path.exists()):
                self.pictures[name] = path
            else:
                self.others.append(path)

    @property
    def location(self) -> str:
        return printable(self.root)

    def find(self, row: Row, within: str = "") -> str | None:
        """The picture that a row's `file` names, whatever its case and slashes, or None if there is none.

        The name may lack its ending, or the folders above it if only one picture fits it or its `person`.
        """
        written = row["file"].replace("\\", "/").removeprefix("./")
        for name in (within + written, written):
            if name in self.pictures:
                return name
        parts = written.lower().split("/")
        fitting = [
            name
            for name in self._by_last_part.get(parts[-1], ())
            if name.startswith(within)
            and all(a == b for a, b in zip(name.lower().split("/")[-2::-1], parts[-2::-1], strict=False))
        ]
        if len(fitting) > 1:
            person = loosely(row["person"])
            fitting = [name for name in fitting if person in map(loosely, name.split("/")[:-1])] or fitting
        if len(fitting) > 1:
            raise row.error(f"'{row['file']}' could be {fitting[0]} or {fitting[1]}. Write its whole path.")
        return fitting[0] if fitting else None

    @cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.pictures:
            last = name.rpartition("/")[2].lower()
            names[last].append(name)
            names[last.rpartition(".")[0]].append(name)
        return names


def loosely(person: str) -> str:
    """A name without what typing and spreadsheets change: its case, its spacing and a number's leading zeros."""
    name = " ".join(person.casefold().replace("_", " ").split())
    return name.lstrip("0") or "0" if name.isdecimal() else name
