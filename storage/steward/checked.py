"""What stewards have looked at and found right. A mark is a file named by a digest of the faces, and so has no name.

It lapses by itself when the faces change, and two stewards never write over each other's work.
"""

import time
from collections.abc import Collection

from facemill.storage.dataset import Dataset
from facemill.storage.layout import own_files
from facemill.storage.steward.journal import Signed, encode, signature

_FRESH_S = 5


class CheckedMarks:
    def __init__(self, dataset: Dataset) -> None:
        self._store, self._listed_at = dataset.store, -float("inf")
        self._digests: frozenset[int] = frozenset()

    def digests(self, fresh: bool = False) -> frozenset[int]:
        """Another steward's marks show within a few seconds, or at once if `fresh`."""
        if fresh or time.monotonic() - self._listed_at > _FRESH_S:
            paths = [path for path in own_files(self._store, "checked") if path.endswith(".json")]
            self._digests = frozenset(int(path.removeprefix("checked/").removesuffix(".json"), 16) for path in paths)
            self._listed_at = time.monotonic()
        return self._digests

    def add(self, digests: Collection[int], who: str) -> None:
        for digest in digests:
            self._store.write(_path(digest), encode(Signed(who=signature(who))))
        self._listed_at = -float("inf")

    def remove(self, digests: Collection[int]) -> None:
        self._store.delete(map(_path, digests))
        self._listed_at = -float("inf")


def _path(digest: int) -> str:
    return f"checked/{digest:016x}.json"
