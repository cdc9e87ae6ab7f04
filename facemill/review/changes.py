"""Which people and sources differ from the last approved snapshot, and how. Variants are not a change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from facemill.common.plurals import counted

NEW = "new"
_TOTALS = [("originals", "sum"), ("digest", "sum"), ("split", "min"), ("split", "max")]
_OF_SOURCES = [("terms", "min"), ("identity_id", "min"), ("identity_id", "max"), ("identity_id", "count_distinct")]


@dataclass(frozen=True)
class Changed:
    how: dict[str, str]
    """`NEW`, or a few words on what differs, by id."""
    gone: int

    @property
    def new(self) -> int:
        return sum(how == NEW for how in self.how.values())


@dataclass(frozen=True)
class Changes:
    people: Changed
    sources: Changed


def compare(before: pa.Table, after: pa.Table) -> Changes:
    """Of two inventories."""
    return Changes(
        _changed(before, after, "identity_id", _TOTALS), _changed(before, after, "source_id", _TOTALS + _OF_SOURCES)
    )


def _changed(before: pa.Table, after: pa.Table, key: str, totals: list[tuple[str, str]]) -> Changed:
    old, new = (links.group_by(key).aggregate(totals) for links in (before, after))
    places = pc.index_in(new[key], old[key].combine_chunks())
    was, differs = old.take(places), pc.is_null(places)
    for name in new.column_names:
        differs = pc.or_kleene(differs, pc.not_equal(was[name], new[name]))
    pairs = zip(was.filter(differs).to_pylist(), new.filter(differs).to_pylist(), strict=True)
    how = {now[key]: ", ".join(_differences(then, now)) if then[key] else NEW for then, now in pairs}
    return Changed(how, gone=old.num_rows - pc.count(places).as_py())


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    differing = {name.rpartition("_")[0] for name in new if old[name] != new[name]}
    if more := new["originals_sum"] - old["originals_sum"]:
        yield counted(abs(more), f"samples {'more' if more > 0 else 'fewer'}")
    elif "digest" in differing:
        yield "other faces"
    if "split" in differing:
        splits = (" and ".join(dict.fromkeys([row["split_min"], row["split_max"]])) for row in (old, new))
        yield "from {} to {}".format(*splits)
    if "terms" in differing:
        yield "other licence or consent"
    if differing & {"identity_id", "identity_id_count"} and "digest" not in differing:
        yield "other labels"
