"""Worker processes for the heavy parts of a job. A part that kills its process takes no other part with it."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Protocol, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class WorkerCrashedError(Exception):
    """A part killed its process twice."""


class Workers(Protocol):
    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        """Results in the order of `parts`. The function, the parts and the results must pickle."""


class Inline:
    """Runs parts in the calling thread, for a process that is itself a worker."""

    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        return map(function, parts)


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
        self._context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
        if os.name == "posix":
            self._context.set_forkserver_preload(["facemill.pipelines.single_thread", *preload])
            multiprocessing.forkserver.ensure_running()
        self.count = min(count or allowed_cores(), allowed_cores())
        self._threads = ThreadPoolExecutor(self.count)
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End the processes, whatever they are doing."""
        self._stopping = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for pool in list(self._pools.values()):
            for process in list((pool._processes or {}).values()):
                process.kill()
            pool.shutdown()

    def map(self, function: Callable[[T], R], parts: Iterable[T]) -> Iterator[R]:
        return in_order(lambda part: self._threads.submit(self._call, function, part), parts, 4 * self.count)

    def _call(self, function: Callable[[T], R], part: T) -> R:
        """Each thread owns one process, so a crash is known to be this part's. It may be bad luck, so try twice."""
        thread = threading.get_ident()
        for _ in range(2):
            if thread not in self._pools and not self._stopping:
                self._pools[thread] = ProcessPoolExecutor(1, self._context, _follow_parent)
            try:
                return self._pools[thread].submit(function, part).result()
            except BrokenProcessPool:
                if self._stopping:
                    raise
                self._pools.pop(thread).shutdown()
        raise WorkerCrashedError


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it ends, even by `kill -9`."""
    import facemill.pipelines.single_thread  # noqa: F401

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
