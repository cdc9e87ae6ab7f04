"""The pages that travel with an export: how to load it, and what it is."""

import json
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from facemill.common.markdown import markdown_text
from facemill.storage.export.attribution import UNRECORDED, Terms
from facemill.storage.export.request import Exported, Request
from facemill.storage.export.selection import ExportSelection

# Other sections can hold names, addresses and paths.
_SHOWN_SETTINGS = ("video", "crops", "variants", "dataset")


def write_pages(
    folder: Path,
    name: str,
    selection: ExportSelection,
    request: Request,
    terms: Terms,
    exported: Exported,
    approved: bool,
) -> None:
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters |= {"text": markdown_text, "json": json.dumps, "number": "{:,}".format}
    manifest = selection.snapshot.manifest
    facts = {
        "name": name,
        "unit": "clips" if request.format == "clips" else "samples",
        "snapshot": selection.snapshot,
        "selection": selection,
        "request": request,
        "terms": terms,
        "unrecorded": terms.licences[UNRECORDED],
        "exported": exported,
        "approved": approved,
        "models": [*manifest.models.items(), *(("earlier", model) for model in manifest.earlier_models)],
        "settings": {
            section: manifest.settings[section] for section in _SHOWN_SETTINGS if section in manifest.settings
        },
    }
    for page in ("README.md", "DATASHEET.md"):
        (folder / page).write_text(pages.get_template(f"{page}.jinja").render(facts), encoding="utf-8")
