"""The summary of a snapshot as HTML, for the page and for the report alike."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from facemill.review.plots import plots
from facemill.review.sources import shown_terms
from facemill.review.view import SnapshotView
from facemill.storage.status import status
from facemill.storage.steward.approvals import approvals
from facemill.storage.steward.checks import run_checks

templates = Environment(
    loader=PackageLoader("facemill.review"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def _size(size_bytes: int) -> str:
    unit, name = next(
        (unit, name) for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size_bytes >= unit or unit == 1e3
    )
    return f"{size_bytes / unit:,.1f} {name}"


templates.filters |= {"number": "{:,}".format, "signed": "{:+,}".format, "size": _size, "shown_terms": shown_terms}


def _plots(view: SnapshotView) -> dict[str, Any]:
    index = view.index()
    return {"plots": plots([summary.counts for summary in index.summaries.values()], index.samples)}


def _checks(view: SnapshotView) -> dict[str, Any]:
    signed = [a for a in approvals(view.snapshot.dataset) if a.sha256 == view.snapshot.sha256]
    return {"checks": run_checks(view.snapshot, hashes=False), "approvals": signed}


SECTIONS: dict[str, Callable[[SnapshotView], dict[str, Any]]] = {
    "contents": lambda view: {"status": status(view.snapshot)},
    "checks": _checks,
    "changes": lambda view: {"changes": view.changes()},
    "plots": _plots,
    "origins": lambda view: {
        "terms": view.sources().terms,
        "earlier": [("earlier", model) for model in view.snapshot.manifest.earlier_models],
    },
    "shards": lambda _: {},
}
"""In the order shown. The page fetches each by itself, so a slow one holds up no other."""


def section(view: SnapshotView, name: str, names: bool = True) -> str:
    """Without `names`, free text that could name a person is left out."""
    facts = {"snapshot": view.snapshot, "manifest": view.snapshot.manifest, "names": names}
    return templates.get_template(f"{name}.html").render(facts | SECTIONS[name](view))


def dataset_name(view: SnapshotView) -> str:
    return PurePath(view.snapshot.dataset.location).name
