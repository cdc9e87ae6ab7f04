"""What an export is asked for, and what it turned out to hold."""

from dataclasses import dataclass, field

from facemill.storage.selection.selected import SelectionReport
from facemill.storage.selection.settings import SelectionSettings


@dataclass(frozen=True)
class Request:
    format: str = "webdataset"
    filters: dict[str, list[str]] = field(default_factory=dict)
    """The values to keep, for any of split, crop, variant and spectrum."""
    shard_mb: float = 128
    seed: int = 0
    pairs: int = 6000
    """The most verification pairs in one list."""
    pairs_split: str = ""
    """Left empty, `test`, or else `validation`."""
    selection: SelectionSettings = field(default_factory=SelectionSettings)
    """It applies to what the filters leave."""


@dataclass(frozen=True)
class PairList:
    stem: str
    """It is in `pairs/STEM.txt`."""
    split: str
    spectra: tuple[str, str]
    pairs: int
    within_shot: int
    """Same-person pairs whose two pictures are of one shot, and so are easy."""


@dataclass(frozen=True)
class MissingVideo:
    source_id: str
    origin: str
    reason: str
    tracklets: int


@dataclass
class Exported:
    samples: dict[str, int]
    """By split. In an export of clips, it counts those."""
    people: dict[str, int]
    selection: SelectionReport
    pair_lists: list[PairList] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing: list[MissingVideo] = field(default_factory=list)
    """The videos whose clips could not be made."""
