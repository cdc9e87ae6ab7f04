"""Striking an erased person's names from the text that stewards and operators typed."""

import json
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import PurePath

from facemill.storage.kinds import KINDS
from facemill.storage.layout import own_files
from facemill.storage.steward.erased import has_scheme
from facemill.storage.steward.scope import Entry
from facemill.storage.store import Store

RECORD_FOLDERS = ("decisions", "approvals", "erasures")
STRUCK = "[erased]"


class ErasedNames:
    """All that someone may have called these sources and their people."""

    def __init__(self, live: Mapping[str, Entry], source_ids: Collection[str]) -> None:
        entries = [live[id_] for id_ in live.keys() & source_ids]
        people = {name.replace("_", " ") for entry in entries for name in (entry.person, entry.searched_name)} - {""}
        videos = [entry for entry in entries if KINDS[entry.kind].has_time]
        titles = {text for video in videos for text in (video.title, video.origin, PurePath(video.origin).stem)}
        # A title or a file's name may hold a name among other words. One that the remaining sources have too is none.
        remaining = [entry for entry in live.values() if entry.source_id not in source_ids] if videos else []
        others = " ".join(_words(" ".join(f"{entry.title} {entry.origin}" for entry in remaining))).casefold()
        words = [_words(text) for video in videos for text in (video.title, PurePath(video.origin).stem)]
        pairs = {f"{a} {b}" for own in words for a, b in pairwise(own) if f" {a} {b} ".casefold() not in f" {others} "}
        singles = {
            word for own in words for word in own if word.istitle() and f" {word.casefold()} " not in f" {others} "
        }
        parts = {part for name in people for part in name.split()} | singles | titles
        self._in_notes = _pattern(people | pairs | {part for part in parts if len(part) > 2 and not part.isdigit()})
        self._in_terms = _pattern(pairs | {name for name in people if " " in name})

    def strike(self, note: str) -> str:
        return self._in_notes.sub(STRUCK, note)

    def strike_from_terms(self, licence: str) -> str:
        """Other sources rest on this text, so only what is written as a full name goes."""
        return self._in_terms.sub(lambda found: found[0] if found[0].islower() else STRUCK, licence)

    def reworded_licences(self, live: Mapping[str, Entry]) -> dict[str, str]:
        """By source. A site's own licence text names nobody."""
        typed = [entry for entry in live.values() if entry.licence and not has_scheme(entry.origin)]
        struck = {text: self.strike_from_terms(text) for text in {entry.licence for entry in typed}}
        return {entry.source_id: struck[entry.licence] for entry in typed if struck[entry.licence] != entry.licence}

    def strike_from_records(self, store: Store, source_ids: frozenset[str]) -> None:
        """Take the names out of every record, and the whole text out of each decision about these sources."""
        paths = own_files(store, *RECORD_FOLDERS)
        store.delete(path for path in paths if path.endswith(".tmp"))
        for path in (path for path in paths if path.endswith(".json")):
            record = json.loads(store.read(path))
            about, struck = record.get("recipes", {}).keys(), {}
            for name in ("why", "where"):
                if text := record.get(name):
                    struck[name] = STRUCK if about & source_ids else self.strike(text)
            if licence := record.get("licence"):
                struck["licence"] = STRUCK if about <= source_ids else self.strike_from_terms(licence)
            if not struck.items() <= record.items():
                store.write(path, json.dumps(record | struck, indent=1, ensure_ascii=False).encode())


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{2,}", text)


def _pattern(names: Collection[str]) -> re.Pattern[str]:
    """Any of `names`, in whatever case and with spaces, dashes or underscores."""
    spellings = [r"[\s_-]+".join(map(re.escape, words)) for name in names if (words := name.replace("_", " ").split())]
    either = "|".join(sorted(spellings, key=len, reverse=True)) or "(?!)"
    # Only Latin letters and digits continue a word here, as many other scripts put no space after a name.
    return re.compile(rf"(?<![a-z0-9\[])(?:{either})(?![a-z0-9])", re.IGNORECASE)
