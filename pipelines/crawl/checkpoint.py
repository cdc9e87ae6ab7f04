"""The progress of long work that writes no dataset, kept in the cache until the work is finished."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from facemill.pipelines.registry import cache_folder

_MAX_AGE_S = 7 * 86400


class Checkpoint:
    """A list of JSON values that outlasts the process. Where the cache cannot be written, nothing is kept."""

    def __init__(self, group: str, key: str) -> None:
        self._path = _folder(group) / f"{key}.jsonl"

    def load(self) -> list[Any]:
        items = []
        with suppress(OSError):
            for path in _folder("").glob("*/*.jsonl"):
                if path.stat().st_mtime < time.time() - _MAX_AGE_S:
                    path.unlink()
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError):  # a line that a kill cut short
                    items.append(json.loads(line))
        return items

    def add(self, item: Any) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps(item)}")

    def clear(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def clear_checkpoints(group: str) -> None:
    for path in _folder(group).glob("*.jsonl"):
        path.unlink(missing_ok=True)


def _folder(group: str) -> Path:
    return cache_folder() / "checkpoints" / group
