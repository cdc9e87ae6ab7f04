"""Turn videos, camera captures and photo folders into face datasets that can be audited and erased from.

`facemill.build(["interviews"], dataset="faces")` makes one, and `facemill.open("faces")` reads it.
"""

from typing import TYPE_CHECKING

from facemill.api.adding import augment, build, crawl, import_photos, ingest_captures
from facemill.api.changing import reject, resplit, restore, revert
from facemill.api.exporting import export
from facemill.api.models import evaluate, train
from facemill.api.people import audit, link
from facemill.api.reading import open
from facemill.api.steward import approve, enforce_retention, erase, gc, licence, verify
from facemill.api.tracks import preview, tracks
from facemill.common.errors import DamagedError, FacemillError, NoDatasetError, UsageError
from facemill.common.progress import Progress

__all__ = [
    "DamagedError",
    "FacemillError",
    "NoDatasetError",
    "Progress",
    "Settings",
    "UsageError",
    "approve",
    "audit",
    "augment",
    "build",
    "crawl",
    "enforce_retention",
    "erase",
    "evaluate",
    "export",
    "gc",
    "import_photos",
    "ingest_captures",
    "licence",
    "link",
    "open",
    "preview",
    "reject",
    "resplit",
    "restore",
    "revert",
    "tracks",
    "train",
    "verify",
]

if TYPE_CHECKING:
    from facemill.settings import Settings
else:

    def __getattr__(name: str) -> object:
        """`Settings` is imported on first use, since pydantic takes longer than all the rest."""
        if name != "Settings":
            raise AttributeError(f"module 'facemill' has no attribute '{name}'")
        from facemill.settings import Settings

        return Settings


def __dir__() -> list[str]:
    return __all__
