"""Progress as a flow run shows it: a line in the log for each step, and one progress artifact."""

import contextvars
import threading
from contextlib import suppress
from typing import Self, cast
from uuid import UUID

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact

from facemill.common.markdown import markdown_text
from facemill.common.progress import Progress
from facemill.common.text import one_line

_EVERY_S = 5


class RunProgress(Progress):
    """Use it in a `with` block, inside a flow. A thread of its own tells the server, so no work waits for one."""

    def __init__(self) -> None:
        self._log = get_run_logger()
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._label, self._done, self._total = "Starting", 0.0, 0.0
        self._reporter = threading.Thread(target=contextvars.copy_context().run, args=[self._report], daemon=True)

    def __enter__(self) -> Self:
        self._reporter.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self._done = self._total = 1
        self._ended.set()
        self._reporter.join(_EVERY_S)

    def start(self, label: str, total: float | None) -> None:
        self._log.info("%s", one_line(label))
        with self._lock:
            self._label, self._done, self._total = label, 0, total or 0

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount

    def note(self, message: str) -> None:
        self._log.warning("%s", one_line(message))

    def _report(self) -> None:
        artifact, shown, ended = None, None, False
        while not ended:
            ended = self._ended.wait(_EVERY_S)
            with self._lock:
                now = min(100, round(100 * self._done / self._total)) if self._total else 0, markdown_text(self._label)
            with suppress(httpx.HTTPError):  # the server may be back for the next round
                if artifact is None:
                    artifact = cast(UUID, create_progress_artifact(now[0], "progress", now[1]))
                elif now != shown:
                    update_progress_artifact(artifact, *now)
                shown = now
