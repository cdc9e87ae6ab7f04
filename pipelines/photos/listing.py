"""Whose photo each file is, and its labels: from the subfolders, then a pattern, then a sheet."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.pipelines.files import passed_over
from facemill.pipelines.photos.folder import Folder, loosely
from facemill.pipelines.photos.labels import COLUMNS, CONSENT_FILE, WORDS, Photo, read_labels
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.sheets import Row, folded, read_sheet

_FIELDS = ("person", *WORDS)


@dataclass
class Listing:
    photos: list[Photo] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def tell(self, what: str, names: list[str]) -> None:
        if names:
            self.notes.append(f"{what}: {len(names):,}, such as {names[0]}.")


def list_photos(folder: Folder, settings: PhotoSettings, *, imported_before: bool = False) -> Listing:
    skipped = passed_over(
        (path for path in folder.others if path.suffix.lower() != ".csv"), "pictures that can be read"
    )
    if not folder.pictures:
        raise UsageError(" ".join([f"{folder.location} holds no pictures.", *skipped]))
    if any(path.name == CONSENT_FILE for path in folder.others):
        raise UsageError(f"{folder.location} holds captures, which need consent. Use `facemill capture ingest`.")
    listing = Listing()
    photos = {
        name: Photo(path, name.partition("/")[0] if "/" in name else "") for name, path in folder.pictures.items()
    }
    if settings.pattern:
        listing.tell("Left out, as they do not fit the pattern", _apply_pattern(settings.pattern, photos))
    rows = _read_rows(Path(settings.labels).expanduser()) if settings.labels else []
    if not (imported_before or "{person}" in settings.pattern or any(row["file"] and row["person"] for row in rows)):
        _check_subfolders(folder)
    if rows:
        _apply_rows(rows, folder, photos, listing)

    if any(photo.person for photo in photos.values()):
        listing.tell("Left out, as they are in no person's folder", [n for n, p in photos.items() if not p.person])
    else:
        listing.notes.append("The folder has no subfolders, so each photo is taken to be of a different person.")
        for name, photo in photos.items():
            photo.person = name
    listing.photos = [photo for photo in photos.values() if photo.person]
    _share_splits(listing.photos)
    sheets = [path.name for path in folder.others if path.suffix.lower() == ".csv"]
    if sheets and not settings.labels:
        listing.notes.append(f"{sheets[0]} was not read. If it holds labels, name it with --labels.")
    listing.notes += skipped
    return listing


def _check_subfolders(folder: Folder) -> None:
    """Refuse the layouts in which one label may be given to many people."""
    paths = [name.split("/") for name in folder.pictures if "/" in name]
    pictures, nested = Counter(parts[0] for parts in paths), Counter(parts[0] for parts in paths if len(parts) > 2)
    for label in ("split", "spectrum"):
        named = [top for top in pictures if folded(top) in WORDS[label]]
        if any(2 * nested[top] >= pictures[top] for top in named) or len(named) == len(pictures) > 1:
            raise UsageError(
                f"The subfolders of {folder.location} name a {label}, not people. "
                f"Say who is who with a pattern, such as --pattern '{{{label}}}/{{person}}/*'."
            )
    inner = {(parts[0], parts[1]) for parts in paths if len(parts) > 2}
    # Names that recur under every top folder, such as left and right, are not people's.
    recurring = 2 * len({name for _, name in inner}) <= len(inner)
    if 2 * nested.total() > len(paths) and len(inner) > len(nested) and not recurring:
        top, name = min(inner)
        raise UsageError(
            f"The pictures of {folder.location} lie in folders within folders, such as {top}/{name}, and either may "
            f"be the person. If {name} is, use --pattern '{{person}}/*'. If {top} is, use --pattern '{{person}}/**'."
        )


def _apply_pattern(pattern: str, photos: dict[str, Photo]) -> list[str]:
    """Label the photos that fit, and remove and return those that do not."""
    expression, misfits, first = _compile(pattern), [], next(iter(photos))
    for name, photo in list(photos.items()):
        if match := expression.search(name):
            try:
                photo.labels = read_labels(match.groupdict())
            except ValueError as error:
                raise UsageError(f"{name}: {error}") from error
            if person := match.groupdict().get("person"):
                photo.person, photo.stated = person, True
        else:
            misfits.append(name)
            del photos[name]
    if not photos:
        raise UsageError(f"No picture fits the pattern '{pattern}'. The first is {first}.")
    return misfits


def _compile(pattern: str) -> re.Pattern[str]:
    """An expression for the end of a path, with or without the file's ending."""
    fields = re.findall(r"\{(.*?)\}", pattern)
    if not fields or len(set(fields)) < len(fields) or not set(fields) <= set(_FIELDS):
        known = ", ".join(f"{{{name}}}" for name in _FIELDS)
        raise UsageError(f"A pattern takes one or more of {known}, each once, and * for anything; got '{pattern}'.")
    # A person's name takes all that it can, since names hold the underscores that also part the fields.
    pieces = {f"{{{name}}}": f"(?P<{name}>[^/]+{'' if name == 'person' else '?'})" for name in fields}
    pieces |= {"*": "[^/]*", "**": ".*"}
    parts = re.split(r"(\{.*?\}|\*\*?)", re.sub(r"\*{2,}(?:/?\*+)*", "**", pattern.replace("\\", "/")))
    body = "".join(pieces.get(part) or re.escape(part) for part in parts)
    return re.compile(rf"(?:^|/){body}(?:\.[^./]+$|$(?<={_written_ending(pattern)}))", re.IGNORECASE)


