"""Progress in a notebook, whose output cannot move a terminal's cursor."""

import sys
import time
from typing import Self

from facemill.common.progress import Progress
from facemill.common.text import one_line

_EVERY_S = 0.5


class ProgressLine(Progress):
    """One line that is written over. Use it in a `with` block."""

    def __init__(self) -> None:
        self._label, self._done, self._total = "", 0.0, 0.0
        self._shown, self._shown_at = "", 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def start(self, label: str, total: float | None) -> None:
        self._label, self._done, self._total = one_line(label), 0, total or 0
        self._show(self._label)

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._total and time.monotonic() - self._shown_at >= _EVERY_S:
            self._show(f"{self._label}: {min(1, self._done / self._total):.0%}")

    def note(self, message: str) -> None:
        self._show(one_line(message), end="\n")

    def _show(self, text: str, end: str = "") -> None:
        print(f"\r{text.ljust(len(self._shown))}", end=end, file=sys.stderr, flush=True)
        self._shown, self._shown_at = "" if end else text, time.monotonic()
