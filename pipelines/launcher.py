"""Starting worker processes, and calling functions in them.

loky starts a fresh interpreter without running the caller's script again, so no `__main__` guard is needed. Its own
pool would import the libraries once for each worker, at half a second each. So where `fork` exists, one loky process
imports them and forks the workers.
"""

import gc
import io
import operator
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing import Pipe, current_process, reduction
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar, cast

from loky.backend import get_context
from loky.backend.reduction import dumps

from facemill.common.errors import FacemillError

T = TypeVar("T")
R = TypeVar("R")

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    "PYTHONSAFEPATH": "1",  # a worker gets the caller's sys.path, and not the working folder before it
}
_SPAWNING, _CALLING = threading.Lock(), threading.Lock()
_CALL_FOLLOWS = b""  # from a worker, in place of its reply
_parent: Connection | None = None


class WorkerLostError(Exception):
    """The process ended during a call."""


class WorkerTracebackError(Exception):
    """The cause of an exception from a worker. Its message is the traceback there."""


class Worker:
    """One process, which takes one call at a time."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        connection.recv_bytes()  # it has started, so from here on a crash is the fault of a call

    def call(self, function: Callable[[T], R], argument: T) -> R:
        request = dumps((function, argument))
        try:
            self._connection.send_bytes(request)
            while (reply := self._connection.recv_bytes()) == _CALL_FOLLOWS:
                self._connection.send_bytes(_answer(self._connection.recv_bytes()))
        except (EOFError, OSError) as error:
            raise WorkerLostError from error
        return cast(R, _result_of(reply))


def call_in_parent(function: Callable[[], R]) -> R:
    """In a worker, have the thread that is waiting for it make this call. Anywhere else, make it here."""
    if _parent is None:
        return function()
    request = pickle.dumps((operator.call, function), pickle.HIGHEST_PROTOCOL)
    with _CALLING:
        _parent.send_bytes(_CALL_FOLLOWS)
        _parent.send_bytes(request)
        reply = _parent.recv_bytes()
    return cast(R, _result_of(reply))


def _result_of(reply: bytes) -> object:
    result, trace = pickle.loads(reply)
    if trace:
        raise result from WorkerTracebackError(f"\n{trace}")
    return result


class Launcher:
    """Starts each worker as a loky process of its own, which is all that Windows allows."""

    def __init__(self, preload: Sequence[str]) -> None:
        self._preload, self._lock = tuple(preload), threading.Lock()
        self._processes: list[BaseProcess] = []
        self._used = self._stopped = False

    def start(self) -> Worker:
        ours, theirs = Pipe()
        try:
            with self._lock, theirs:
                if self._stopped:
                    raise FacemillError("The run was stopped.")
                self._used = True
                self._start(theirs)
            return Worker(ours)
        except (EOFError, ConnectionError) as error:
            raise FacemillError(
                "A worker process could not start. Memory may be short: check `ulimit -v`, or use fewer --workers."
            ) from error

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._stop()
        for process in self._processes:
            process.join()

    def _start(self, connection: Connection) -> None:
        self._spawn(_work_alone, connection)

    def _stop(self) -> None:
        for process in self._processes:
            process.terminate()

    def _spawn(self, target: Callable[[T, Sequence[str]], None], channel: T) -> None:
        process = get_context("loky").Process(
            target=target, args=(channel, self._preload), env=_ENVIRONMENT, daemon=True
        )
        # A daemon, such as a Dask worker, may have no children lest they outlive it. These end with it.
        with _SPAWNING:
            caller = current_process()
            was_daemon, caller.daemon = caller.daemon, False
            try:
                process.start()
            finally:
                caller.daemon = was_daemon
        self._processes.append(process)


class ForkingLauncher(Launcher):
    """Starts one loky process at once, and has it fork a worker for each connection that it is sent."""

    def __init__(self, preload: Sequence[str]) -> None:
        super().__init__(preload)
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._spawn(_fork_workers, theirs)

    def _start(self, connection: Connection) -> None:
        reduction.sendfds(self._socket, [connection.fileno()])

    def _stop(self) -> None:
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if not self._used:  # it may still be importing, and has no workers to end
            super()._stop()


def new_launcher(preload: Sequence[str]) -> Launcher:
    return ForkingLauncher(preload) if hasattr(os, "fork") else Launcher(preload)


def _prepare(preload: Sequence[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle
    gc.set_threshold(20_000)  # importing makes many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # workers are killed at the end, and a plug-in's prints would be lost
        sys.stdout.reconfigure(line_buffering=True)
    for module in preload:
        import_module(module)


def _work_alone(connection: Connection, preload: Sequence[str]) -> None:
    _prepare(preload)
    _answer_calls(connection)


def _fork_workers(requests: socket.socket, preload: Sequence[str]) -> None:
    """When the caller stops or dies, even by `kill -9`, the socket closes, and that ends every worker."""
    _prepare(preload)
    workers = []
    try:
        while True:
            with Connection(reduction.recvfds(requests, 1)[0]) as connection:
                if not (pid := os.fork()):
                    try:
                        requests.close()
                        _answer_calls(connection)
                    finally:
                        os._exit(0)
                workers.append(pid)
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        for pid in workers:
            os.waitpid(pid, 0)
        os._exit(0)


def _answer_calls(connection: Connection) -> None:
    global _parent
    _parent = connection
    with suppress(EOFError, OSError):
        connection.send_bytes(b"ready")
        while True:
            connection.send_bytes(_answer(connection.recv_bytes()))


def _answer(request: bytes) -> bytes:
    try:
        function, argument = pickle.loads(request)
        return pickle.dumps((function(argument), ""), pickle.HIGHEST_PROTOCOL)
    except BaseException as error:  # noqa: BLE001
        trace = traceback.format_exc()
        with suppress(Exception):
            pickle.loads(reply := pickle.dumps((error, trace)))
            return reply
        return pickle.dumps((RuntimeError(repr(error)), trace))  # some exceptions do not survive pickling
