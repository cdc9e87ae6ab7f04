"""What a dataset remembers of a photo folder, so that a later import may leave its options out."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from facemill.pipelines.files import printable
from facemill.pipelines.intake import Intake
from facemill.pipelines.photos.folder import Folder
from facemill.pipelines.photos.people import FolderPeople, name_in_folder
from facemill.pipelines.photos.settings import PhotoSettings
from facemill.pipelines.registry import sha256_of

_SAMPLED = 32


@dataclass(frozen=True)
class FolderMemory:
    """These belong to the folder, not to the dataset: the next folder may not be aligned, or may be named otherwise."""

    imported: bool = False
    aligned: bool = False
    aligned_landmarks: Sequence[float] = ()
    has_labels: bool = False
    """A sheet or a pattern said something of its photos."""
    options: dict[str, str] = field(default_factory=dict)
    """Its `pattern`, `labels` and `collection`."""

    @classmethod
    def of(cls, folder: Folder, people: FolderPeople, intake: Intake) -> "FolderMemory":
        if not (rows := _rows_of(folder, people)):
            return cls()
        stored = Counter(intake.settings_of(row["source_id"]) for row in rows).most_common(1)[0][0]
        photos, details = json.loads(stored or "{}").get("photos", {}), rows[-1]["details"]
        return cls(
            imported=True,
            aligned=photos.get("aligned", False),
            aligned_landmarks=photos.get("aligned_landmarks", ()),
            has_labels=any(row["details"]["stated"] or row["details"].get("labels") for row in rows),
            options={name: details.get(name, "") for name in ("pattern", "labels_file", "collection")},
        )

    def complete(self, given: PhotoSettings, folder: Folder) -> tuple[PhotoSettings, dict[str, str], str]:
        """The settings to list with, the place to record, and why new photos cannot be labelled, if they cannot."""
        sheet = Path(given.labels).expanduser().resolve() if given.labels else None
        within = sheet and sheet.is_relative_to(folder.root)  # so that it moves with the folder
        named = "" if sheet is None else sheet.relative_to(folder.root).as_posix() if within else printable(sheet)
        own = {"pattern": given.pattern, "labels_file": named, "collection": given.collection}
        place = {name: value or self.options.get(name, "") for name, value in own.items()} | {"folder": folder.location}
        labels, pattern, lacking = (
            place["labels_file"] and str(folder.root / place["labels_file"]),
            place["pattern"],
            "",
        )
        if labels and not given.labels and not Path(labels).is_file():
            labels, pattern, lacking = "", given.pattern, f"the folder's labels came from {labels}, which is gone"
        elif self.has_labels and not (labels or pattern):
            lacking = "the folder's labels came from a sheet or a pattern"
        lacking = f"{lacking}; give --labels or --pattern again" if lacking and not given.pattern else ""
        return given.model_copy(update={"labels": given.labels or labels, "pattern": pattern}), place, lacking


def _rows_of(folder: Folder, people: FolderPeople) -> list[dict[str, Any]]:
    """By where the folder is, or if it was moved or copied, by some of its pictures."""
    photos = [row for row in people.rows.values() if row["kind"] == "photo"]
    location, names = folder.location, list(folder.pictures)
    if photos and not any(row["details"].get("folder") == location for row in photos):
        earlier = Counter[str]()
        for name in names[:: len(names) // _SAMPLED + 1]:
            with suppress(OSError):
                if (row := people.rows.get(sha256_of(folder.pictures[name])[:16])) and name_in_folder(row) == name:
                    earlier[row["details"].get("folder", "")] += 1
        location = earlier.most_common(1)[0][0] if earlier else location
    return [row for row in photos if row["details"].get("folder") == location]
