"""The pictures in a folder, and the file that a name in a sheet stands for."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.pipelines.files import ending_of, printable, walk
from facemill.pipelines.sheets import Row

_ENDINGS = ".jpg .jpeg .jpe .jfif .png .pgm .ppm .pnm .pbm .tif .tiff .bmp .webp .gif .avif .jp2 .heic .heif .hif"
PICTURE_ENDINGS = frozenset(_ENDINGS.split())


class Folder:
    """Names are paths from the folder, with forward slashes, in order."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        if not self.root.is_dir():
            raise UsageError(f"{root} is not a folder." if self.root.exists() else f"There is no folder {root}.")
        self.pictures: dict[str, Path] = {}
        self.others: list[Path] = []
        self.unreadable: dict[Path, str] = {}
        """Subfolders that cannot be listed, each with the cause."""
        start = len(str(self.root).rstrip(os.sep)) + 1
        for file in walk(str(self.root), self.unreadable.__setitem__):
            if ending_of(file) in PICTURE_ENDINGS:
                name = os.fsencode(file[start:].replace(os.sep, "/")).decode(errors="backslashreplace")
                self.pictures[unicodedata.normalize("NFC", name)] = Path(file)
            else:
                self.others.append(Path(file))
        if self.root in self.unreadable:
            raise UsageError(f"{root} cannot be read: {self.unreadable[self.root]}.")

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
