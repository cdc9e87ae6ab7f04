"""The kinds of source, and all that depends on which one a source is."""

from dataclasses import dataclass
from typing import Literal

KindName = Literal["video", "photo", "capture"]


@dataclass(frozen=True)
class SourceKind:
    has_time: bool
    """It has shots and tracks, which each build numbers afresh. Otherwise it is one picture of one face."""
    stated_labels: bool
    """A person said whose face it is, so no model joins its label with another."""
    has_spectra: bool
    """Its samples are grouped by the filter that they were taken through."""
    erase_option: str
    """The option of `facemill erase` that takes the name in its ledger row."""


KINDS: dict[str, SourceKind] = {
    "video": SourceKind(has_time=True, stated_labels=False, has_spectra=False, erase_option="--name"),
    "photo": SourceKind(has_time=False, stated_labels=True, has_spectra=False, erase_option="--person"),
    "capture": SourceKind(has_time=False, stated_labels=True, has_spectra=True, erase_option="--subject"),
}
