"""A study's tables: in its report, and kept beside it for the command line and the flows to show."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from facemill.common.markdown import markdown_table, markdown_text
from facemill.storage.records import Record
from facemill.storage.store import LocalStore
from facemill.training.runs import REPORT_FILE, Run

TABLES_FILE = "tables.json"


class Table(Record):
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    pictures: list[str] = []
    """Files in the run's folder, shown below it."""


def write_report(run: Run, title: str, notes: Sequence[str], tables: list[Table]) -> None:
    blocks = [f"# {title} on snapshot {run.snapshot.number}", f"The snapshot's SHA-256 is `{run.snapshot.sha256}`."]
    blocks += map(markdown_text, [*run.record.selection_lines(), *run.notes, *notes])
    for table in tables:
        grid = markdown_table(table.header, table.rows)
        blocks += [f"## {markdown_text(table.title)}", markdown_text(table.caption), grid]
        blocks += [f"![{Path(picture).stem}]({picture})" for picture in table.pictures]
    store = LocalStore(run.folder)
    store.write(REPORT_FILE, ("\n\n".join(filter(None, blocks)) + "\n").encode())
    store.write(TABLES_FILE, TypeAdapter(list[Table]).dump_json(tables, indent=2))


def read_tables(folder: str | Path) -> list[Table]:
    return TypeAdapter(list[Table]).validate_json(LocalStore(Path(folder).expanduser()).read(TABLES_FILE))
