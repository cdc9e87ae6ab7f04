"""Reading a CSV file as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from pathlib import Path

from facemill.common.errors import UsageError
from facemill.common.text import read_text

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_TIME_OF_DAY = re.compile(r"[T ]\s*\d{1,2}:\d{2}.*$")
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


class NoHeaderError(UsageError):
    """No row of the file names the columns that are needed."""


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    """By the caller's own name for each column that the file has."""

    def __getitem__(self, column: str) -> str:
        """A cell's text, which is empty if the file lacks the column."""
        return self.cells.get(column, "")

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.line}: {message}")

    def date(self, column: str) -> date | None:
        try:
            return parse_date(self[column]) if self[column] else None
        except ValueError as error:
            raise self.error(str(error)) from error


def folded(text: str) -> str:
    """Text without the case, spaces and punctuation in which two spellings of one word differ."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def parse_date(text: str) -> date:
    """A date that can be read in one way only. Anything else raises a `ValueError` that is written for the user."""
    day = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _TIME_OF_DAY.sub("", text.strip()))
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", " ".join(re.findall(r"[^\W_]+", day)))
    readings = set()
    for layout in _DATE_FORMATS:
        with suppress(ValueError):
            readings.add(datetime.strptime(day, layout).date())
    if len(readings) > 1:
        raise ValueError(f"the date '{text}' could be {' or '.join(map(str, sorted(readings)))}. Write one of those.")
    if not readings:
        raise ValueError(f"'{text}' is not a whole date. Write it as year-month-day, such as 2030-12-31.")
    return readings.pop()


def read_sheet(path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str] = ()) -> list[Row]:
    """The rows below the header. `columns` maps each wanted column to its other names; the rest are ignored.

    The header is the first row that names the most columns, all `required` ones among them, so titles may precede it.
    """
    text = read_text(path)
    names = {folded(other): name for name, others in columns.items() for other in (name, *others)}

    def named(cells: Sequence[str]) -> list[str | None]:
        return [names.get(folded(re.sub(r"\(.*\)|\[.*\]", "", cell))) for cell in cells]

    candidates = [
        (len(found), -line, len(cells), delimiter)
        for delimiter in _DELIMITERS
        for line, cells in islice(_records(path, text, delimiter), _HEADER_WITHIN_ROWS)
        if (found := set(named(cells)) - {None}) and found >= set(required)
    ]
    if not candidates:
        wanted = f"the columns {', '.join(required)}" if required else f"any of the columns {', '.join(columns)}"
        raise NoHeaderError(f"{path} has no header row that names {wanted}.")
    _, above, _, delimiter = max(candidates, key=lambda candidate: candidate[:3])
    records = (record for record in _records(path, text, delimiter) if record[0] >= -above)
    header_line, header = next(records)
    places: dict[str, int] = {}
    for place, name in enumerate(named(header)):
        if name and places.setdefault(name, place) != place:
            both = f"'{header[places[name]]}' and '{header[place]}'"
            raise Row(path, header_line, {}).error(f"the columns {both} both give the {name}. Rename one.")

    rows = []
    for line, cells in records:
        row = Row(
            path,
            line,
            {name: cells[place].replace("\n", " ") if place < len(cells) else "" for name, place in places.items()},
        )
        if any(cells[len(header) :]):
            raise row.error(f"the row has more cells than the header. Put quotes around a cell that has {delimiter!r}.")
        if any(_swallows_rows(cell, delimiter, len(header)) for cell in cells):
            raise row.error("a cell runs on to the next line. Close its quote, or remove the line break.")
        if any(row.cells.values()) and cells != header:
            rows.append(row)
    return rows


def _swallows_rows(cell: str, delimiter: str, columns: int) -> bool:
    """Whether a cell's further lines look like rows, as they do after a quote that was left open."""
    return any(line.count(delimiter) >= columns // 2 for line in cell.split("\n")[1:])


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank or a comment, with the line that it starts on."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for record in reader:
            cells = [_tidy(cell) for cell in record]
            if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}. Is a quote left open?") from error


def _tidy(cell: str) -> str:
    """Without stray spaces, or the marks by which spreadsheets keep a cell as text."""
    text = unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\u200b", "").replace("\ufeff", "").strip()
    return re.sub(r"""^="(.*)"$|^'([-=+@\d].*)$""", r"\1\2", text)
