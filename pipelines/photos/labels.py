"""What is said of a photo, in one spelling whichever way it was written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from facemill.pipelines.sheets import folded

SPECTRA = ("visible", "infrared", "full")
POSES = ("frontal", "left", "right", "up", "down")
CONSENT_FILE = "consent.json"
"""Marks the folder of a subject that the recorder wrote."""

COLUMNS = {
    "file": ("filename", "path", "file path", "image", "image file", "image name", "image path", "photo", "picture"),
    "person": ("subject", "subject id", "person id", "identity", "identity id", "participant", "participant id"),
    "spectrum": ("modality", "band", "filter"),
    "pose": ("orientation",),
    "lighting": ("light", "illumination"),
    "split": ("set", "subset", "partition"),
}
"""The columns of a sheet of photos, with their other names."""

_SPELLINGS = {
    "spectrum": {
        "visible": "vis visiblelight rgb colour color photo",
        "infrared": "ir nir nearir nearinfrared",
        "full": "fullspectrum fs nofilter unfiltered",
    },
    "pose": {
        "frontal": "front frontfacing forward straight centre center",
        **{pose: f"look{pose} looking{pose}" for pose in POSES[1:]},
    },
    "lighting": {"sun": "sunny sunlit sunlight fullsun unshaded", "shade": "shaded shady shadow"},
    "split": {"train": "training", "validation": "val valid dev", "test": "testing"},
}
WORDS = {
    label: {word: name for name, others in names.items() for word in (name, *others.split())}
    for label, names in _SPELLINGS.items()
}
_NOTHING = ("", "na", "null", "nan", "unknown")


@dataclass
class Photo:
    """A file that is to be taken in."""

    path: Path
    person: str
    labels: dict[str, str] = field(default_factory=dict)
    """Whichever of spectrum, pose, lighting and split were stated."""
    terms: dict[str, Any] = field(default_factory=dict)
    """Its licence or consent, as fields of its ledger row."""
    details: dict[str, Any] = field(default_factory=dict)
    """For its samples' `details`, so never a name."""
    stated: bool = False
    """A sheet or a pattern named the person, and not merely the folder."""
    sha256: str = ""
    """The hash that the file must have, if one was recorded."""


def read_labels(cells: Mapping[str, str]) -> dict[str, str]:
    """The labels among `cells`. A word that cannot be one raises a `ValueError` that is written for the user."""
    return {label: _spelt(label, cells[label]) for label in WORDS if folded(cells.get(label, "")) not in _NOTHING}


def _spelt(label: str, text: str) -> str:
    words = WORDS[label]
    if not re.search(r"\d", text):
        if name := words.get(folded(text)):
            return name
        # A slip of the keys would otherwise become a spectrum of its own.
        if near := get_close_matches(folded(text), [word for word in words if len(word) > 4], n=1, cutoff=0.85):
            raise ValueError(f"the {label} '{text}' looks like a misspelling of '{words[near[0]]}'.")
    if label == "split":
        raise ValueError(f"the split '{text}' is not train, validation or test.")
    return "_".join(re.findall(r"[\w+.-]+", text.casefold()))
