"""Writing tables for people and other programs."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from facemill.common.errors import UsageError


def spreadsheet_cell(value: object) -> object:
    """A value for a CSV file. Text that a spreadsheet would run as a formula gets the mark that keeps it text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def save_table(tables: Iterable[pa.Table], schema: pa.Schema, out: Path) -> int:
    """Write tables end to end as Parquet or CSV, by the ending of `out`. Returns the number of rows."""
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"{out} must end in .parquet or .csv.")
    out.parent.mkdir(parents=True, exist_ok=True)
    partial, rows = out.with_name(f"{out.name}.partial"), 0
    try:
        if out.suffix.lower() == ".parquet":
            with pq.ParquetWriter(partial, schema, compression="zstd") as writer:
                for table in tables:
                    writer.write_table(table)
                    rows += table.num_rows
        else:
            with partial.open("w", newline="", encoding="utf-8") as file:
                sheet = csv.writer(file)
                sheet.writerow(schema.names)
                for table in tables:
                    sheet.writerows(
                        map(spreadsheet_cell, row.values()) for row in table.to_pylist(maps_as_pydicts="strict")
                    )
                    rows += table.num_rows
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    return rows
