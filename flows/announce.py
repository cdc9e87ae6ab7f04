"""Telling Prefect of approvals. The dataset marks each one that a server has taken, and the rest are sent again."""

from contextlib import suppress

import httpx
from prefect import get_client
from prefect.events import Event
from prefect.settings import (
    PREFECT_API_REQUEST_TIMEOUT,
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    temporary_settings,
)

from facemill.common.errors import FacemillError
from facemill.flows.server import find_server
from facemill.storage.dataset import Dataset
from facemill.storage.steward.approvals import APPROVED_EVENT, Approval, mark_announced, unannounced

_TIMEOUT_S = 5


def announce(dataset: Dataset) -> str:
    """Send the event of each approval that no server has taken yet. Returns a sentence for the user."""
    waiting = unannounced(dataset)
    for approval in waiting:
        if not _send(dataset, approval):
            return (
                "No Prefect server answers. The approval is kept. It is announced when `facemill serve` starts with "
                "this dataset, or when you approve again."
            )
        mark_announced(dataset, approval)
    return "Prefect has been told of the approval." if waiting else "No approval is waiting to be announced."


def announce_missed(location: str) -> None:
    """For a server that has just been given its triggers. A dataset that is out of reach is left to the schedule."""
    if location:
        with suppress(FacemillError, OSError):
            announce(Dataset(location))


def _send(dataset: Dataset, approval: Approval) -> bool:
    """The event is dated now, since triggers ignore old ones."""
    if not (url := find_server()):
        return False
    payload = {
        "dataset": dataset.location,
        "snapshot": approval.snapshot,
        "sha256": approval.sha256,
        "approver": approval.who,
    }
    resource = {"prefect.resource.id": f"facemill.snapshot.{approval.sha256}"}
    event = Event.model_validate({"event": APPROVED_EVENT, "resource": resource, "payload": payload})
    try:
        with (
            temporary_settings(
                {PREFECT_API_URL: url, PREFECT_CLIENT_MAX_RETRIES: 0, PREFECT_API_REQUEST_TIMEOUT: _TIMEOUT_S}
            ),
            get_client(sync_client=True) as client,
        ):
            client.request("POST", "/events", json=[event.model_dump(mode="json")])
    except httpx.HTTPError:
        return False
    return True
