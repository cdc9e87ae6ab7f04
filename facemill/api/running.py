"""Where a job's tasks run, and who is told of its progress."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from facemill.common.progress import UNWATCHED, Progress

if TYPE_CHECKING:
    from facemill.pipelines.jobs import Executor

Runner = Callable[[int | None, Sequence[str]], AbstractContextManager["Executor"]]
"""Opens an executor, given the number of workers and the modules that they will need."""


@contextmanager
def local_runner(workers: int | None, preload: Sequence[str]) -> Iterator["Executor"]:
    from facemill.pipelines.workers import Processes

    with Processes(workers, preload) as processes:  # the workers start up while this process does
        from facemill.pipelines.jobs import LocalExecutor

        yield LocalExecutor(processes)


def watching(progress: Progress | bool) -> AbstractContextManager[Progress]:
    """True is a progress bar on standard error, and False is silence."""
    if progress is True and "ipykernel" in sys.modules:
        from facemill.api.notebook import ProgressLine

        return ProgressLine()
    if progress is True:
        from facemill.terminal import Bar

        return Bar()
    return nullcontext(progress or UNWATCHED)
