"""Keeping tracebacks in a run's log for bugs. Prefect prints one for every failure, even one that is explained."""

import logging

import httpx
from prefect.utilities.services import ServiceErrorThresholdExceeded
from websockets.exceptions import ConnectionClosed

from facemill.common.errors import FacemillError

_OF_RUNS = ("flow_runs", "task_runs", "engine")
_OF_THE_CONNECTION = (
    "FlowRunCancellingObserver",
    "FlowRunSuspendingObserver",
    "events.clients",
    "_internal.concurrency",
)
_CUT_OFF = (httpx.TransportError, ConnectionClosed, ConnectionError, ServiceErrorThresholdExceeded)


def drop_explained_tracebacks() -> None:
    for name in (*_OF_RUNS, *_OF_THE_CONNECTION):
        logging.getLogger(f"prefect.{name}").addFilter(_name_a_lost_server)
    for name in _OF_RUNS:
        logging.getLogger(f"prefect.{name}").addFilter(_is_unexplained)


def _name_a_lost_server(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], _CUT_OFF):  # facemill's own requests raise FacemillError
        record.msg = "The Prefect server does not answer. Finished work is kept, and the next run carries on from it."
        record.args, record.exc_info = (), None
    return True


def _is_unexplained(record: logging.LogRecord) -> bool:
    """For the others, the state that the run ends in gives the message."""
    return not (record.exc_info and isinstance(record.exc_info[1], FacemillError | OSError | None))
