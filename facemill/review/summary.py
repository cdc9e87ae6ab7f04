"""The summary of a snapshot as HTML, for the page and for the report alike."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined

from facemill.common.errors import DamagedError
from facemill.common.plurals import counted
from facemill.review.plots import plots
from facemill.review.sources import shown_terms
from facemill.review.view import SnapshotView
from facemill.storage.status import status
from facemill.storage.steward.approvals import approval_of
from facemill.storage.steward.checks import HAS_TERMS, HASHES_MATCH, ONE_SPLIT_EACH, run_checks
from facemill.storage.steward.diff import diff

templates = Environment(
    loader=PackageLoader("facemill.review"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def _size(size_bytes: int) -> str:
    unit, name = next(
        (unit, name) for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size_bytes >= unit or unit == 1e3
    )
    return f"{size_bytes / unit:,.1f} {name}"


templates.filters |= {"number": "{:,}".format, "signed": "{:+,}".format, "size": _size, "shown_terms": shown_terms}
templates.filters |= {"counted": counted}
templates.globals["style"] = lambda: (files("facemill.review") / "static" / "summary.css").read_text(encoding="utf-8")


def _plots(view: SnapshotView) -> dict[str, Any]:
    index = view.index()
    return {"plots": plots([summary.counts for summary in index.summaries.values()], index.samples)}


def _checks(view: SnapshotView) -> dict[str, Any]:
    approval = approval_of(view.snapshot)
    checks = run_checks(view.snapshot, hashes=False, approved=bool(approval))
    # Approve looks further than this: at every hash, and at people who have no stored vector.
    refused = {check.name: check for check in view.refused if check.name in (HASHES_MATCH, ONE_SPLIT_EACH)}
    shown = [*refused.values(), *(check for check in checks if check.name not in refused)]
    return {"checks": shown, "approval": approval, "has_terms": HAS_TERMS}


def _changes(view: SnapshotView) -> dict[str, Any]:
    approval = view.approved_before()
    totals = approval and diff(view.snapshot.dataset.recorded(approval.snapshot), view.snapshot)
    return {"totals": totals, "changes": view.changes()}


SECTIONS: dict[str, Callable[[SnapshotView], dict[str, Any]]] = {
    "contents": lambda view: {"status": status(view.snapshot)},
    "checks": _checks,
    "changes": _changes,
    "plots": _plots,
    "origins": lambda view: {
        "funnel": list(view.snapshot.manifest.funnel.additive.items()),
        "terms": view.sources().terms,
        "earlier": [("earlier", model) for model in view.snapshot.manifest.earlier_models],
    },
    "shards": lambda _: {},
}
"""In the order shown. The page fetches each by itself, so a slow one holds up no other."""


def section(view: SnapshotView, name: str, names: bool = True) -> str:
    """Without `names`, free text that could name a person is left out."""
    facts = {"snapshot": view.snapshot, "manifest": view.snapshot.manifest, "names": names}
    try:
        return templates.get_template(f"{name}.html").render(facts | SECTIONS[name](view))
    except (DamagedError, FileNotFoundError):
        return f'<p class="card note">The {name} cannot be shown: a file is missing or damaged. See the checks.</p>'


def progress_card(view: SnapshotView, checked: frozenset[int]) -> str:
    progress = view.people.progress(checked)
    hidden = pc.count_distinct(view.index().all_links["identity_id"]).as_py() - progress["people"]
    suggestions = view.snapshot.suggestions().num_rows
    return templates.get_template("progress.html").render(progress, hidden=hidden, suggestions=suggestions)


def dataset_name(view: SnapshotView) -> str:
    return PurePath(view.snapshot.dataset.location).name
