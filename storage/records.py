"""What a dataset records about its sources, files and snapshots."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from facemill.storage.funnel import Funnel
from facemill.storage.kinds import KindName

FORMAT_VERSION = 2

Int32 = Annotated[int, "int32"]
Outcome = Literal["built", "partial", "empty", "failed", "refused", "gone", "replaced", "reverted", "erased"]
REJECTED = "rejected by a steward"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)


class Source(Record):
    """A row of the ledger: one video, photo or capture, and what became of it. Names are kept here alone."""

    source_id: str
    """The first 16 hex digits of `content_sha256`, or of a hash of `origin` where no content was had."""
    kind: KindName
    origin: str
    """The path or URL that it came from."""
    outcome: Outcome = "built"
    reason: str = ""
    retry: bool = False
    """The failure may pass, so the next run tries again."""
    pinned: bool = False
    """No run builds it again: an erasure has trimmed it, or it was corrected in format 1 and nothing says where."""
    recipe: str = ""
    """A hash of the settings and models that made its samples."""
    settings: str = ""
    """Those settings and models, as JSON text. A later run starts from them."""

    content_sha256: str = ""
    file_stamp: str = ""
    """The file's size, times and inode when it was hashed. While they stand it need not be hashed again."""
    size_bytes: int = 0
    codec: str = ""
    width: Int32 = 0
    height: Int32 = 0
    fps: float = 0
    """The nominal frame rate. Format 1 did not record it."""
    duration_s: float = 0
    decoded_s: float = 0

    title: str = ""
    searched_name: str = ""
    person: str = ""
    """The folder name or capture subject behind the pseudonym in `identities`."""
    author: str = ""
    licence: str = ""
    published: date | None = None
    consent_reference: str = ""
    consent_scope: str = ""
    consent_expires: date | None = None
    consent_withdrawn: bool = False
    details: str = ""
    """JSON text, for facts that only one kind of source has."""

    group: str = ""
    """Sources of one group share a split. Left empty, the source is its own group."""
    split: str = ""
    """That of the people who are first seen in it. Left empty, it is chosen at the commit."""
    main_subject: str = ""
    """The label of the person whom a video is about."""
    fingerprint: bytes = b""
    """64-bit hashes of a video's pictures, by which a re-upload is recognised."""
    fingerprint_times: bytes = b""
    """The second of each, as float32. Format 1 did not record them."""
    copy_of: list[str] = Field(default_factory=list)
    replaced_by: str = ""
    """The whole or repaired copy that took the place of this file."""

    samples: int = 0
    identities: list[str] = Field(default_factory=list)
    funnel: Funnel = Field(default_factory=Funnel)

    @property
    def is_rejected(self) -> bool:
        return is_frozen(False, self.outcome, self.reason)


def is_frozen(pinned: bool, outcome: str, reason: str) -> bool:
    """Whether a source is never built again, as it is pinned or a steward has rejected all of it."""
    return pinned or (outcome, reason) == ("refused", REJECTED)


class File(Record):
    path: str
    size_bytes: int
    sha256: str
    rows: int


class Shard(Record):
    tar: File
    table: File
    counts: dict[str, dict[str, int]]
    """Samples by split, crop, variant and spectrum."""


class ModelUse(Record):
    name: str
    sha256: str
    licence: str
    commercial_use: bool
    provider: str
    """What ran it, such as CPUExecutionProvider."""


class Provenance(Record):
    """What the manifest says of the run that made some work."""

    operation: str
    settings: dict[str, Any] = {}
    models: dict[str, ModelUse] = {}
    rebuild: bool = False
    """The work replaces stored sources even where the recipe is the same."""


class Shortfall(Record):
    """What Apply could not do of a decision."""

    state: Literal["partly applied", "skipped", "undone"]
    note: str


class Corrections(Record):
    """What stewards have decided that later work must respect."""

    applied: int = 0
    """The last entry of the decision log that this snapshot reflects."""
    waiting: list[int] = []
    """The decisions before that one which were left for a later Apply."""
    shortfalls: dict[int, Shortfall] = {}
    taken_back: dict[int, str] = {}
    """Applied decisions that no longer hold, each with what took it back."""
    merged: dict[str, str] = {}
    """Labels that were merged away, each with the label that took its place."""
    distinct: list[tuple[str, str]] = []
    """Pairs of labels that are two people, and so are never joined or suggested."""
    rejected_variants: list[str] = []
    """Keys that are not made again, as format 1 recorded them. Later ones are among the decided faces."""

    def reflects(self, decision: int) -> bool:
        return decision <= self.applied and decision not in self.waiting

    def renamed(self, labels: Mapping[str, str]) -> "Corrections":
        """After some labels have given way to others."""
        pairs = {tuple(sorted(labels.get(label, label) for label in pair)) for pair in self.distinct}
        merged = {old: labels.get(new, new) for old, new in self.merged.items()}
        return self.model_copy(update={"merged": merged, "distinct": sorted(p for p in pairs if p[0] != p[1])})


class Manifest(Record):
    """One snapshot. It is written last, and never changed or removed."""

    format_version: int = FORMAT_VERSION
    number: int = 0
    parent: int | None = None
    parent_sha256: str | None = None
    created: datetime | None = None
    operation: str = ""
    settings: dict[str, Any] = {}
    """The latest settings used, by section."""
    models: dict[str, ModelUse] = {}
    """The models that new work uses, by role."""
    earlier_models: list[ModelUse] = []
    """Models since replaced, which may have made some of the samples."""
    funnel: Funnel = Funnel()
    corrections: Corrections = Corrections()
    shards: list[Shard] = []
    ledger: list[File] = []
    tracklets: list[File] = []
    suggestions: File | None = None
    decided: list[File] = []
    decided_tracklets: list[File] = []
    set_aside: list[Shard] = []
    """Rejected samples that no older shard holds. Only the snapshot that wrote them lists them, so `gc` frees them."""

    @property
    def samples(self) -> int:
        return sum(shard.tar.rows for shard in self.shards)

    @property
    def files(self) -> list[File]:
        return [file for shard in (*self.shards, *self.set_aside) for file in (shard.tar, shard.table)] + self.pages

    @property
    def pages(self) -> list[File]:
        """The files that are not shards."""
        return [
            *self.ledger,
            *self.tracklets,
            *self.decided,
            *self.decided_tracklets,
            *filter(None, [self.suggestions]),
        ]
