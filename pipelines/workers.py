"""Worker processes for the heavy parts of a job. A call that kills its process takes no other call with it."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol, Self, TypeVar

from facemill.pipelines.launcher import Worker, WorkerLostError, new_launcher

T = TypeVar("T")
R = TypeVar("R")


class WorkerCrashedError(Exception):
    """A call killed its process twice."""


class Workers(Protocol):
    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        """Results in the order of `parts`. The function, the parts and the results must pickle."""


class Inline:
    """Runs parts in the calling thread, for a process that is itself a worker."""

    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        return map(function, parts)


class Threads:
    """For work on our own files that releases the interpreter, where starting processes may cost more than it does."""

    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        with ThreadPoolExecutor(count := allowed_cores()) as threads:
            yield from in_order(lambda part: threads.submit(function, part), parts, 4 * count)


def allowed_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    import cv2

    return cv2.getNumberOfCPUs()


def in_order(submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Results in the order of `items`, with at most `ahead` of them submitted and not yet taken."""
    futures: deque[Future[R]] = deque()
    try:
        for item in items:
            futures.append(submit(item))
            while futures and (len(futures) >= ahead or futures[0].done()):
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


class Processes:
    """Single-threaded processes, one a core at most, shared by any number of jobs.

    `preload` names modules that are imported once, while the caller carries on, and inherited by every process.
    """

    def __init__(self, count: int | None = None, preload: Sequence[str] = ()) -> None:
        self._launcher = new_launcher(preload)
        self.count = min(count or allowed_cores(), allowed_cores())
        self._threads = ThreadPoolExecutor(self.count)
        self._workers: dict[int, Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End the processes, whatever they are doing."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._launcher.stop()
        self._workers.clear()

    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        return in_order(lambda part: self._threads.submit(self._call, function, part), parts, 4 * self.count)

    def _call(self, function: Callable[[T], R], part: T) -> R:
        """Each thread owns one process, so a crash is known to be this call's. It may be bad luck, so try twice."""
        thread = threading.get_ident()
        for _ in range(2):
            worker = self._workers.get(thread) or self._workers.setdefault(thread, self._launcher.start())
            with suppress(WorkerLostError):
                return worker.call(function, part)
            self._workers.pop(thread, None)
        raise WorkerCrashedError
