"""Choosing rows by a SQL condition. DuckDB evaluates it, and can reach nothing but the table."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from facemill.common.errors import UsageError
from facemill.storage.schema import LOCATED

_ROW = "__row"
_SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "lock_configuration": True,
}


def rows_where(table: pa.Table, condition: str, name: str = "samples") -> pa.Table:
    """The rows for which `condition` is true, in their order. A subquery knows the table by `name`."""
    return table.filter(mask_where(table, condition, name))


def mask_where(table: pa.Table, condition: str, name: str = "samples") -> npt.NDArray[np.bool_]:
    """Where `condition` is true. `random()` gives the same numbers every time."""
    import duckdb

    with duckdb.connect(config=dict(_SEALED)) as database:
        database.execute("SELECT setseed(0)").fetchall()
        database.register(name, table.append_column(_ROW, pa.array(np.arange(len(table)))))
        try:
            # Parsed as one expression, and never pasted into a statement.
            judged = database.table(name).select(duckdb.SQLExpression(condition).alias("kept"), _ROW)
            if judged.types[0] != "BOOLEAN":
                raise UsageError(f'"{condition}" is not a condition. One looks like "abs(yaw_deg) < 30".')
            kept = judged.filter("kept").select(_ROW).fetchnumpy()[_ROW]
        except duckdb.Error as error:
            raise UsageError(_explain(condition, str(error), table.column_names)) from error
    mask = np.zeros(len(table), bool)
    mask[kept] = True
    return mask


@lru_cache(8)
def columns_in(condition: str) -> tuple[str, ...]:
    """The sample columns that a condition may need. One that cannot be used is refused here, before any is read."""
    if not condition:
        return ()
    mask_where(LOCATED.empty_table(), condition)
    words = set(re.findall(r"\w+", re.sub(r"'[^']*'", " ", condition.lower())))
    return tuple(name for name in LOCATED.names if name in words or "columns" in words)


def check_columns(wanted: Sequence[str], columns: Sequence[str]) -> None:
    if unknown := [name for name in wanted if name not in columns]:
        raise UsageError(_no_column(unknown[0], columns))


def _explain(condition: str, message: str, columns: Sequence[str]) -> str:
    if unknown := re.search(r'Referenced column "(.*?)"', message):
        return f"{_no_column(unknown[1], columns)} Text goes in single quotes."
    return f'The condition "{condition}" cannot be used. {message.splitlines()[0]}'


def _no_column(name: str, columns: Sequence[str]) -> str:
    starting = [column for column in columns if column.startswith(name.lower())]
    nearest = get_close_matches(name.lower(), starting or columns, n=1, cutoff=0)[0]
    return f"There is no column '{name}'; did you mean '{nearest}'?"
