"""What of a video repeats erased footage. A copy goes whole; a compilation loses only that stretch."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from facemill.storage.copies import MIN_SHARED, Pairs, matching, pairs_of
from facemill.storage.dataset import Snapshot
from facemill.storage.records import Source
from facemill.storage.schema import TRACKLETS, is_in, stack
from facemill.storage.steward.erased import Erased, Span, refusal

_WHOLE_SHARE = 0.9
_HASH_LAG_S = 0.6
"""A new picture is hashed up to this long after it appears."""


@dataclass(frozen=True)
class Repeat:
    share: float
    """Of the video's pictures."""
    whole: bool
    tracklets: frozenset[str] = field(default_factory=frozenset)

    @property
    def is_whole_copy(self) -> bool:
        return self.share >= _WHOLE_SHARE


def hashes_of_footage(originals: Iterable[Source], footage: Collection[Span]) -> Pairs:
    spans = defaultdict(list)
    for id_, start_s, end_s in footage:
        spans[id_].append((start_s, end_s))
    parts = [pairs_of(b"")]
    for source in originals:
        if source.source_id in spans:
            pairs = pairs_of(source.fingerprint)
            parts.append(
                pairs[_during(source, spans[source.source_id]).any(axis=1)] if source.fingerprint_times else pairs
            )
    return np.concatenate(parts)


def find_repeat(video: Source, tracklets: pa.Table, erased: Pairs, staying: Collection[str] = ()) -> Repeat | None:
    """`staying` are people who were on screen in the erased footage too, and are not being erased."""
    pairs = pairs_of(video.fingerprint)
    telling = pairs[:, 1] != 0 if pairs[:, 1].any() else np.ones(len(pairs), bool)  # a title card says nothing
    if not (matched := matching(pairs, erased) & telling).any():
        return None
    share = matched.sum() / telling.sum()
    rows = tracklets.select(["tracklet_id", "identity_id", "start_s", "end_s"]).to_pylist()
    if not (video.fingerprint_times and rows):  # format 1 does not say when each picture was shown
        return Repeat(share, whole=True)
    hit = _during(video, [(row["start_s"], row["end_s"]) for row in rows])[matched].any(axis=0) | (
        share >= _WHOLE_SHARE
    )
    if share >= MIN_SHARED:  # mostly a copy, so a shot that was not recognised is likelier a miss than new footage
        people = {row["identity_id"] for row, shown in zip(rows, hit, strict=True) if shown}
        hit |= [row["identity_id"] in people for row in rows]
    ids = {
        row["tracklet_id"] for row, shown in zip(rows, hit, strict=True) if shown and row["identity_id"] not in staying
    }
    return Repeat(share, len(ids) == len(rows), frozenset(ids)) if ids else None


def screen(
    snapshot: Snapshot, erased: Erased, arriving: Sequence[Source], tracklets: Sequence[pa.Table]
) -> tuple[list[Source], set[str]]:
    """The rows as they may be stored, and the tracklets to leave out. `arriving` have their `copy_of`."""
    footage, rows, dropped = erased.scope.footage, [], set[str]()
    originals = snapshot.sources({id_ for source in arriving for id_ in source.copy_of} & {span[0] for span in footage})
    for source in arriving:
        repeat = None
        if repeated := [originals[id_] for id_ in source.copy_of if id_ in originals]:
            own = stack([table.filter(is_in(table, "source_id", [source.source_id])) for table in tracklets], TRACKLETS)
            repeat = find_repeat(source, own, hashes_of_footage(repeated, footage))
        rows.append(refusal(source, "a copy of an erased video") if repeat and repeat.whole else erased.redact(source))
        dropped |= repeat.tracklets if repeat else set()
    return rows, dropped


def _during(video: Source, spans: Sequence[tuple[float, float]]) -> np.ndarray:
    """For each hash and each span, whether the picture was on screen in it. One stays until the next is hashed."""
    times = np.frombuffer(video.fingerprint_times, "<f4").astype(float)
    following = np.append(times, np.inf)[np.searchsorted(times, times, side="right")]
    until = np.maximum(times, following - _HASH_LAG_S)
    start_s, end_s = np.array(spans).T
    shown: np.ndarray = (times[:, None] <= end_s + 1e-3) & (until[:, None] >= start_s - 1e-3)
    return shown
