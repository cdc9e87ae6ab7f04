"""Reading lists of pairs: LFW's `pairs.txt`, lists of two files and a label, and insightface's `.bin`."""

import csv
import re
from pathlib import Path

import numpy as np

from facemill.common.errors import UsageError
from facemill.common.text import read_text
from facemill.pipelines.photos.folder import PICTURE_ENDINGS
from facemill.pipelines.sheets import folded
from facemill.training.evaluation.metrics import FOLDS
from facemill.training.evaluation.pairs import Pairs, Photo
from facemill.training.evaluation.pickles import read_plain_pickle

_WHOLE = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")  # a spreadsheet may add decimals
_NUMBERED = re.compile(r"(?:.*\D)?([0-9]+)")
_LABELS = {"1": True, "true": True, "0": False, "-1": False, "false": False}
_FORMS = "`NAME 1 2` for one person, `NAME 1 OTHER 2` for two, or `FILE FILE 1` (0 for two people)"


def read_pairs(path: Path, images: Path | None = None) -> Pairs:
    """`images` is the folder of the pictures that a text file names. It defaults to the file's own."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Name a list of pairs, such as LFW's pairs.txt, or a .bin file.")
    photos, same, folds = _read_bin(path) if path.suffix.lower() == ".bin" else _read_list(path, images or path.parent)
    if all(same) or not any(same):
        raise UsageError(
            f"{path} needs pairs of one person and pairs of two; it has {sum(same)} and {same.count(False)}."
        )
    return Pairs.of(photos, same, folds)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_ENDINGS and not path.name.startswith(".")


def _read_bin(path: Path) -> tuple[list[Photo], list[bool], int]:
    match read_plain_pickle(path, kind := "an insightface .bin file"):
        case [list() | tuple() as images, list() | tuple() | np.ndarray() as same] if len(images) == 2 * np.size(
            same
        ) and all(isinstance(image, bytes | bytearray | np.ndarray) for image in images):
            return [bytes(image) for image in images], [bool(flag) for flag in np.ravel(same)], FOLDS
    raise UsageError(f"{path} is not {kind}: it should hold two encoded pictures for each same-person flag.")


def _read_list(path: Path, images: Path) -> tuple[list[Photo], list[bool], int]:
    finder = _PictureFinder(images)
    photos: list[Photo] = []
    same: list[bool] = []
    counts: list[int] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := _fields(line)) or fields[0].startswith("#"):
            continue
        try:
            pair = _pair(fields, finder)
        except LookupError as error:
            raise UsageError(
                f"{path}, line {number}: {error.args[0]}. If the pictures are elsewhere, give --images FOLDER."
            ) from None
        if pair:
            photos += pair[:2]
            same.append(pair[2])
        elif not same and len(fields) <= 2 and all(map(_WHOLE.fullmatch, fields)):
            counts = [_whole(field) or 0 for field in fields]
        elif same or not _is_heading(line, fields):
            raise UsageError(f"{path}, line {number}: '{line.strip()[:100]}' is not a pair. Write {_FORMS}.")
    if not same:
        raise UsageError(f"{path} holds no pairs. On each line, write {_FORMS}.")
    if counts and (promised := 2 * int(np.prod(counts))) != len(same):
        raise UsageError(
            f"{path} has {len(same):,} pairs, but its first line promises {promised:,}. "
            "If the file is whole, correct or remove that line."
        )
    return photos, same, counts[0] if len(counts) == 2 else FOLDS if not counts else 1


def _fields(line: str) -> list[str]:
    """Names may hold spaces where tabs, semicolons or commas part the fields."""
    delimiter = next((mark for mark in "\t;," if mark in line), " ")
    fields = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True), [])
    fields = [field.strip() for field in fields if field.strip()]
    return fields if len(fields) > 2 else " ".join(fields).split()


def _is_heading(line: str, fields: list[str]) -> bool:
    """Titles and column names may stand above the pairs, but a damaged first pair must not pass for one."""
    if any(is_picture(Path(field)) for field in fields):
        return False
    numbers = sum(bool(_WHOLE.fullmatch(word)) for word in re.split(r'[\s,;"]+', line))
    return numbers < 2 and not (len(fields) > 2 and any(map(_WHOLE.fullmatch, fields[1:])))


def _whole(field: str) -> int | None:
    return int(match[1]) if (match := _WHOLE.fullmatch(field)) else None


def _pair(fields: list[str], finder: "_PictureFinder") -> tuple[Path, Path, bool] | None:
    match list(zip(fields, map(_whole, fields), strict=True)):
        case [(name, _), (_, int(first)), (_, int(second))]:
            return finder.numbered(name, first), finder.numbered(name, second), True
        case [(name, _), (_, int(first)), (other, _), (_, int(second))]:
            return finder.numbered(name, first), finder.numbered(other, second), folded(name) == folded(other)
        case [(first_file, _), (second_file, _), (label, number)]:
            if (same := _LABELS.get(label.lower() if number is None else str(number))) is not None:
                return finder.named(first_file), finder.named(second_file), same
    return None


class _PictureFinder:
    """The pictures under a folder. One that is not there raises `LookupError`."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UsageError(f"{root} is not a folder.")
        self._root = root
        self._folders = {folded(folder.name): folder for folder in root.iterdir() if folder.is_dir()}
        self._numbered: dict[str, dict[int, Path]] = {}

    def named(self, name: str) -> Path:
        if not (path := self._root / name.replace("\\", "/")).is_file():
            raise LookupError(f"there is no file {path}")
        return path

    def numbered(self, name: str, number: int) -> Path:
        folder = self._root / name if (self._root / name).is_dir() else self._folders.get(folded(name))
        if folder is None:
            raise LookupError(f"there is no folder {self._root / name}")
        if name not in self._numbered:
            files = sorted(filter(is_picture, folder.iterdir()), reverse=True)
            self._numbered[name] = {int(m[1]): file for file in files if (m := _NUMBERED.fullmatch(file.stem))}
        if number not in self._numbered[name]:
            raise LookupError(f"there is no picture {folder / f'{folder.name}_{number:04d}.jpg'}")
        return self._numbered[name][number]
