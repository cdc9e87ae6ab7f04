"""The credit that the sources' licences ask for."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from facemill.storage.export.selection import ExportSelection
from facemill.storage.schema import is_in, read_table
from facemill.storage.tables import spreadsheet_cell

UNRECORDED = "none recorded"
_CREATIVE_COMMONS = re.compile(r"cc[ -](by(?:-nc)?(?:-sa|-nd)?)[ -](\d\.\d(?:[ -](?:igo|[a-z]{2}))?)", re.IGNORECASE)
_NEEDS_TITLE = re.compile(r"(?:\bcc\b|creative ?commons).*(?:\bby\b|attribution).*\b[123]\.[015]\b", re.IGNORECASE)
_FACTS = ["source_id", "kind", "origin", "title", "author", "licence", "published"]
_CONSENT = ["consent_reference", "consent_scope", "consent_expires"]
_CHANGES = "faces were cropped, and may have been aligned, resized or darkened"


@dataclass
class Terms:
    """The exported sources, counted."""

    kinds: Counter[str] = field(default_factory=Counter)
    licences: Counter[str] = field(default_factory=Counter)
    consent_scopes: Counter[str] = field(default_factory=Counter)
    first_expiry: date | None = None


def write_attribution(folder: Path, selection: ExportSelection, changes: str = _CHANGES) -> Terms:
    """One line for each work, with no id, so that the credits cannot be joined to the labels to name a person."""
    terms, credits = Terms(), set()
    for page in selection.snapshot.manifest.ledger:
        rows = read_table(selection.snapshot.dataset.store, page.path, _FACTS + _CONSENT)
        exported = {id_ for id_ in rows["source_id"].to_pylist() if id_ in selection.counts["source_id"]}
        for row in rows.filter(is_in(rows, "source_id", exported)).to_pylist():
            terms.kinds[row["kind"]] += 1
            if row["consent_reference"]:
                terms.consent_scopes[row["consent_scope"] or "no scope recorded"] += 1
                terms.first_expiry = min(filter(None, (terms.first_expiry, row["consent_expires"])), default=None)
            if row["licence"] or not row["consent_reference"]:
                terms.licences[row["licence"] or UNRECORDED] += 1
            if row["licence"] or row["author"]:
                commons = _CREATIVE_COMMONS.fullmatch(row["licence"])
                deed = (
                    f"https://creativecommons.org/licenses/{commons[1].lower()}/{_as_path(commons[2])}/"
                    if commons
                    else ""
                )
                # Titles and paths often name the person. Only Creative Commons before 4.0 requires the title.
                title = row["title"] if _NEEDS_TITLE.search(row["licence"]) else ""
                url = row["origin"] if row["origin"].startswith(("https://", "http://")) else ""
                # facemill 0.1 recorded the e-mail address of an archive.org item's uploader as its author.
                author = "" if "archive.org/" in url and re.fullmatch(r"\S+@\S+", row["author"]) else row["author"]
                credits.add((author, url, title, str(row["published"] or ""), row["licence"], deed, changes))
    with (folder / "ATTRIBUTION.csv").open("w", newline="", encoding="utf-8-sig") as file:
        sheet = csv.writer(file)
        sheet.writerow(["author", "url", "title", "published", "licence", "licence_url", "changes"])
        sheet.writerows(map(spreadsheet_cell, credit) for credit in sorted(credits))
    return terms


def _as_path(version: str) -> str:
    """`3.0 de` is at `3.0/de`."""
    return re.sub("[ -]", "/", version.lower())