def _written_ending(pattern: str) -> str:
    """The file ending that the pattern itself spells out, as an expression, or one that fits nothing."""
    ending = re.search(r"\.\w+$", pattern)
    return re.escape(ending[0]) if ending else "(?!)"


def _read_rows(path: Path) -> list[Row]:
    rows = read_sheet(path, COLUMNS | {"name": ("id", "label")})
    for row in rows:
        if "name" in row.cells:  # too vague a heading to outweigh a plainer one
            row.cells.setdefault("person", row.cells["name"])
    if not rows or len(rows[0].cells.keys() & COLUMNS.keys()) < 2 or not rows[0].cells.keys() & {"file", "person"}:
        raise UsageError(f"{path} needs rows with a file or person column, and one more of {', '.join(_FIELDS)}.")
    return rows


def _apply_rows(rows: list[Row], folder: Folder, photos: dict[str, Photo], listing: Listing) -> None:
    """A row with a file speaks of that photo, and one with a person alone of all that person's photos."""
    spellings = {loosely(photo.person): photo.person for photo in photos.values()}
    by_person = defaultdict(list)
    for name, photo in photos.items():
        by_person[loosely(photo.person)].append(name)
    said: dict[tuple[str, str], tuple[str, int]] = {}
    unused = []
    for row in rows:
        names = [folder.find(row) or ""] if row["file"] else by_person[loosely(row["person"])] if row["person"] else []
        if not (names := [name for name in names if name in photos]):
            unused.append(f"line {row.line} ({row['file'] or row['person']})")
            continue
        try:
            stated = read_labels(row.cells)
        except ValueError as error:
            raise row.error(str(error)) from error
        if row["file"] and row["person"]:
            stated["person"] = spellings.setdefault(loosely(row["person"]), row["person"])
        for name in names:
            for label, value in stated.items():
                earlier, line = said.setdefault((name, label), (value, row.line))
                if earlier != value:
                    raise row.error(f"the {label} of {name} is '{value}' here and '{earlier}' on line {line}.")
            photos[name].labels |= {label: value for label, value in stated.items() if label != "person"}
            if "person" in stated:
                photos[name].person, photos[name].stated = stated["person"], True
    if len(unused) == len(rows):
        raise UsageError(f"No row of {rows[0].path} names a picture or a person in {folder.location}: see {unused[0]}.")
    listing.tell("Rows that name no picture or person in the folder", unused)
    if any(label == "spectrum" for _, label in said):  # then visible light cannot be assumed of the rest
        unknown = [name for name, photo in photos.items() if "spectrum" not in photo.labels]
        listing.tell("Left out, as the sheet gives them no spectrum", unknown)
        for name in unknown:
            del photos[name]


def _share_splits(photos: list[Photo]) -> None:
    splits: dict[str, str] = {}
    for photo in photos:
        if (split := photo.labels.get("split")) and splits.setdefault(photo.person, split) != split:
            raise UsageError(
                f"{photo.person} has photos in both {splits[photo.person]} and {split}. A person belongs to one split."
            )
    for photo in photos:
        if photo.person in splits:
            photo.labels["split"] = splits[photo.person]
