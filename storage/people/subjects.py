"""Whom each video is about, and who only presents."""

from collections import Counter, defaultdict
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.schema import is_in

_PRESENTS_FROM = 3
"""Under this many searched names, or with this many guests."""
_VIDEOS_LOOKED_AT = 50


def people_by_screen_time(tracklets: pa.Table, source_ids: Collection[str]) -> dict[str, list[str]]:
    """The labels of each of these sources, the one who is seen longest first. Fragments come last."""
    rows = tracklets.filter(is_in(tracklets, "source_id", source_ids))
    rows = rows.append_column(
        "seen_s", pc.max_element_wise(rows["screen_s"], pc.subtract(rows["end_s"], rows["start_s"]))
    )
    totals = rows.group_by(["source_id", "identity_id"]).aggregate([("placed", "any"), ("seen_s", "sum")])
    totals = totals.sort_by([("placed_any", "descending"), ("seen_s_sum", "descending"), ("identity_id", "ascending")])
    people = defaultdict(list)
    for id_, label in zip(totals["source_id"].to_pylist(), totals["identity_id"].to_pylist(), strict=True):
        people[id_].append(label)
    return people


class Appearances:
    """The videos of those of some labels that are in more than one. `videos` has their `source_id` and `group`."""

    def __init__(self, tracklets: pa.Table, videos: pa.Table, labels: Collection[str]) -> None:
        self._tracklets = tracklets
        rows = tracklets.select(["identity_id", "source_id"]).filter(is_in(tracklets, "identity_id", labels))
        rows = rows.group_by(["identity_id", "source_id"], use_threads=False).aggregate([])
        names = videos["group"].take(pc.index_in(rows["source_id"], videos["source_id"].combine_chunks()))
        people = rows.append_column("name", names).drop_null().group_by("identity_id", use_threads=False)
        people = people.aggregate([("source_id", "list"), ("name", "list")])
        people = people.filter(pc.greater(pc.list_value_length(people["name_list"]), 1)).to_pydict()
        self._videos = dict(zip(people["identity_id"], people["source_id_list"], strict=True))
        self._names = {
            label: Counter(filter(None, names))
            for label, names in zip(people["identity_id"], people["name_list"], strict=True)
        }

    def recurrence(self, label: str, name: str) -> int:
        """How many more of a person's videos are under this searched name than under others."""
        names = self._names.get(label)
        return 2 * names[name] - names.total() if names and name else 1

    def under_many_names(self, label: str) -> bool:
        names = self._names.get(label, Counter())
        return len(names) >= _PRESENTS_FROM and 2 * max(names.values()) <= names.total()

    def presenters(self) -> set[str]:
        """Those who appear under many searched names, or with a new guest in each of several videos."""
        unnamed = {
            label: videos[:_VIDEOS_LOOKED_AT]
            for label, videos in self._videos.items()
            if len(videos) >= _PRESENTS_FROM and not self._names[label]
        }
        people = people_by_screen_time(self._tracklets, {id_ for videos in unnamed.values() for id_ in videos})
        hosts = set(filter(self.under_many_names, self._names))
        for label, videos in unnamed.items():
            guests = {next((other for other in people[id_] if other != label), None) for id_ in videos} - {None}
            if len(guests) >= max(_PRESENTS_FROM, len(videos) / 2):
                hosts.add(label)
        return hosts


def main_subjects(tracklets: pa.Table, videos: pa.Table, labels: Collection[str] | None) -> dict[str, str]:
    """By video, for all or for those that these labels bear on. It is empty for one that shows only a presenter."""
    if labels is not None:
        holding = pc.unique(tracklets["source_id"].filter(is_in(tracklets, "identity_id", labels)))
        chosen = videos.filter(pc.is_in(videos["source_id"], holding))
    else:
        chosen = videos
    names = dict(zip(chosen["source_id"].to_pylist(), chosen["group"].to_pylist(), strict=True))
    people = people_by_screen_time(tracklets, names)
    seen = Appearances(tracklets, videos, {label for id_, own in people.items() if names[id_] for label in own})
    return {
        id_: max(
            (label for label in people.get(id_, ()) if not seen.under_many_names(label)),
            key=lambda label: seen.recurrence(label, name),
            default="",
        )
        for id_, name in names.items()
    }
