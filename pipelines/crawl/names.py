"""Reading the list of names: a sheet with a header, or plain text with one name a line."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.common.text import read_text
from facemill.pipelines.sheets import NoHeaderError, Row, folded, read_sheet
from facemill.storage.steward.erased import has_scheme, plain_name

_COLUMNS = {
    "name": ["names", "full name", "person", "people", "celebrity", "celebrities", "speaker", "interviewee"],
    "first name": ["first", "given name", "forename"],
    "last name": ["last", "family name", "surname"],
}
_HEADERS = {folded(header) for header in ("name", *_COLUMNS["name"])}
_MAX_NAME_CHARS = 200
_BULLET = re.compile(r"^(?:[-*\u2022]|\d+[.)])\s+")
_SUFFIX = re.compile(r",\s*(?:[JS]r|[IVX]+|Ph\.?D|M\.?D)\.?$")


def read_names(path: Path) -> list[str]:
    """Each name once, however it is cased or spaced, in the file's order."""
    names: dict[str, str] = {}
    for row in _rows(path.expanduser()):
        name = " ".join(row["name"].replace("_", " ").split())
        if has_scheme(name):
            raise row.error("this is a URL, not a name. Give channels, playlists and videos with --url or crawl.urls.")
        if len(name) > _MAX_NAME_CHARS or "\0" in name or not any(map(str.isalpha, name)):
            raise row.error(f"{name[:40]!r} is not a name. The file must be UTF-8 text with one name a line, or CSV.")
        if folded(name) not in ("total", "grandtotal", "subtotal"):  # a spreadsheet's sum row
            names.setdefault(plain_name(name), name)
    if not names:
        raise UsageError(f"{path} holds no names.")
    return list(names.values())


def _rows(path: Path) -> Iterator[Row]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook. Save its sheet of names as 'CSV UTF-8'.")
    lines = list(_lines(path))
    # In a plain list a comma is part of a name, even under a heading.
    if not (lines and folded(lines[0]["name"]) in _HEADERS):
        for required in (["first name", "last name"], ["name", "last name"], ["name"]):
            try:
                rows = read_sheet(path, _COLUMNS, required)
            except NoHeaderError:
                continue
            yield from (Row(path, row.line, {"name": name}) for row in rows if (name := _whole_name(row)))
            return
    for row in lines:
        if re.search(r"[,;\t|]", _SUFFIX.sub("", row["name"])) and not row["quoted"]:
            raise row.error(
                f"{row['name'][:60]!r} may be one name or several cells. Add a header row that calls the column of "
                "names 'name', or put the name in double quotes."
            )
        if folded(row["name"]) not in _HEADERS:
            yield row


def _whole_name(row: Row) -> str:
    """Beside a column of surnames, one called `name` may hold the whole name or only the given name."""
    given, last = row["first name"] or row["name"], row["last name"]
    return row["name"] if row["name"] and last in row["name"] else f"{given} {last}".strip()


def _lines(path: Path) -> Iterator[Row]:
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).splitlines(), 1):
        text = re.sub(r"[\u200b\ufeff]|(?:^|\s)#.*|^sep=.$", "", line).strip().strip(",;\t| ")
        text = _BULLET.sub("", text)
        quoted = re.fullmatch(r'["\u201c]((?:[^"]|"")*)["\u201d]', text)
        if name := quoted[1].replace('""', '"').strip() if quoted else text:
            yield Row(path, number, {"name": name, "quoted": "yes" if quoted else ""})
